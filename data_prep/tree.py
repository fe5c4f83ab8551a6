"""The files under `--from`, in an order that no file system decides, with archives as folders."""

import filecmp
import os
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from data_prep import archives
from data_prep.errors import DataError
from data_prep.job import IncompleteError, Job, listing

MAX_ARCHIVE_DEPTH = 3
IMAGE = re.compile(
    r"\.(jpe?g|jfif|png|p[pgbn]m|bmp|gif|tiff?|webp|heic|heif|avif)$", flags=re.IGNORECASE
)
"""HEIC and AVIF count as images so that they are reported as unreadable, not passed over."""


@dataclass(frozen=True, order=True, slots=True)
class Entry:
    parts: tuple[str, ...]
    """The path below the source, in which `a.zip` counts as the folder `a`."""
    path: str
    shown: str
    """The path for messages, through the archives that hold the file."""

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def is_image(self) -> bool:
        return bool(IMAGE.search(self.name))

    @property
    def is_archive(self) -> bool:
        return bool(archives.SUFFIX.search(self.name))

    def __str__(self) -> str:
        return os.fsencode(self.shown).decode(errors="replace")


@dataclass(frozen=True)
class Tree:
    source: Path
    files: Sequence[Entry]

    @classmethod
    def at(cls, source: Path) -> "Tree":
        """Everything in a folder, or one file."""
        if source.is_dir():
            return cls(source, sorted(_walk(str(source), (), str(source), frozenset())))
        return cls(source, [Entry((source.name,), str(source), str(source))])

    @classmethod
    def beside(cls, file: Path) -> "Tree":
        """A file and the other files of its folder."""
        paths = (path for path in file.parent.iterdir() if path.is_file() and not _stray(path.name))
        return cls(file, sorted(Entry((path.name,), str(path), str(path)) for path in paths))

    def unpacking(self, job: Job, wanted: Callable[[Entry], bool]) -> Iterator["Tree"]:
        """This tree, then again each time that one more level of archives is unpacked."""
        tree = self
        yield tree
        for _ in range(MAX_ARCHIVE_DEPTH):
            packed = {file for file in tree.files if file.is_archive and wanted(file)}
            if not packed:
                return
            files = {file.parts: file for file in tree.files if file not in packed}
            for archive in sorted(packed):
                for file in _unpack(job, archive):
                    _add(files, file)
            tree = Tree(self.source, sorted(files.values()))
            yield tree

    def named(self, pattern: str) -> list[Entry]:
        regex = re.compile(pattern, re.IGNORECASE)
        return [file for file in self.files if regex.fullmatch(file.name)]

    def find(self, *names: str) -> Entry | None:
        """The file with the first of `names` that occurs. Copies that differ are refused."""
        for name in names:
            if found := self.named(re.escape(name)):
                if not all(_same(found[0], other) for other in found[1:]):
                    raise ambiguous(found)
                return found[0]
        return None

    def require(self, *names: str) -> Entry:
        if file := self.find(*names):
            return file
        raise self.lacks(names[-1])

    def lacks(self, what: str) -> IncompleteError:
        return IncompleteError(
            f"{self.source} lacks {what}. Pass --from a folder that holds all of the set's files."
        )


def ambiguous(candidates: Sequence[object]) -> DataError:
    return DataError(
        f"Cannot tell which to use: {listing(candidates)}. "
        "Pass --from a folder that holds only the one that you mean."
    )


def _same(first: Entry, second: Entry) -> bool:
    return filecmp.cmp(first.path, second.path, shallow=False)


def _add(files: dict[tuple[str, ...], Entry], file: Entry) -> None:
    """An archive may lie beside its unpacked copy, as long as the two agree."""
    first = files.setdefault(file.parts, file)
    if first is not file and not _same(first, file):
        raise ambiguous([first, file])


def _stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found")


def _walk(folder: str, parts: tuple[str, ...], shown: str, above: frozenset) -> Iterator[Entry]:
    real = os.path.realpath(folder)
    if real in above:  # a link to a folder that holds it
        return
    with os.scandir(folder) as scan:
        items = [item for item in scan if not _stray(item.name)]
    for item in items:
        name = os.fsencode(item.name).decode(errors="backslashreplace")
        item_parts = (*parts, unicodedata.normalize("NFC", name))
        if item.is_dir():
            yield from _walk(item.path, item_parts, f"{shown}/{item.name}", above | {real})
        elif item.is_file() or not Path(item.path).exists():  # A broken link is unreadable.
            yield Entry(item_parts, item.path, f"{shown}/{item.name}")


def _unpack(job: Job, archive: Entry) -> list[Entry]:
    target = tempfile.mkdtemp(dir=job.scratch)
    progress = partial(job.progress, f"Unpacking {archive.name}")
    archives.unpack(Path(archive.path), str(archive), Path(target), progress)
    stem = archives.SUFFIX.sub("", archive.name)
    tops = [path for path in Path(target).iterdir() if not _stray(path.name)]
    has_own_folder = len(tops) == 1 and tops[0].name == stem
    parts = archive.parts[:-1] if has_own_folder else (*archive.parts[:-1], stem)
    return list(_walk(target, parts, archive.shown, frozenset()))
