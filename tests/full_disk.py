"""A real write failure, for tests of a full disk."""

import resource
from contextlib import contextmanager


@contextmanager
def room_for(num_bytes):
    """The kernel refuses to write past this size, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (num_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
