"""The error that preparing raises for bad input."""


class DataError(Exception):
    """Files that cannot be prepared. The message names the file and the remedy."""


class MissingExtraError(DataError):
    """A format needs a package that is optional."""

    def __init__(self, kind: str, extra: str) -> None:
        super().__init__(kind, extra)

    def __str__(self) -> str:
        return "{} needs an extra: in the checkout, run pip install '.[{}]'.".format(*self.args)
