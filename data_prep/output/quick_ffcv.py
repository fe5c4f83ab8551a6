"""Imports FFCV five seconds sooner. Import it before anything of FFCV's.

FFCV 1.0.2 keeps its two image modes in a numba dictionary, which numba compiles in every process.
No compiled code reads that dictionary, so a plain one does as well.
"""

from importlib import import_module

import numba.typed

_compiled, numba.typed.Dict = numba.typed.Dict, dict
try:
    import_module("ffcv")
finally:
    numba.typed.Dict = _compiled
