"""What the numbers in a user's arrays mean. Where that is unclear, they are refused."""

import numpy as np

from data_prep.errors import DataError
from data_prep.images.values import DARKEST_WHITE, Scale, Seen, cautions, unclear_range
from data_prep.job import Job
from data_prep.known.catalog import MAX_PIXELS

CHANNELS = (1, 3, 4)


def channels_last(file: object, images: np.ndarray, bands: tuple[int, ...] | None) -> np.ndarray:
    """[N, H, W] for grey, else [N, H, W, 3 or 4]. With `bands`, [N, H, W, any number]."""
    shape = images.shape
    if bands:
        images = images[..., None] if images.ndim == 3 else images
        if images.ndim == 4 and images.shape[1] < min(images.shape[2:]):
            images = images.transpose(0, 2, 3, 1)
        if images.ndim != 4 or not shape[0] or images.shape[3] < max(bands):
            raise DataError(
                f"The images in {file} are {shape}, without band {max(bands)} of --bands."
            )
    else:
        if images.ndim == 4 and shape[1] in CHANNELS and shape[3] not in CHANNELS:
            images = images.transpose(0, 2, 3, 1)
        if images.shape[3:] == (1,):
            images = images[..., 0]
        has_channels = images.ndim == 3 or images.shape[3:] in ((3,), (4,))
        if not has_channels or not shape[0] or min(images.shape[1:3]) <= max(CHANNELS):
            raise DataError(
                f"The images in {file} have the shape {shape}, which does not show where their "
                "channels are. Save [N, height, width] or [N, height, width, 3], at least 5 x 5, "
                "or choose among more channels with --bands R,G,B."
            )
    if images.shape[1] * images.shape[2] > MAX_PIXELS:
        raise DataError(f"The images in {file} are over {MAX_PIXELS:,} pixels. Scale them down.")
    return images


def value_range(job: Job, file: object, splits: list[np.ndarray]) -> tuple[float, float]:
    """The values for black and white, judged over all splits so that they are scaled alike."""
    dtype = splits[0].dtype
    if dtype.kind not in "buif" or any(
        (s.dtype == np.uint8) != (dtype == np.uint8) for s in splits
    ):
        types = " and ".join(str(images.dtype) for images in splits)
        raise DataError(f"The images in {file} are {types}. Save them as uint8.")
    if dtype == np.uint8 and not job.options.range:
        return 0, 255
    bands = job.options.bands
    planes = [images[..., band - 1] for images in splits for band in bands] if bands else splits
    low = float(np.min([images.min() for images in planes]))
    high = float(np.max([images.max() for images in planes]))
    black, white = job.options.range or (0, _white(job, file, dtype, low, high))
    job.say("Values", f"{dtype} from {low:g} to {high:g}, with {black:g} black and {white:g} white")
    return black, white


def _white(job: Job, file: object, dtype: np.dtype, low: float, high: float) -> int:
    if low >= 0 and high <= 1:
        return 1
    if low >= 0 and DARKEST_WHITE <= high <= 255:
        return 255
    if (dtype.kind, dtype.itemsize) == ("u", 2) and high > 255:
        seen = Seen()
        seen.see_integers(int(low), int(high))
        job.notes.extend(cautions(Scale(), seen))
        return 65535
    raise unclear_range(f"The images in {file}", low, high)


def class_names(file: object, labels: np.ndarray, count: int) -> list[str]:
    """Each image's label as text, from numbers, strings or one-hot rows. Empty if all are -1."""
    labels = np.asarray(labels)
    if labels.shape in ((count, 1), (1, count)):
        labels = labels.reshape(-1)
    if labels.ndim == 2 and labels.dtype.kind in "buif" and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels.shape != (count,) or labels.dtype.kind not in "buifSU":
        raise DataError(
            f"{file} has {count:,} images, and labels of shape {labels.shape} and type "
            f"{labels.dtype}. Save one number or name for each image, or pass --unlabeled "
            "to pre-train on images that have several."
        )
    if labels.dtype.kind == "S":
        return [name.decode(errors="backslashreplace") for name in labels.tolist()]
    if labels.dtype.kind == "U":
        return labels.tolist()
    numbers = labels.astype(np.float64)
    if (numbers == -1).all():
        return []
    wrong = numbers[~np.isfinite(numbers) | (numbers < 0) | (numbers != np.floor(numbers))]
    if len(wrong):
        raise DataError(f"{file} has the label {wrong[0]:g}. Use names, or whole numbers from 0.")
    return [str(int(number)) for number in labels.tolist()]


def _is_one_hot(rows: np.ndarray) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())
