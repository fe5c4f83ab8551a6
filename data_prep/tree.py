"""The files under `--from`, in an order that no file system decides, with archives as folders."""

import filecmp
import io
import os
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from data_prep import archives
from data_prep.errors import DataError
from data_prep.images.pixels import DICOM_MARK
from data_prep.job import IncompleteError, Job, listing

MAX_ARCHIVE_DEPTH = 3
IMAGE = re.compile(
    r"\.(jpe?g|jfif|png|p[pgbn]m|bmp|gif|tiff?|webp|heic|heif|avif|dcm|dicom|ima)$",
    flags=re.IGNORECASE,
)


class Home(NamedTuple):
    """The folder that holds a file. Its files share it, which keeps a million of them small."""

    shown: str
    """The path for messages, through the archives that hold it."""
    path: str


@dataclass(frozen=True, order=True, slots=True)
class Entry:
    parts: tuple[str, ...]
    """The path below the source, in which `a.zip` counts as the folder `a`."""
    home: Home
    file_name: str
    """As the file system spells it."""
    span: tuple[int, int] | None = None
    """The offset and length of an image that lies inside `home`, which is then a file."""

    @classmethod
    def of(cls, path: Path) -> "Entry":
        return cls((path.name,), Home(str(path.parent), str(path.parent)), path.name)

    @property
    def path(self) -> str:
        return f"{self.home.path}/{self.file_name}"

    @property
    def shown(self) -> str:
        return f"{self.home.shown}{', ' if self.span else '/'}{self.file_name}"

    def open(self) -> IO[bytes]:
        if not self.span:
            return Path(self.path).open("rb")
        with Path(self.home.path).open("rb") as file:
            file.seek(self.span[0])
            return io.BytesIO(file.read(self.span[1]))

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    @property
    def suffix(self) -> str:
        """In lower case, and without its dot."""
        return self.name[len(self.stem) + 1 :].lower()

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
    packed: frozenset[tuple[str, ...]] = frozenset()
    """The folders that are only an archive's name: its files had no such folder around them."""

    @classmethod
    def at(cls, source: Path) -> "Tree":
        """Everything in a folder, or one file."""
        if source.is_dir():
            return cls(source, _in_order(_walk(str(source), (), str(source), frozenset())))
        return cls(source, [Entry.of(source)])

    @classmethod
    def beside(cls, file: Path) -> "Tree":
        """A file and the other files of its folder."""
        paths = (path for path in file.parent.iterdir() if path.is_file() and not _stray(path.name))
        return cls(file, sorted(map(Entry.of, paths)))

    def unpacking(self, job: Job, wanted: Callable[[Entry], bool]) -> Iterator["Tree"]:
        """This tree, then again each time that one more level of archives is unpacked."""
        tree = self
        yield tree
        for _ in range(MAX_ARCHIVE_DEPTH):
            packed = {file for file in tree.files if file.is_archive and wanted(file)}
            if not packed:
                return
            files = {file.parts: file for file in tree.files if file not in packed}
            folders = set(tree.packed)
            for archive in sorted(packed):
                for file in _unpack(job, archive, folders):
                    _add(files, file)
            tree = Tree(self.source, _in_order(files.values()), frozenset(folders))
            del files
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


def _in_order(files: Iterable[Entry]) -> list[Entry]:
    return sorted(files, key=lambda file: (file.parts, file.file_name))


def _same(first: Entry, second: Entry) -> bool:
    return filecmp.cmp(first.path, second.path, shallow=False)


def _add(files: dict[tuple[str, ...], Entry], file: Entry) -> None:
    """An archive may lie beside its unpacked copy, as long as the two agree."""
    first = files.setdefault(file.parts, file)
    if first is not file and not _same(first, file):
        raise ambiguous([first, file])


def _stray(name: str) -> bool:
    return name.startswith((".", "~$")) or name in (
        "__MACOSX",
        "@eaDir",
        "$RECYCLE.BIN",
        "lost+found",
    )


def _walk(folder: str, parts: tuple[str, ...], shown: str, above: frozenset) -> Iterator[Entry]:
    real = os.path.realpath(folder)
    if real in above:  # a link to a folder that holds it
        return
    with os.scandir(folder) as scan:
        items = [item for item in scan if not _stray(item.name)]
    home = Home(shown, folder)
    for item in items:
        name = item.name
        if not name.isascii():
            name = os.fsencode(name).decode(errors="backslashreplace")
        item_parts = (*parts, unicodedata.normalize("NFC", name))
        if item.is_dir():
            yield from _walk(item.path, item_parts, f"{shown}/{item.name}", above | {real})
        elif item.is_file() and _is_bare_dicom(item):
            yield Entry((*parts, f"{item_parts[-1]}.dcm"), home, item.name)
        elif item.is_file() or not Path(item.path).exists():  # A broken link is unreadable.
            yield Entry(item_parts, home, item.name)


def _is_bare_dicom(item: os.DirEntry) -> bool:
    """Scanners name their files `IM0001`, or by an id of numbers and dots."""
    _, dot, ending = item.name.rpartition(".")
    if (dot and not ending.isdecimal()) or item.name == "DICOMDIR":
        return False
    with suppress(OSError), Path(item.path).open("rb") as file:
        return file.read(132)[128:] == DICOM_MARK
    return False


def _unpack(job: Job, archive: Entry, folders: set[tuple[str, ...]]) -> Iterator[Entry]:
    """Adds to `folders` the one that stands for the archive, if its files need one."""
    target = tempfile.mkdtemp(dir=job.scratch)
    progress = partial(job.progress, f"Unpacking {archive.name}")
    archives.unpack(Path(archive.path), str(archive), Path(target), progress)
    stem = archives.SUFFIX.sub("", archive.name)
    tops = [path for path in Path(target).iterdir() if not _stray(path.name)]
    has_own_folder = len(tops) == 1 and tops[0].name == stem
    parts = archive.parts[:-1] if has_own_folder else (*archive.parts[:-1], stem)
    if not has_own_folder:
        folders.add(parts)
    return _walk(target, parts, archive.shown, frozenset())
