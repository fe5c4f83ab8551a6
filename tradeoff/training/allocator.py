"""Telling glibc's malloc to keep the memory that a CPU step frees."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8


def keep_freed_memory() -> None:
    """For the whole process, so only for processes of our own.

    By default glibc hands large blocks back to the kernel, and the next step faults every page in
    again. In a virtual machine that has made the views up to four times slower.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)  # The most that it accepts.
        libc.mallopt(M_TRIM_THRESHOLD, 2**28)
        libc.mallopt(M_TOP_PAD, 2**26)  # From 64 MiB, a thread's own heaps are kept too.
        libc.mallopt(M_ARENA_MAX, 1)  # Each trial is a new thread, which would keep its own.


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
