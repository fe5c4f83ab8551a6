"""OpenCV, loaded only by the two readers that need it."""

from typing import Any

from data_prep.errors import DataError


def opencv() -> Any:
    try:
        import cv2
    except ImportError as error:  # FFCV's own choice of build needs libGL, which servers lack.
        raise DataError(
            f"These images need OpenCV, which does not load: {error}. Run "
            "`pip install --force-reinstall --no-deps opencv-python-headless`."
        ) from None
    return cv2
