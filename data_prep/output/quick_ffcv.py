"""Imports FFCV five seconds sooner, and without OpenCV. Import it before anything of FFCV's.

FFCV 1.0.2 keeps its two image modes in a numba dictionary, which numba compiles in every process.
No compiled code reads that dictionary, so a plain one does as well.

It calls OpenCV only to encode and shrink images, which we never ask of it. And the build of OpenCV
that it requires does not load on a server with no libGL.
"""

import sys
from importlib import import_module
from types import ModuleType

import numba.typed

_compiled, numba.typed.Dict = numba.typed.Dict, dict
_stand_in = ModuleType("cv2")
sys.modules.setdefault("cv2", _stand_in)
try:
    import_module("ffcv")
finally:
    numba.typed.Dict = _compiled
    if sys.modules["cv2"] is _stand_in:
        del sys.modules["cv2"]
    _stand_in.__getattr__ = lambda name: getattr(import_module("cv2"), name)  # type: ignore[method-assign]
