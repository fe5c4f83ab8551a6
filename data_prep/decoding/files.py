"""Decodes many image files on all cores, in order."""

import logging
import pickle
from collections.abc import Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from PIL import UnidentifiedImageError

from data_prep.errors import DataError
from data_prep.images.bands import BandsError
from data_prep.images.form import Form, StoredImages
from data_prep.images.scratch import CHUNK_BYTES
from data_prep.images.values import Seen
from data_prep.temporary import scratch
from data_prep.tree import Entry

FILES_A_TASK = 128
MAX_WORKERS = 16
TASKS_AHEAD = 8
UNKNOWN_FORMAT = "it is not a JPEG, PNG, PPM, BMP, GIF, TIFF, WebP, AVIF, HEIC or DICOM"


@dataclass(frozen=True)
class Decoded:
    """A run of images. Positions count from the first of all that were asked for."""

    images: StoredImages
    positions: np.ndarray
    failures: dict[int, str]
    """By position, why each other image could not be read."""
    seen: Seen


def decode_files(files: Sequence[Entry], form: Form) -> Generator[Decoded, None, None]:
    step = min(FILES_A_TASK, CHUNK_BYTES // 4 // (3 * form.size**2))
    starts = range(0, len(files), step)
    num_workers = min(cpu_count(), MAX_WORKERS, max(1, len(starts) // 2))
    if num_workers == 1:
        yield from (_decode_run(files[i : i + step], i, form) for i in starts)
        return
    with scratch() as folder:
        # A window at a time, or the workers would run ever further ahead of a slow reader.
        for first in range(0, len(starts), length := TASKS_AHEAD * num_workers):
            window = starts[first : first + length]
            tasks = (delayed(_decode_to)(folder, files[i : i + step], i, form) for i in window)
            try:
                paths = Parallel(num_workers, batch_size=1)(tasks)
            except BrokenProcessPool as error:
                raise DataError(
                    f"A decoding process died at or soon after {files[window[0]]}. It may have "
                    "run out of memory: free some, or remove very large images, and try again."
                ) from error
            for path in paths:
                yield pickle.loads(path.read_bytes())
                path.unlink()


def _decode_to(folder: Path, files: Sequence[Entry], start: int, form: Form) -> Path:
    """Through a file: a worker that is killed in the middle of a long answer hangs its parent."""
    (path := folder / str(start)).write_bytes(pickle.dumps(_decode_run(files, start, form)))
    return path


def _decode_run(files: Sequence[Entry], start: int, form: Form) -> Decoded:
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It logs each odd tag of each file.
    stored: list[Any] = []
    positions, failures, seen = [], {}, Seen()
    for position, file in enumerate(files, start):
        try:
            with file.open() as stream:
                stored.extend(form.from_file(stream, seen))
            positions.append(position)
        except BandsError as error:
            raise error.of(file) from None
        except DataError as error:
            raise DataError(f"Cannot read {file}: {error}") from None
        except UnidentifiedImageError:
            failures[position] = UNKNOWN_FORMAT
        except Exception as error:  # Decoders raise many kinds on damaged bytes.
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            failures[position] = reason.rstrip(".")
    shape = len(stored), form.size, form.size, 3
    images = stored if form.keep_aspect and stored else np.array(stored, np.uint8).reshape(shape)
    return Decoded(images, np.array(positions, int), failures, seen)
