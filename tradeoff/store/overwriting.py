"""Writing where a user points: only over what we wrote, and all at once."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from data_prep.manifest import File
from tradeoff.errors import InputError
from tradeoff.store.cache import cache_root


def not_ours(place: object) -> InputError:
    return InputError(
        f"{place} exists, and tradeoff did not write it as it now is. Give another place, or "
        "replace it with --force."
    )


@contextmanager
def writing_file(path: Path, force: bool) -> Iterator[Path]:
    """Yields a path to fill, which then takes the place of `path`.

    A CSV has no room for a mark of ours, so the cache remembers the hash of each file that we
    write. One that the user has edited since is the user's.
    """

    def check() -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is not a plain file. Give one.")
        if path.exists() and path.stat().st_size and not force and not _receipt(path).exists():
            raise not_ours(path)

    check()  # Now, rather than after hours of work.
    target = path.resolve()
    with writing_folder(target.parent, shown_as=path) as staged:
        yield staged / target.name
        check()
        with suppress(OSError):  # Without it, the next replacement needs --force.
            receipt = _receipt(staged / target.name)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def _receipt(path: Path) -> Path:
    return cache_root() / "written" / File.of(path).sha256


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
    except OSError as error:
        raise InputError(f"Cannot write {shown_as or folder}: {error.strerror or error}.") from None


def names_in(folder: Path) -> list[str]:
    """Of its files and those of its subfolders, but no deeper."""
    paths = sorted([*folder.glob("*"), *folder.glob("*/*")])
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
