"""Decodes many image files on all cores, in order."""

import logging
import warnings
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing

import numpy as np
from joblib import Parallel, cpu_count, delayed
from PIL import UnidentifiedImageError

from data_prep.errors import DataError
from data_prep.images.photos import to_photo
from data_prep.images.pixels import read_image, square
from data_prep.images.values import BandsError, Scale, Seen, cautions, describe, settled
from data_prep.job import Batch, Job, Samples, listing
from data_prep.tree import Entry

FILES_A_TASK = 128
MAX_WORKERS = 16


def decode_files(job: Job, splits: Mapping[str, Sequence[Entry]]) -> dict[str, Samples]:
    """Each split's readable images, whose `labels` are their positions among its files.

    One scale serves all splits. Where the values show the first one wrong, all are read again.
    """
    scale = Scale(job.options.range, job.options.bands)
    while True:
        seen = Seen()
        found = {split: _decode(job, split, files, scale, seen) for split, files in splits.items()}
        if (fitting := settled(scale, seen)) == scale:
            break
        scale = fitting
        for samples in found.values():
            samples.images.delete()
    for split, files in splits.items():
        missing = np.delete(np.arange(len(files)), found[split].labels).tolist()
        if skipped := [files[position] for position in missing]:
            job.notes.append(
                f"Skipped {len(skipped):,} unreadable in {split}: {listing(skipped, 20)}."
            )
    job.scale.update(float_white=scale.float_white, alpha_is_band=scale.alpha_is_band)
    job.say("Values", describe(scale, seen))
    job.notes.extend(cautions(scale, seen))
    return found


def _decode(job: Job, split: str, files: Sequence[Entry], scale: Scale, seen: Seen) -> Samples:
    # Leaving early, on an error, makes joblib warn of the tasks that it cancels.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        closing(_batches(job, files, scale, seen)) as batches,
    ):
        return job.collect(f"Decoding {split}", batches, len(files))


def _batches(
    job: Job, files: Sequence[Entry], scale: Scale, seen: Seen
) -> Generator[Batch, None, None]:
    step = min(FILES_A_TASK, job.chunk_images)
    starts = range(0, len(files), step)
    form = job.size, job.stretch, job.options.keep_aspect, scale
    tasks = (delayed(_decode_all)(files[i : i + step], *form) for i in starts)
    num_workers = min(cpu_count(), MAX_WORKERS, max(1, len(starts) // 2))
    results = Parallel(num_workers, return_as="generator", batch_size=1)(tasks)
    with closing(results):
        for start in starts:
            try:
                images, failures, seen_here = next(results)
            except BrokenProcessPool as error:
                raise DataError(
                    f"A decoding process died at or soon after {files[start]}. It may have run "
                    "out of memory: free some, or remove very large images, and try again."
                ) from error
            if failures and not job.skip_unreadable:
                offset, reason = min(failures.items())
                raise DataError(
                    f"Cannot read the image {files[start + offset]}: {reason}. "
                    "Replace or remove it, or pass --skip-unreadable."
                )
            seen.add(seen_here)
            yield images, start + np.delete(np.arange(len(images) + len(failures)), list(failures))


def _decode_all(
    files: Sequence[Entry], size: int, stretch: bool, keep_aspect: bool, scale: Scale
) -> tuple[np.ndarray | list[bytes], dict[int, str], Seen]:
    """The readable images, by position why each other one failed, and what their values were."""
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It logs each odd tag of each file.
    squares, photos, failures, seen = [], [], {}, Seen()
    for position, file in enumerate(files):
        try:
            with file.open() as stream:
                image = read_image(stream, size, scale, seen)
                if keep_aspect:
                    photos.append(to_photo(image, size))
                else:
                    squares.append(square(image, size, stretch))
        except BandsError as error:
            raise DataError(
                f"Cannot make a picture of {file}: {error}. Choose red, green and blue with "
                "--bands R,G,B, or one band for grey. The first band is 1."
            ) from None
        except UnidentifiedImageError:
            failures[position] = "it is not a JPEG, PNG, PPM, BMP, GIF, TIFF, WebP, AVIF or HEIC"
        except Exception as error:  # Decoders raise many kinds on damaged bytes.
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            failures[position] = reason.rstrip(".")
    return photos or np.array(squares, np.uint8).reshape(-1, size, size, 3), failures, seen
