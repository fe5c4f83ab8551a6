"""Telling glibc's malloc to keep the memory that a CPU step frees."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4


def keep_freed_memory() -> None:
    """For the whole process, so only for processes of our own.

    By default glibc hands large blocks back to the kernel, and the next step faults every page in
    again. That made the views nearly four times slower in a virtual machine.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(M_TOP_PAD, 2**27)  # Over 64 MiB, a thread's own heaps are kept too.


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
