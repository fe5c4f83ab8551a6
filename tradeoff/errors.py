"""Errors whose message is meant for the user and needs no traceback."""


class InputError(Exception):
    """Something the user gave is wrong. The message names it and the remedy. Exit status 2."""


class StoreError(Exception):
    """The store could not be read or written, or a file in it is damaged."""


class DamagedError(StoreError):
    """The store answered, but the file is not what was written."""


class ClusterError(Exception):
    """Ray did not start, or was lost. The same command goes on from the store. Exit status 1."""


class DivergedError(Exception):
    """Training produced a NaN or an infinity."""


class UnfinishedError(Exception):
    """Some steps of a sweep are not finished. The others are in the store. Exit status 1."""
