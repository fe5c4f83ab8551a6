"""Confirms at full detail that two images which look alike are one picture.

Two parts from one production line agree in all their low frequencies, and may differ only by a
hairline crack. So the two images are aligned and brought to one sharpness, and then must agree in
every small window, up to what compression and resampling can leave there. `docs/validation.md` has
the rates measured at these thresholds.
"""

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter, uniform_filter

# Errors are root mean squares over a window, in grey levels from 0 to 255.
WINDOW = 7
SMOOTHING = 1.0
"""The deviation, in pixels, of a Gaussian that takes off noise and leaves a thin line."""
NUM_BANDS = 12
MAX_SHIFT = 2.0
"""In pixels. A copy that was resized before its centre was cut lies a little off its original."""
NO_ERROR, LEAST_NOISE, MOST_NOISE, PEAK_TO_MEDIAN = 0.2, 0.5, 2.5, 3.0
"""Compression leaves about the same error everywhere, where a flaw stands out from the rest."""
AT_EDGES, NEAR_EDGES = 0.5, 0.25
"""The error allowed for each grey level per pixel of a slope that both images have."""
BLOCK = 9
"""JPEG spreads an edge's error over its block."""
FOR_BLUR, BLUR_FREQUENCY = 3.0, 0.4
"""A blurred copy was compressed when it was smaller, so its noise is coarser and stays."""


def same_in_detail(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two uint8 grey squares, whose sizes may differ, are copies of one picture."""
    size = min(len(first), len(second))
    a, b = (_spectrum(_shrunk(image, size)) for image in (first, second))
    steps = np.arange(size, dtype=np.float32) / size
    frequency = np.hypot(steps[:, None], steps)  # Along one axis, 1 is half a cycle per pixel.
    smooth = np.exp(-0.5 * (np.pi * SMOOTHING * frequency) ** 2)
    b, margin = _aligned(b, a, smooth)
    a[0, 0] = b[0, 0] = 0
    blur = _relative_gain(a, b, frequency)
    inside = slice(margin, size - margin)
    x, y = (
        _image(spectrum * smooth * (2 + sign * blur) / (2 + np.abs(blur)))[inside, inside]
        for spectrum, sign in ((a, -1), (b, 1))
    )
    error = _local_rms(x - y)
    slope = np.minimum(*(_local_rms(np.hypot(*np.gradient(image))) for image in (x, y)))
    usual = float(np.median(error[error > NO_ERROR])) if error.max() > NO_ERROR else 0
    most = MOST_NOISE + FOR_BLUR * abs(blur[0, int(BLUR_FREQUENCY * size)])
    noise = min(most, LEAST_NOISE + PEAK_TO_MEDIAN * usual)
    allowed = noise + AT_EDGES * slope + NEAR_EDGES * maximum_filter(slope, BLOCK)
    return bool((error <= allowed).all())


def greys(images: np.ndarray) -> np.ndarray:
    """The brightness [n, S, S] of uint8 [n, S, S, 3]."""
    stacked = Image.fromarray(images.reshape(-1, *images.shape[2:]))
    return np.asarray(stacked.convert("L")).reshape(images.shape[:3])


def _aligned(moving: np.ndarray, fixed: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, int]:
    """The spectrum `moving`, shifted and scaled along each axis to fit `fixed` (Lucas-Kanade).

    With it comes the width of the border that the two then do not share.
    """
    size, target = len(fixed), _image(fixed * smooth)
    ramp, (down, across) = np.linspace(-1, 1, size, dtype=np.float32), np.gradient(target)
    jacobian = np.stack([down, down * ramp[:, None], across, across * ramp]).reshape(4, -1)
    hessian = jacobian @ jacobian.T + 1e-3 * size**2 * np.eye(4)
    motion, limit = np.zeros((2, 2)), min(MAX_SHIFT, size / 24)

    def moved(spectrum: np.ndarray) -> np.ndarray:
        rows, columns = (_basis(size, shift + scale * ramp) for shift, scale in motion)
        return rows @ spectrum @ columns.T

    for _ in range(3):
        step = np.linalg.solve(hessian, jacobian @ (target - moved(moving * smooth)).ravel())
        motion = (motion + step.reshape(2, 2)).clip(-limit, limit)
    furthest = np.abs(motion).sum(axis=1).max()
    return _spectrum(moved(moving)), int(np.ceil(furthest - 0.1)) + 1 if furthest > 0.1 else 0


def _relative_gain(a: np.ndarray, b: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """For each coefficient, the g of the least-squares fit a - b = g (a + b) / 2 in its band.

    It is 0 where the two are equally sharp, and 2 where `b` has lost the band altogether.
    """
    band, mean = (frequency * NUM_BANDS).astype(int).clip(max=NUM_BANDS).ravel(), (a + b) / 2
    energy, shared, moment = (
        np.bincount(band, (mean * other).ravel()) for other in (mean, a - b, mean * frequency)
    )
    centres = np.maximum.accumulate(moment / (energy + 1e-9))
    return np.interp(frequency, centres, (shared / (energy + 1e-3)).clip(-2, 2)).astype(np.float32)


def _basis(size: int, offsets: np.ndarray | float = 0) -> np.ndarray:
    """The orthonormal DCT-II's cosines [pixel, frequency], each pixel read that far off."""
    places = (np.arange(size) + offsets + 0.5).astype(np.float32)
    basis = np.cos(np.outer(places, np.arange(size, dtype=np.float32) * (np.pi / size)))
    basis[:, 1:] *= 2**0.5
    return basis / size**0.5


def _spectrum(image: np.ndarray) -> np.ndarray:
    basis = _basis(len(image))
    return basis.T @ image.astype(np.float32) @ basis


def _image(spectrum: np.ndarray) -> np.ndarray:
    basis = _basis(len(spectrum))
    return basis @ spectrum @ basis.T


def _shrunk(image: np.ndarray, size: int) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.LANCZOS))


def _local_rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(uniform_filter(values**2, WINDOW).clip(min=0))
