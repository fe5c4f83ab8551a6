"""Opening a store."""

import os
from pathlib import Path

from tradeoff.errors import InputError, StoreError
from tradeoff.store.datasets import Datasets, Versions
from tradeoff.store.files import Files
from tradeoff.store.markers import Failures, Markers
from tradeoff.store.outages import NO_RETRY, Retry

FORMAT, FORMAT_FILE = 1, "format.json"
DEFAULT_LOCATION = "tradeoff-store"


class Store:
    """Opening writes nothing. Call `create` before the first write."""

    def __init__(
        self, location: str | os.PathLike[str] | None = None, retry: Retry = NO_RETRY
    ) -> None:
        given = os.fspath(location or os.environ.get("TRADEOFF_STORE") or DEFAULT_LOCATION)
        self.files = Files(given, retry)
        self.location = self.files.location
        self.datasets = Datasets(self.files)
        self.outside = Versions(self.files, "outside")
        self.markers = Markers(self.files)
        self.failures = Failures(self.files)
        if self.files.is_folder and Path(self.files.root).is_file():
            raise InputError(f"The store {self.location} is a file. Give --store a folder.")
        self._check_format()

    @property
    def exists(self) -> bool:
        return self.files.size(FORMAT_FILE) is not None

    def create(self) -> "Store":
        try:
            if not self.exists:
                self.files.write_json(FORMAT_FILE, {"format": FORMAT})
        except StoreError as error:
            raise InputError(str(error)) from None
        return self

    def require(self) -> "Store":
        if not self.exists:
            remedy = "Name yours with --store, or in Python with `store=`"
            raise InputError(f"There is no store at {self.location}. {remedy}.")
        return self

    def _check_format(self) -> None:
        try:
            found = self.files.read_json(FORMAT_FILE) if self.exists else {"format": FORMAT}
        except StoreError as error:
            raise InputError(str(error)) from None
        version = found.get("format") if isinstance(found, dict) else None
        if version != FORMAT:
            raise InputError(
                f"The store {self.location} has format {version}, and this version of tradeoff "
                f"reads format {FORMAT}. Upgrade tradeoff, or give --store another place."
            )
