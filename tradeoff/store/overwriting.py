"""Writing where a user points: only over what we wrote, and all at once."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from data_prep.manifest import File
from tradeoff.errors import InputError
from tradeoff.store.cache import cache_root
from tradeoff.store.files import Files


@dataclass(frozen=True)
class Guard:
    """Keeps a command from replacing a file that a user made, or has edited since we wrote it."""

    files: Files
    wrote: Callable[[str, str], bool]
    """Takes a file's name and SHA-256, and says whether we wrote that content."""
    force: bool = False

    def ours(self, names: Iterable[str]) -> list[str]:
        """Those of the files that exist, and are as we wrote them."""
        there = (name for name in names if self.files.size(name) is not None)
        return [name for name in there if self.wrote(name, self.sha256(name))]

    def check(self, names: Iterable[str]) -> None:
        """Raises InputError if writing those files would lose anything, unless that is forced."""
        for name in () if self.force else sorted(names):
            if self.files.size(name) and not self.ours([name]):
                raise InputError(
                    f"{self.files.uri(name)} exists, and either tradeoff did not write it or it "
                    "was edited since. Move it, give another place, or replace it with --force."
                )

    def sha256(self, name: str) -> str:
        if self.files.is_folder:
            with suppress(OSError):  # `read` gives the message.
                return File.of(Path(self.files.path(name))).sha256
        return hashlib.sha256(self.files.read(name)).hexdigest()


@contextmanager
def writing_file(path: Path, force: bool) -> Iterator[Path]:
    """Yields a path to fill, which then takes the place of `path`.

    A CSV has no room for a mark of ours, so the cache keeps a receipt for each file that we write.
    """
    target, receipts = path.resolve(), cache_root() / "written"
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a plain file. Give one.")
    guard = Guard(Files(str(target.parent)), lambda _, sha256: (receipts / sha256).exists(), force)
    with writing_folder(target.parent, shown_as=path) as staged:
        guard.check([target.name])  # Now, rather than after hours of work.
        yield staged / target.name
        guard.check([target.name])
        with suppress(OSError):  # Without it, the next replacement needs --force.
            receipts.mkdir(parents=True, exist_ok=True)
            (receipts / File.of(staged / target.name).sha256).touch()


@contextmanager
def writing_folder(
    folder: Path, stale: Collection[str] = (), shown_as: Path | None = None
) -> Iterator[Path]:
    """Yields an empty folder. Once it is filled, its files move into `folder`, and `stale` go.

    It lies on the same disk, so a full disk stops the work before anything is replaced.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            yield Path(name)
            written = names_in(Path(name))
            for file in written:
                (folder / file).parent.mkdir(exist_ok=True)
                Path(name, file).replace(folder / file)
        for file in set(stale).intersection(names_in(folder) if stale else ()) - set(written):
            (folder / file).unlink()
            if "/" in file and not any((folder / file).parent.iterdir()):
                (folder / file).parent.rmdir()
    except OSError as error:
        raise InputError(f"Cannot write {shown_as or folder}: {error.strerror or error}.") from None


def names_in(folder: Path) -> list[str]:
    """Of its files and those of its subfolders, but no deeper."""
    paths = sorted([*folder.glob("*"), *folder.glob("*/*")])
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
