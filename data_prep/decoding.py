"""Decodes many image files on all cores, in order."""

import warnings
from collections.abc import Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing

import numpy as np
from joblib import Parallel, cpu_count, delayed
from PIL import UnidentifiedImageError

from data_prep.errors import DataError
from data_prep.job import Batch, Job, Samples, listing
from data_prep.pixels import decode
from data_prep.tree import Entry

FILES_A_TASK = 128
MAX_WORKERS = 16


def decode_files(job: Job, split: str, files: Sequence[Entry], labels: Sequence[int]) -> Samples:
    skipped: list[Entry] = []
    # Leaving early, on an error, makes joblib warn of the tasks that it cancels.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        closing(_batches(job, files, np.asarray(labels), skipped)) as batches,
    ):
        samples = job.collect(f"Decoding {split}", batches, len(files))
    if skipped:
        job.notes.append(f"Skipped {len(skipped):,} unreadable in {split}: {listing(skipped, 20)}.")
    return samples


def _batches(
    job: Job, files: Sequence[Entry], labels: np.ndarray, skipped: list[Entry]
) -> Generator[Batch, None, None]:
    starts = range(0, len(files), FILES_A_TASK)
    tasks = (
        delayed(_decode_all)([f.path for f in files[i : i + FILES_A_TASK]], job.size, job.stretch)
        for i in starts
    )
    num_workers = min(cpu_count(), MAX_WORKERS, max(1, len(starts) // 2))
    results = Parallel(num_workers, return_as="generator", batch_size=1)(tasks)
    with closing(results):
        for start in starts:
            try:
                images, failures = next(results)
            except BrokenProcessPool as error:
                raise DataError(
                    f"A decoding process died at or soon after {files[start]}. It may have run "
                    "out of memory: free some, or remove very large images, and try again."
                ) from error
            for offset, reason in failures.items():
                if not job.skip_unreadable:
                    raise DataError(
                        f"Cannot read the image {files[start + offset]}: {reason}. "
                        "Replace or remove it, or pass --skip-unreadable."
                    )
                skipped.append(files[start + offset])
            yield images, np.delete(labels[start : start + FILES_A_TASK], list(failures))


def _decode_all(paths: list[str], size: int, stretch: bool) -> tuple[np.ndarray, dict[int, str]]:
    """The readable images, and by position why each other one failed."""
    images, failures = [], {}
    for position, path in enumerate(paths):
        try:
            images.append(decode(path, size, stretch))
        except UnidentifiedImageError:
            failures[position] = "it is not a JPEG, PNG, PPM, BMP, GIF, TIFF or WebP image"
        except Exception as error:  # Pillow's decoders raise many kinds on damaged bytes.
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            failures[position] = reason.rstrip(".")
    return np.array(images, dtype=np.uint8).reshape(-1, size, size, 3), failures
