"""Named inputs that can change: each version has a folder, and the newest pointer names one."""

import hashlib
import io
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.beton import SAMPLE, SAMPLES_START
from data_prep.catalog import prepare_command
from data_prep.manifest import MANIFEST, File, Manifest, numbered_paths
from tradeoff.errors import DamagedError, InputError, StoreError
from tradeoff.store.files import Files, unique_name


class Versions:
    """`<root>/<name>/<digest>/` behind `<root>/<name>/pointers/`."""

    def __init__(self, files: Files, root: str) -> None:
        self.files, self.root = files, root

    def names(self) -> list[str]:
        return self.files.names(self.root)

    def current(self, name: str) -> str | None:
        """The folder of the newest version."""
        pointers = self._pointers(name)
        return self.folder(name, pointers[-1].rpartition(".")[2]) if pointers else None

    def history(self, name: str) -> list[str]:
        """The folder of each version, by when it was last made the current one, newest first."""
        digests = (pointer.rpartition(".")[2] for pointer in reversed(self._pointers(name)))
        return [self.folder(name, digest) for digest in dict.fromkeys(digests)]

    def folder(self, name: str, digest: str) -> str:
        return f"{self.root}/{name}/{digest}"

    def publish(self, name: str, digest: str, paths: Iterable[Path]) -> str:
        """Equal content has equal bytes, so publishing it again can only mend a damaged file."""
        for path in paths:
            self.files.upload(path, f"{self.folder(name, digest)}/{path.name}")
        # Numbered, because the last writer's clock may be behind the one before.
        pointer = f"{len(self._pointers(name)):06d}-{unique_name()}.{digest}"
        self.files.write(f"{self.root}/{name}/pointers/{pointer}", b"")
        return self.folder(name, digest)

    def _pointers(self, name: str) -> list[str]:
        return self.files.names(f"{self.root}/{name}/pointers")


@dataclass(frozen=True)
class Dataset:
    """One version of a prepared data set."""

    name: str
    manifest: Manifest
    folder: str
    same_images_as: "Dataset | None" = None
    """The earliest other version whose `train` and `unlabeled` together hold the same images."""

    @property
    def version(self) -> str:
        """As a user sees and types it."""
        return self.folder.rpartition("/")[2][:8]

    def location(self, split: str) -> dict[str, Any]:
        """What a trial needs to read the split."""
        return {"name": self.name, "folder": self.folder, "split": self._splits[split]}

    @cached_property
    def _splits(self) -> dict[str, Any]:
        """Once: planning asks for them for every step."""
        return self.manifest.to_json()["splits"]


class Datasets:
    def __init__(self, files: Files) -> None:
        self.files, self.folders = files, Versions(files, "datasets")

    def get(self, name: str) -> Dataset | None:
        folder = self.folders.current(name)
        if folder is None:
            return None
        try:
            return self._open(name, folder)
        except FileNotFoundError:
            raise self._damaged(name, f"{folder}/{MANIFEST}", "is missing") from None

    def versions(self, name: str) -> list[Dataset]:
        """Newest first, without those whose manifest is gone or damaged."""
        found = []
        for folder in self.folders.history(name):
            with suppress(FileNotFoundError, DamagedError):
                found.append(self._open(name, folder))
        return found

    def _open(self, name: str, folder: str) -> Dataset:
        manifest = Manifest.from_json(self.files.read_json(f"{folder}/{MANIFEST}"))
        with suppress(FileNotFoundError):  # Without the earliest, this version stands alone.
            if earliest := manifest.same_images_as:
                first = self._open(name, self.folders.folder(name, earliest))
                return Dataset(name, manifest, folder, first)
        return Dataset(name, manifest, folder)

    def all(self) -> list[Dataset]:
        return [dataset for name in self.folders.names() if (dataset := self.get(name))]

    def publish(self, prepared: Path, manifest: Manifest) -> Dataset:
        folder = self.folders.publish(manifest.name, manifest.version, sorted(prepared.iterdir()))
        return self._open(manifest.name, folder)

    def restore(self, dataset: Dataset) -> None:
        """Makes a stored version the current one again."""
        self.check(dataset)
        self.folders.publish(dataset.name, dataset.manifest.version, ())

    def labels(self, dataset: Dataset, name: str) -> np.ndarray:
        split = dataset.manifest.splits[name]
        path, size = f"{dataset.folder}/{split.beton.name}", split.num_images * SAMPLE.itemsize
        rows = self.files.read(path, SAMPLES_START + size)[SAMPLES_START:]
        if len(rows) < size:
            raise StoreError(f"{self.files.uri(path)} is truncated.")
        return np.frombuffer(rows, SAMPLE)["label"]

    def groups(self, dataset: Dataset, split: str) -> np.ndarray | None:
        """Each image's group. None if the split has no groups."""
        file = dataset.manifest.splits[split].groups
        return None if file is None else self._array(dataset, file)

    def values(self, dataset: Dataset, split: str) -> np.ndarray | None:
        """Each image's tags or number. None for classes, which are the beton's labels."""
        file = dataset.manifest.splits[split].values
        return None if file is None else self._array(dataset, file)

    def paths(self, dataset: Dataset, split: str) -> list[str]:
        """Each image's file from the source's folder, or its array and row, or else `split/row`."""
        found = dataset.manifest.splits[split]
        return (
            json.loads(self._read(dataset, found.paths))
            if found.paths
            else numbered_paths(split, found)
        )

    def rows_in_earliest(self, dataset: Dataset, split: str) -> np.ndarray:
        """For each image of `train` or `unlabeled`, its row in the two of `same_images_as`.

        Rows count through `train` and on. A version that is the earliest gives its own.
        """
        splits = dataset.manifest.splits
        if dataset.same_images_as and (file := splits[split].earliest_rows):
            return self._array(dataset, file)
        return np.arange(splits[split].num_images) + splits["train"].num_images * (split != "train")

    def _array(self, dataset: Dataset, file: File) -> np.ndarray:
        return np.load(io.BytesIO(self._read(dataset, file)), allow_pickle=False)

    def _read(self, dataset: Dataset, file: File) -> bytes:
        self._check_size(dataset, file)
        content = self.files.read(name := f"{dataset.folder}/{file.name}")
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise self._damaged(dataset.name, name, "is damaged")
        return content

    def check(self, dataset: Dataset) -> None:
        """Sizes only, which is quick. A trial checks the content."""
        for split in dataset.manifest.splits.values():
            for file in split.files:
                self._check_size(dataset, file)

    def _check_size(self, dataset: Dataset, file: File) -> None:
        name = f"{dataset.folder}/{file.name}"
        size = self.files.size(name)
        if size is None:
            raise self._damaged(dataset.name, name, "is missing")
        if size != file.num_bytes:
            problem = f"is truncated or damaged: it has {size:,} bytes, not {file.num_bytes:,}"
            raise self._damaged(dataset.name, name, problem)

    def _damaged(self, dataset: str, name: str, problem: str) -> InputError:
        return InputError(
            f"{self.files.uri(name)} {problem}. Run `{prepare_command(dataset)}` again."
        )
