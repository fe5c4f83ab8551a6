"""A quick search for images that may be one picture, re-encoded or resized. `detail` confirms it.

Images are compared on the low frequencies of the brightness, which JPEG and resizing keep and
which compare across image sizes, and then on the lowest of the colour. `docs/validation.md` has the
rates measured at these thresholds.
"""

from collections.abc import Iterator

import numpy as np

# Distances are in grey levels, from 0 to 255.
FINE_FREQUENCIES = 16
COARSE_FREQUENCIES = 6
COARSE_RADIUS = 4.5
"""Root mean square. 99% of MNIST's quality-50 JPEGs lie within 3.4, and photographs closer."""
MAX_LOCAL_ERROR = 24
"""Those JPEGs stay within 19, and the two most alike of MNIST's 1s are 30 apart. It is less for
images of under 16 pixels, in which different pictures come closer."""
MAX_RELATIVE_ERROR = 0.17
"""Of the image's contrast. Different dark traffic signs come as close as 0.19."""
MAX_GAIN = 0.1
MIN_CONTRAST = 2.0
"""Flatter images show nothing to recognise, and match only exactly."""
COLOUR_FREQUENCIES = 4
MAX_COLOUR_ERROR = 6.0
"""Root mean square. Quality-50 JPEGs of 32-pixel photographs stay within 3."""

LEAF_IMAGES = 200
LEAF_PAIRS = 1 << 16
VERIFIED_AT_ONCE = 1024
YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)


def spectra(images: np.ndarray, count: int) -> np.ndarray:
    """A record for each image, of its lowest cosine coefficients. The first of each is the mean.

    `luma` has `count` x `count` of them, and `chroma` a few for each of its two channels.
    """
    n, size = images.shape[:2]
    cosines = _cosines(count, size)
    few = cosines[:COLOUR_FREQUENCIES]
    basis = np.vstack([np.kron(cosines, YCBCR[0]), np.kron(few, YCBCR[1:])])
    rows = (images.reshape(n * size, size * 3).astype(np.float32) @ basis.T).reshape(n, size, -1)
    luma, chroma = cosines @ rows[..., :count], (few @ rows[..., count:]).reshape(n, -1)
    found = np.empty(n, [("luma", "f2", luma.shape[1:]), ("chroma", "f2", chroma.shape[1:])])
    found["luma"], found["chroma"] = luma, chroma
    return found


def coarse(spectra: np.ndarray) -> np.ndarray:
    """The points [n, 36] among which copies are searched for."""
    lowest = spectra["luma"][:, :COARSE_FREQUENCIES, :COARSE_FREQUENCIES]
    return lowest.reshape(-1, COARSE_FREQUENCIES**2)


def has_contrast(spectra: np.ndarray) -> np.ndarray:
    varying = spectra["luma"].reshape(len(spectra), -1)[:, 1:]
    return np.einsum("ij,ij->i", varying, varying, dtype=np.float32) >= MIN_CONTRAST**2


def neighbours(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Tiles of (rows of `a`, rows of `b`, squared distances less the squared `COARSE_RADIUS`).

    A row of `a` is in one tile, with every row of `b` inside the radius. `a` is halved as in a
    k-d tree, and each half keeps the rows of `b` that can still reach it.
    """
    b_columns, b_squares = np.ascontiguousarray(b.T), np.einsum("ij,ij->i", b, b)
    box = np.array([[-np.inf], [np.inf]], np.float32).repeat(a.shape[1], axis=1)
    slack = np.full(len(b), COARSE_RADIUS**2, np.float32)
    a, b = a.astype(np.float32, copy=False), b.astype(np.float32, copy=False)
    cells = [(np.arange(len(a)), np.arange(len(b)), slack, box)]
    while cells:
        rows, others, slack, box = cells.pop()
        if len(rows) <= LEAF_IMAGES or len(rows) * len(others) <= LEAF_PAIRS:
            if len(rows) and len(others):
                yield rows, others, _excess(a[rows], b.take(others, 0), b_squares[others])
            continue
        axis = a[rows[:: len(rows) // LEAF_IMAGES]].var(axis=0).argmax()
        places = b_columns[axis].take(others)
        slack = slack + (places - places.clip(*box[:, axis])) ** 2
        for half in np.split(rows[a[rows, axis].argpartition(len(rows) // 2)], [len(rows) // 2]):
            inner = box.copy()
            inner[:, axis] = (ends := a[half, axis]).min(), ends.max()
            left = slack - (places - places.clip(*inner[:, axis])) ** 2
            kept = np.flatnonzero(left > 0)
            cells.append((half, others[kept], left[kept], inner))


def alike(a: np.ndarray, b: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Those of the `pairs` [2, n], rows of the spectra `a` over rows of `b`, that look alike.

    They are ordered by their row of `a`, and then from the most alike to the least.
    """
    found, distances = [pairs[:, :0]], [np.empty(0)]
    for first in range(0, pairs.shape[1], VERIFIED_AT_ONCE):
        some = pairs[:, first : first + VERIFIED_AT_ONCE]
        for part, agree in (("chroma", _colours_agree), ("luma", _shapes_agree)):
            sides = a[part][some[0]].astype(np.float32), b[part][some[1]].astype(np.float32)
            some = some[:, agree(*sides)] if some.size else some
        found.append(some)
        apart = a["luma"][some[0]].astype(np.float32) - b["luma"][some[1]]
        distances.append(np.square(apart).sum(axis=(1, 2)))
    kept = np.concatenate(found, axis=1)
    return kept[:, np.lexsort((np.concatenate(distances), kept[0]))]


def _excess(a: np.ndarray, b: np.ndarray, b_squares: np.ndarray) -> np.ndarray:
    """|a - b|^2 - r^2 as one product: [-2a, 1, |a|^2 - r^2] . [b, |b|^2, 1]."""
    ones = np.ones(max(len(a), len(b)), np.float32)
    left = np.column_stack([-2 * a, ones[: len(a)], (a**2).sum(1) - COARSE_RADIUS**2])
    return left @ np.column_stack([b, b_squares, ones[: len(b)]]).T


def _colours_agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether the paler of each pair [n, K] is the other, faded. So a grey copy agrees with any."""
    squares = np.stack([(a**2).sum(1), (b**2).sum(1)])
    shared = (a * b).sum(1).clip(min=0) ** 2 / (squares.max(0) + 1e-6)
    return squares.min(0) - shared <= MAX_COLOUR_ERROR**2


def _shapes_agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether spectra [n, K, K] differ only by blur or sharpening and a little noise."""
    n, count, _ = a.shape
    mean, error = ((a + b) / 2).reshape(n, -1)[:, 1:], (a - b).reshape(n, -1)[:, 1:]
    squares = (np.arange(count, dtype=np.float32) / count) ** 2
    frequency = np.add.outer(squares, squares).reshape(-1)[1:]
    # A resize scales each frequency by a smooth factor. Fit one, and judge what it leaves.
    powers = np.stack([frequency**power for power in range(5)], axis=1)
    moments = (mean**2 @ powers).astype(np.float64)
    normal = moments[:, np.add.outer(np.arange(3), np.arange(3))] + 1e-3 * np.eye(3)
    gains = np.linalg.solve(normal, ((mean * error) @ powers[:, :3])[..., None])[..., 0]
    rest = error - mean * (gains.astype(np.float32) @ powers[:, :3].T)
    inverse = _cosines(count, count) * count
    local = inverse.T @ np.pad(rest, ((0, 0), (1, 0))).reshape(a.shape) @ inverse
    return (
        (np.abs(gains[:, 0]) <= MAX_GAIN)
        & (np.abs(local).max(axis=(1, 2)) <= MAX_LOCAL_ERROR * (count / FINE_FREQUENCIES) ** 2)
        & (np.linalg.norm(rest, axis=1) <= MAX_RELATIVE_ERROR * np.linalg.norm(mean, axis=1))
    )


def _cosines(count: int, size: int) -> np.ndarray:
    """The DCT-II, scaled so that distances are root mean squares at every image size."""
    basis = np.cos(np.pi * np.outer(np.arange(count), np.arange(size) + 0.5) / size) / size
    basis[1:] *= np.sqrt(2)
    return basis.astype(np.float32)
