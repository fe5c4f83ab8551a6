"""Finds the arrays of an HDF5 file, including those that it links to in other files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import DataError
from data_prep.tree import Entry


def datasets_in(opened: Any, file: Entry) -> Iterator[tuple[str, Any]]:
    """Each array once, with its key. Raises DataError for a link that is broken or leads away.

    A file from a stranger must not get other files on this machine into a data set, and HDF5 gives
    zeros for any part of a virtual array whose file is missing.
    """
    import h5py

    folder, met = Path(file.path).resolve().parent, set()

    def check(target: Path, key: str) -> None:
        if not (target.resolve().is_relative_to(folder) and target.is_file()):
            raise DataError(
                f"`{key}` in {file} is a link to {target}, which is missing or lies outside that "
                "file's folder. Put the linked file beside it, with the link relative, or copy "
                "the array into one file."
            )

    def walk(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        links = {name: group.get(name, getlink=True) for name in group}
        for name in sorted(links, key=lambda name: isinstance(links[name], h5py.SoftLink)):
            if isinstance(links[name], h5py.ExternalLink):
                check(Path(group.file.filename).parent / links[name].filename, prefix + name)
            if (node := group.get(name)) is None:
                raise DataError(f"`{prefix}{name}` in {file} is a link to nothing. Save it again.")
            if node in met:
                continue
            met.add(node)
            if isinstance(node, h5py.Group):
                yield from walk(node, f"{prefix}{name}/")
            elif getattr(node, "shape", None):
                for target in files_of(node) - {Path(file.path).resolve()}:
                    check(target, prefix + name)
                yield prefix + name, node

    return walk(opened, "")


def files_of(array: Any) -> set[Path]:
    """The files that hold an array's values."""
    own = Path(array.file.filename)
    names = [source.file_name for source in array.virtual_sources()] if array.is_virtual else []
    names += [name for name, _, _ in array.external or ()]
    return {own.resolve(), *((own.parent / name).resolve() for name in names if name != ".")}
