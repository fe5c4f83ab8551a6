"""The benchmark's images: noise where only speed counts, and labelled ones for accuracy."""

import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from tradeoff.data.mixture import ArrayReader, Mixture, Reader
from tradeoff.errors import InputError
from tradeoff.seeding import generator

IMAGE_SIZE, NUM_SOURCES = 32, 4
ARRAYS = "x_train", "y_train", "x_test", "y_test"
LAYOUTS = f"Give a folder of train/<class>/ and test/<class>/, or an npz with {', '.join(ARRAYS)}"


class Labelled(NamedTuple):
    """Images are uint8 [n, IMAGE_SIZE, IMAGE_SIZE, 3], and labels run from 0."""

    train: np.ndarray
    train_labels: np.ndarray
    test: np.ndarray
    test_labels: np.ndarray


def read_labelled(path: Path) -> Labelled:
    """Needs nothing that a bare GPU host lacks, so it reads far fewer layouts than `prepare`."""
    try:
        if path.is_dir():
            train, known, test, asked = (*_folder(path / "train"), *_folder(path / "test"))
        else:
            with np.load(path, allow_pickle=False) as arrays:
                x, known, queries, asked = (arrays[name] for name in ARRAYS)
            train, test = _arrays(x, known.size), _arrays(queries, asked.size)
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"--accuracy {path}: {error}. {LAYOUTS}.") from None
    classes, labels = np.unique(np.concatenate([known.ravel(), asked.ravel()]), return_inverse=True)
    if len(classes) < 2 or set(labels[len(train) :]) - set(labels[: len(train)]):
        raise InputError(f"--accuracy {path}: train needs two classes or more, and all of test's.")
    return Labelled(train, labels[: len(train)], test, labels[len(train) :])


def _folder(split: Path) -> tuple[np.ndarray, np.ndarray]:
    known = Image.registered_extensions()
    files = [f for f in sorted(split.glob("[!.]*/[!.]*")) if f.suffix.lower() in known]
    if not files:
        raise ValueError(f"{split.name}/ has no images in class folders")
    images = []
    for file in files:
        with Image.open(file, formats=("JPEG", "PNG", "PPM", "BMP", "WEBP")) as image:
            images.append(_square(ImageOps.exif_transpose(image)))
    return np.stack(images), np.array([file.parent.name for file in files])


def _arrays(images: np.ndarray, num_labels: int) -> np.ndarray:
    if images.dtype != np.uint8 or images.ndim not in (3, 4) or not 0 < len(images) == num_labels:
        raise ValueError("images must be uint8 [n, H, W] or [n, H, W, 3], with a label for each")
    return np.stack([_square(Image.fromarray(image)) for image in images])


def _square(image: Image.Image) -> np.ndarray:
    size = IMAGE_SIZE, IMAGE_SIZE
    return np.asarray(ImageOps.fit(image.convert("RGB"), size, Image.Resampling.BILINEAR))


def gratings(count: int = 3000) -> Labelled:
    """For a host with no data: faint stripes on a random colour. Their period is the class."""
    rng = generator(0, "bench gratings")
    labels, (angle, phase) = (
        rng.integers(6, size=count),
        rng.uniform(0, 2 * np.pi, (2, count, 1, 1)),
    )
    rows, columns = np.mgrid[:IMAGE_SIZE, :IMAGE_SIZE]
    along = (np.cos(angle) * rows + np.sin(angle) * columns) * 0.2 * 1.5 ** labels[:, None, None]
    pixels = 25 * np.sin(along + phase)[..., None] + rng.uniform(50, 200, (count, 1, 1, 3))
    images = (pixels + rng.normal(0, 8, pixels.shape)).clip(0, 255).astype(np.uint8)
    cut = 2 * count // 3
    return Labelled(images[:cut], labels[:cut], images[cut:], labels[cut:])


def noise(count: int) -> np.ndarray:
    shape = count, IMAGE_SIZE, IMAGE_SIZE, 3
    return generator(0, "bench images").integers(0, 256, shape, dtype=np.uint8)


def has_ffcv() -> bool:
    return find_spec("ffcv") is not None


def mixture_of(images: np.ndarray, folder: Path) -> Mixture:
    """Four betons in `folder`, or four arrays where there is no FFCV."""
    parts = np.array_split(images, NUM_SOURCES)
    readers = [_reader(part, folder / f"{index}.beton") for index, part in enumerate(parts)]
    return Mixture([(reader, np.arange(len(reader))) for reader in readers], IMAGE_SIZE)


def _reader(images: np.ndarray, path: Path) -> Reader:
    if not has_ffcv():
        return ArrayReader(images)
    from tradeoff.data.beton import Beton, torch_threads_kept

    with torch_threads_kept():
        from data_prep.output.beton import write_split

        write_split(path, images, np.full(len(images), -1), 0)
    return Beton(path)
