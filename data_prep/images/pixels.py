"""Decodes an image file of any format to 8-bit RGB."""

import warnings
from contextlib import suppress
from functools import cache
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps

from data_prep.errors import MissingPackageError
from data_prep.images.bands import Alpha, to_image, to_pixels
from data_prep.images.dicom import read_dicom
from data_prep.images.geometry import check_pixels
from data_prep.images.opencv import opencv
from data_prep.images.tiff import read_tiff
from data_prep.images.values import BYTE, Scale, Seen

FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "WEBP", "AVIF")
"""Chosen by content. Left open, Pillow would hand a PostScript file to Ghostscript."""
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
DICOM_MARK = b"DICM"
HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def read_image(file: IO[bytes], size: int, scale: Scale, seen: Seen) -> Image.Image:
    """The first frame, upright and RGB, to be shrunk to `size`. `seen` learns of its values."""
    start = file.read(132)
    file.seek(0)
    with warnings.catch_warnings(action="ignore"):
        if start[128:] == DICOM_MARK:
            image = read_dicom(file, scale, seen)
        elif start[:4] in TIFF_STARTS:
            image = ImageOps.exif_transpose(read_tiff(file, scale, seen))
        else:
            image = _read_with_pillow(file, _formats(start[:12]), size, scale, seen)
        seen.sides[image.info.get("side", min(image.size))] += 1
        image.load()
        return to_rgb(image)


def _formats(start: bytes) -> tuple[str, ...]:
    if start[4:8] != b"ftyp" or start[8:] not in HEIC_BRANDS:
        return FORMATS
    if _reads_heic():
        return (*FORMATS, "HEIF")
    if start[8:].startswith(b"he"):  # The other brands may be AVIF.
        raise MissingPackageError("HEIC", "pillow-heif")
    return FORMATS


@cache
def _reads_heic() -> bool:
    with suppress(ImportError):
        from pillow_heif import register_heif_opener

        register_heif_opener()
        return True
    return False


def _read_with_pillow(
    file: IO[bytes], formats: tuple[str, ...], size: int, scale: Scale, seen: Seen
) -> Image.Image:
    image = Image.open(file, formats=formats)
    check_pixels(image.width, image.height)
    image.info["side"] = min(image.size)
    image.draft(None, (4 * size, 4 * size))  # A large JPEG decodes at a fraction of its size.
    if is_deep_colour := _is_deep_colour(image):
        deep = _from_values(_deep_colour(file, image), scale, seen)
        if scale.range or scale.bands:
            return deep
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return _from_values(np.asarray(image)[..., None], scale, seen)
    if scale.bands or scale.range:
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
        return _from_values(np.atleast_3d(np.asarray(image.convert(mode))), scale, seen)
    if not is_deep_colour:
        seen.see(BYTE, 0, 255)
    return image


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether a PNG or PPM has 16 bits a channel, which Pillow cuts to 8 as it loads."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "PPM"):
        return False
    layout = image.tile[0].args
    return ";16" in layout if isinstance(layout, str) else 65535 in (layout or ())


def _deep_colour(file: IO[bytes], image: Image.Image) -> np.ndarray:
    """All 16 bits, upright: OpenCV follows the EXIF tag, but only where it drops alpha."""
    cv2 = opencv()
    file.seek(0)  # Pillow seeks for itself when it loads.
    flags = cv2.IMREAD_UNCHANGED if image.mode == "RGBA" else cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if values is None:
        raise ValueError("it is damaged")
    return np.dstack([values[..., 2::-1], values[..., 3:]])


def _from_values(values: np.ndarray, scale: Scale, seen: Seen) -> Image.Image:
    return to_image(to_pixels(values, scale, seen, Alpha.YES))


def to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
