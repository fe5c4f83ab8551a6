"""Finds the image that a cell of a table names, by its path, its name or its bare id."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from data_prep.errors import DataError
from data_prep.own.tables.table import plain
from data_prep.splits.names import split_along
from data_prep.tree import IMAGE, Entry, Home

ADDRESS = re.compile(r"/data/(upload|local-files)/|\w+://")


class Lookup:
    def __init__(
        self,
        images: Callable[[], Sequence[Entry]],
        folder: Path | None = None,
        left_out: Collection[Entry] = (),
    ) -> None:
        """With a `folder`, paths that lead from it to a file are found without any search.

        An image that is `left_out` is found only where no other fits.
        """
        self._left_out = frozenset(left_out)
        self._images, self._folder = images, folder

    @cached_property
    def _by_id(self) -> dict[str, list[Entry]]:
        files: dict[str, list[Entry]] = {}
        for file in (*self._images(), *sorted(self._left_out)):
            files.setdefault(_id(file.name), []).append(file)
        return files

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Entry]]:
        files: dict[str, list[Entry]] = {}
        for file in self._images():
            files.setdefault(_upload_name(file.name), []).append(file)
        return files

    def knows(self, cell: str) -> bool:
        """Whether some image has this id, which is its name without the extension."""
        return bool(cell) and _id(cell.replace("\\", "/").rpartition("/")[2]) in self._by_id

    def finds(self, cell: str) -> bool:
        if self._folder and os.path.isfile(self._folder / cell):  # noqa: PTH113 (never raises)
            return True
        return bool(self.matches(cell))

    def locate(self, table: Entry, cell: str, split: str, where: str) -> Entry:
        """A file that is not there is returned as well: decoding names it, or skips it."""
        parts = _parts(cell)
        direct = Path(table.home.path, cell.replace("\\", "/"))
        shown = Path(table.home.shown, cell.replace("\\", "/"))
        named = Entry(parts, Home(str(shown.parent), str(direct.parent)), direct.name)
        is_there = os.path.isfile(direct)  # noqa: PTH113
        if is_there and self._folder:
            return named
        if is_there:
            path = os.path.normpath(direct)
            same = (file for file in self._by_id.get(_id(parts[-1]), []) if file.path == path)
            return next(same, named)
        found = self.matches(cell)
        for fits in (
            lambda file: file not in self._left_out,
            lambda file: parts[-1] in (file.name, file.stem),
            lambda file: split and split_along(file.parts[:-1]) == split,
            lambda file: table.stem in file.parts,
            lambda file: file.home == table.home,
            lambda file: file.parts[: len(table.parts) - 1] == table.parts[:-1],
        ):
            if len(found) > 1:  # train.csv may list train/1.png as 1.png, beside test/1.png
                found = list(filter(fits, found)) or found
        if len(found) > 1 and found[0] not in self._left_out:
            raise DataError(
                f"{where}: {cell} may be {found[0]} or {found[1]}. "
                "Write its path from the table's folder, with its extension."
            )
        return found[0] if found else named

    def matches(self, cell: str) -> list[Entry]:
        """A labelling tool names a file by its address, or by what its upload has renamed it to."""
        found = self._matches(parts := _parts(cell))
        if not found and ADDRESS.match(cell):
            parts = _parts(unquote(cell.rpartition("?d=")[2]))
            uploaded = _upload_name(re.sub(r"^[0-9a-f]{8}-", "", parts[-1]))
            found = self._matches(parts) or self._by_upload_name.get(uploaded, [])
        return found

    def _matches(self, parts: tuple[str, ...]) -> list[Entry]:
        """The files whose path ends as `parts` does, or else with which `parts` ends."""
        name, folders = parts[-1].casefold(), parts[:-1]
        alike = self._by_id.get(_id(name), [])
        if IMAGE.search(name):
            alike = [file for file in alike if file.name.casefold() == name]
        within = [f for f in alike if f.parts[:-1][len(f.parts) - len(parts) :] == folders]
        return within or [f for f in alike if _ends_in(folders, f.parts[:-1])]


def _upload_name(name: str) -> str:
    """Without what a web server drops or replaces: `cat (1).png` arrives as `cat_1.png`."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_")).casefold()


def _ends_in(folders: tuple[str, ...], ending: tuple[str, ...]) -> bool:
    return len(ending) < len(folders) and folders[len(folders) - len(ending) :] == ending


def _parts(cell: str) -> tuple[str, ...]:
    return PurePosixPath(plain(cell).replace("\\", "/")).parts or (cell,)


def _id(name: str) -> str:
    """A spreadsheet drops the zeros of 007."""
    stem = IMAGE.sub("", plain(name)).casefold()
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem
