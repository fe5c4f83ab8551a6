"""The error that preparing raises for bad input."""


class DataError(Exception):
    """Files that cannot be prepared. The message names the file and the remedy."""


class MissingPackageError(DataError):
    """A format needs a package that is not installed."""

    def __init__(self, kind: str, packages: str) -> None:
        super().__init__(kind, packages)

    def __str__(self) -> str:
        return "{} needs more software. Run `pip install {}`.".format(*self.args)
