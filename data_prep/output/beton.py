"""Writes one split as an FFCV beton, and describes it for the manifest."""

import hashlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import data_prep.output.quick_ffcv  # noqa: F401

# isort: split
from ffcv.fields import IntField, RGBImageField
from ffcv.fields.rgb_image import IMAGE_MODES
from ffcv.memory_allocator import MemoryAllocator
from ffcv.types import ALLOC_TABLE_TYPE
from ffcv.writer import MIN_PAGE_SIZE, DatasetWriter, handle_sample

from data_prep.errors import DataError
from data_prep.images.geometry import open_photo
from data_prep.images.photos import ScratchPhotos
from data_prep.images.scratch import Scratch, as_stored, chunks
from data_prep.manifest import File, Split

REPORT_EVERY = 1024
Images = np.ndarray | Scratch


def write_split(
    path: Path,
    images: Images,
    labels: np.ndarray,
    num_classes: int,
    groups: np.ndarray | None = None,
    progress: Callable[[int], None] = lambda done: None,
) -> Split:
    """Writes uint8 [N, S, S, 3] `images`, or photographs, in order. Equal input gives equal bytes.

    `labels` run from 0, or are all -1. `groups` go to `<stem>-groups.npy` beside the beton.
    """
    labels = np.asarray(labels, dtype="<i8")
    groups = None if groups is None else np.asarray(groups, dtype="<i8")
    _check(images, labels, num_classes, groups)
    groups_path = path.with_name(f"{path.stem}-groups.npy")
    is_photos = isinstance(images, ScratchPhotos)
    size = (
        images.spans[:, 1].sum() if isinstance(images, ScratchPhotos) else math.prod(images.shape)
    )
    try:
        field = _JpegField() if is_photos else RGBImageField(write_mode="raw")
        _InProcessWriter(path, field).write(as_stored(images), labels, progress)
        if groups is not None:
            np.save(groups_path, groups)
    except OSError as error:
        raise DataError(
            f"Cannot write {path}: {error.strerror or error}. It needs about "
            f"{size / 1e6 + 4:,.0f} MB: free some space, or use another folder."
        ) from error
    counts = np.bincount(labels, minlength=num_classes).tolist() if labels[0] >= 0 else []
    return Split(
        beton=File.of(path),
        num_images=len(labels),
        digest=_digest(images, labels, groups),
        class_counts=tuple(counts),
        groups=None if groups is None else File.of(groups_path),
    )


class _JpegField(RGBImageField):
    """FFCV's image field, given JPEGs that are already encoded."""

    def encode(self, destination: np.ndarray, jpeg: bytes, malloc: Callable) -> None:
        destination["mode"] = IMAGE_MODES["jpg"]
        destination["width"], destination["height"] = open_photo(jpeg).size
        destination["data_ptr"], storage = malloc(len(jpeg))
        storage[:] = np.frombuffer(jpeg, np.uint8)


class _InProcessWriter(DatasetWriter):
    """FFCV's writer with its worker's loop run in the calling process.

    FFCV's own workers race for pages, so the bytes differ from run to run, and its parent waits
    for ever when one dies. The images need only a copy, which one core keeps up with.
    """

    def __init__(self, path: Path, field: RGBImageField) -> None:
        fields = {"image": RGBImageField(write_mode="raw"), "label": IntField()}
        super().__init__(str(path), fields, page_size=MIN_PAGE_SIZE, num_workers=1)
        self.encoders = fields | {"image": field}  # The header must name FFCV's own class.

    def write(self, images: Iterator, labels: np.ndarray, progress: Callable[[int], None]) -> None:
        self.num_samples = len(labels)
        self.prepare()
        metadata = self._private_metadata()
        names = self.metadata_type.names
        allocator = MemoryAllocator(self.fname, self.data_region_start, self.page_size)
        # Not `with allocator`: after an interrupt, its exit can wait for ever for its own page.
        with Path(self.fname).open("ab", buffering=0) as allocator.fp:
            for index, sample in enumerate(zip(images, labels, strict=True)):
                handle_sample(sample, index, names, metadata, allocator, self.encoders)
                if index % REPORT_EVERY == 0:
                    progress(index)
            allocator.flush_page()
        self.finalize(allocator.allocations)
        # FFCV ignores short writes, which is how a disk that fills up first shows.
        pages_end = allocator.offset + (allocator.my_page + 1) * self.page_size
        if Path(self.fname).stat().st_size != pages_end + len(labels) * ALLOC_TABLE_TYPE.itemsize:
            raise OSError("the file was cut short")
        progress(len(labels))

    def _private_metadata(self) -> np.ndarray:
        """Swaps FFCV's shared memory, which a kill would leak, for an ordinary array."""
        shared = vars(self)["metadata_sm"]
        shared.close()
        shared.unlink()
        buffer = bytearray(self.num_samples * self.metadata_type.itemsize)
        self.metadata_sm = SimpleNamespace(buf=buffer)
        return np.frombuffer(buffer, dtype=self.metadata_type)


def _check(images: Images, labels: np.ndarray, num_classes: int, groups: np.ndarray | None) -> None:
    shape = images.shape
    if images.dtype != np.uint8 or len(shape) != 4 or shape[1:] != (shape[1], shape[1], 3):
        raise ValueError(f"images must be uint8 [N, S, S, 3], not {images.dtype} {shape}")
    if not len(images) or labels.shape != shape[:1]:
        raise ValueError(f"{len(images)} images and labels of shape {labels.shape}")
    if groups is not None and groups.shape != labels.shape:
        raise ValueError(f"{len(images)} images and groups of shape {groups.shape}")
    if not ((labels == -1).all() or (labels.min() >= 0 and labels.max() < num_classes)):
        raise ValueError(f"labels must all be -1, or lie from 0 to {num_classes - 1}")


def _digest(images: Images, labels: np.ndarray, groups: np.ndarray | None) -> str:
    digest = hashlib.sha256(np.array(images.shape, dtype="<i8").tobytes())
    for part in images.jpegs() if isinstance(images, ScratchPhotos) else chunks(images):
        digest.update(part)  # type: ignore[arg-type]
    digest.update(labels.tobytes())
    if groups is not None:
        digest.update(groups.tobytes())
    return digest.hexdigest()
