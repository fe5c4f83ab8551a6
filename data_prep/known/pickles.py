"""Loads pickles of NumPy arrays, and refuses any that would run other code."""

import codecs
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.errors import DataError
from data_prep.job import parsing
from data_prep.tree import Entry

MAX_NPZ_BYTES = 1 << 31

# NumPy has moved its private rebuilding functions, so ask it which ones it pickles with.
_ALLOWED: dict[tuple[str, str], object] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): np.zeros(1).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.int64(0).__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
    ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),  # bytes, in protocol 2
    ("__builtin__", "bytes"): lambda: b"",
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in _ALLOWED:
            raise pickle.UnpicklingError(
                f"it asks for {module}.{name}, and only plain data and NumPy arrays are loaded"
            )
        return _ALLOWED[key]


def load_fields(file: Entry, *keys: str) -> list[Any]:
    """These values of a pickled dict, written by Python 2 or 3, or of an `.npz`."""
    if file.name.lower().endswith(".npz"):
        with parsing(file, "an npz file"), np.load(file.path, allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > MAX_NPZ_BYTES:
                raise ValueError("it unpacks to far more than any of this set's files")
            return _pick(file, arrays, keys)
    with parsing(file, "a pickle"), Path(file.path).open("rb") as stream:
        fields = _ArrayUnpickler(stream, encoding="bytes").load()
        named = {k.decode() if isinstance(k, bytes) else k: v for k, v in fields.items()}
        return _pick(file, named, keys)


def _pick(file: Entry, fields: Any, keys: tuple[str, ...]) -> list[Any]:
    for key in keys:
        if key not in fields:
            raise DataError(f"{file} has no `{key}`. Check that --from names the right data set.")
    return [fields[key] for key in keys]
