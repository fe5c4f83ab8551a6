"""The check that runs on a node, and the errors that point to a node more than to a step.

The check runs in a process of its own, so this module imports little.
"""

import os
import re
import tempfile
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from tradeoff.errors import InputError, StoreError
from tradeoff.store.cache import cache_root, make_room
from tradeoff.store.credentials import redact
from tradeoff.store.files import unique_name
from tradeoff.store.store import Store

TEST_BYTES, STORE_SECONDS = 2**20, 8
NO_GPU_MEMORY = re.compile(
    r"CUDA.* out of memory|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY"
    r"|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED"
    r"|CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"
    # Where no room is left for a library's handle or workspace, it does not name memory.
    r"|CU(BLAS|SOLVER)_STATUS_\w+,? when calling `cu(blas|solverDn)Create"
    r"|CUDNN_STATUS_NOT_INITIALIZED|[Uu]nable to find (a valid cuDNN algorithm|an engine)"
)
BROKEN_GPU = re.compile(
    r"uncorrectable (ECC|NVLink) error|unspecified launch failure|CUDA (error: )?unknown error"
    r"|CUDA.* busy or unavailable|no CUDA-capable device|No CUDA GPUs are available"
    r"|CUDA driver (initialization failed|version is insufficient)|launch timed out"
    r"|CUDA error: (initialization error|system not yet initialized)"
    r"|has a GPU, but torch cannot use it|torch has no kernels for"
)
FULL_DISK = re.compile(
    r"No space left on device|Disk quota exceeded|No usable temporary directory|MB free in"
)
BROKEN_DISK_OR_LINK = re.compile(
    r"Read-only file system|Input/output error|Stale file handle|cannot see the store"
    r"|AWS Error|Cannot open the store"
)


def examine(store_location: str) -> str | None:
    """Returns what keeps this node from running steps, to follow its name, or None."""
    answer: SimpleQueue[str | None] = SimpleQueue()
    # In a thread, since a link that drops packets holds Arrow for a minute, and NFS for ever.
    Thread(target=lambda: answer.put(_try_store(store_location)), daemon=True).start()
    try:
        return answer.get(timeout=STORE_SECONDS) or _try_disks()
    except Empty:
        return f"gets no answer from the store in {STORE_SECONDS} s"


def _try_store(location: str) -> str | None:
    try:
        store = Store(location)
        if not store.exists:
            return "cannot see the store"
        store.files.write(name := f"leases/checkup-{unique_name()}", b"")
        store.files.delete(name)
    except (InputError, StoreError) as error:
        return f"cannot use the store ({_reason(error)})"
    return None


def _try_disks() -> str | None:
    try:
        make_room()
        # Not `gettempdir`, which passes over a full disk in silence.
        for folder in (cache_root(), Path(os.environ.get("TMPDIR") or "/tmp")):
            _write_to(folder)
    except OSError as error:
        return f"cannot write to {error.filename or 'its disk'} ({error.strerror})"
    return None


def _write_to(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(TEST_BYTES))
            file.flush()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None


def _reason(error: BaseException) -> str:
    """Returns the system's own words for an error, without the advice that we add to them."""
    while error.__context__ and not isinstance(error, OSError):
        error = error.__context__
    text = str(getattr(error, "strerror", None) or error)
    return redact(text[max(0, text.find("AWS Error")) :].rstrip("."))
