"""The one error that preparing raises for bad input."""


class DataError(Exception):
    """Files that cannot be prepared. The message names the file and the remedy."""
