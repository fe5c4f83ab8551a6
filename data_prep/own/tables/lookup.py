"""Finds the image that a cell of a table names, by its path, its name or its bare id."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from data_prep.errors import DataError
from data_prep.own.tables.table import plain
from data_prep.splits.names import split_along
from data_prep.tree import IMAGE, Entry, Home


class Lookup:
    def __init__(self, images: Callable[[], Sequence[Entry]], folder: Path | None = None) -> None:
        """With a `folder`, paths that lead from it to a file are found without any search."""
        self._images, self._folder = images, folder

    @cached_property
    def _by_id(self) -> dict[str, list[Entry]]:
        files: dict[str, list[Entry]] = {}
        for file in self._images():
            files.setdefault(_id(file.name), []).append(file)
        return files

    def knows(self, cell: str) -> bool:
        """Whether some image has this id, which is its name without the extension."""
        return bool(cell) and _id(cell.replace("\\", "/").rpartition("/")[2]) in self._by_id

    def finds(self, cell: str) -> bool:
        if self._folder and os.path.isfile(self._folder / cell):  # noqa: PTH113 (never raises)
            return True
        return bool(self._matches(_parts(cell)))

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
        found = self._matches(parts)
        for fits in (
            lambda file: parts[-1] in (file.name, file.stem),
            lambda file: split and split_along(file.parts[:-1]) == split,
            lambda file: table.stem in file.parts,
            lambda file: file.home == table.home,
            lambda file: file.parts[: len(table.parts) - 1] == table.parts[:-1],
        ):
            if len(found) > 1:  # train.csv may list train/1.png as 1.png, beside test/1.png
                found = list(filter(fits, found)) or found
        if len(found) > 1:
            raise DataError(
                f"{where}: {cell} may be {found[0]} or {found[1]}. "
                "Write its path from the table's folder, with its extension."
            )
        return found[0] if found else named

    def _matches(self, parts: tuple[str, ...]) -> list[Entry]:
        """The files whose path ends as `parts` does, or else with which `parts` ends."""
        name, folders = parts[-1].casefold(), parts[:-1]
        alike = self._by_id.get(_id(name), [])
        if IMAGE.search(name):
            alike = [file for file in alike if file.name.casefold() == name]
        within = [f for f in alike if f.parts[:-1][len(f.parts) - len(parts) :] == folders]
        return within or [f for f in alike if _ends_in(folders, f.parts[:-1])]


def _ends_in(folders: tuple[str, ...], ending: tuple[str, ...]) -> bool:
    return len(ending) < len(folders) and folders[len(folders) - len(ending) :] == ending


def _parts(cell: str) -> tuple[str, ...]:
    return PurePosixPath(plain(cell).replace("\\", "/")).parts or (cell,)


def _id(name: str) -> str:
    """A spreadsheet drops the zeros of 007."""
    stem = IMAGE.sub("", plain(name)).casefold()
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem
