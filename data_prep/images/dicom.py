"""Reads a DICOM file's first frame."""

from typing import IO, Any

import numpy as np
from PIL import Image

from data_prep.errors import MissingPackageError
from data_prep.images.bands import Alpha, to_image, to_pixels
from data_prep.images.dicom_greys import shown_greys
from data_prep.images.geometry import check_pixels
from data_prep.images.values import Scale, Seen


def read_tags(file: IO[bytes], only: list[str] | None = None) -> Any:
    """A pydicom data set. With `only`, it has just those tags and no pixels."""
    try:
        from pydicom import dcmread
    except ImportError:
        raise MissingPackageError("DICOM", "pydicom") from None
    return dcmread(file, stop_before_pixels=bool(only), specific_tags=only)


def read_dicom(file: IO[bytes], scale: Scale, seen: Seen) -> Image.Image:
    tags = read_tags(file)
    from pydicom.pixels import apply_color_lut

    if "Rows" not in tags:
        raise ValueError("it is a DICOM file without an image")
    check_pixels(tags.Columns, tags.Rows)
    if (num_frames := int(tags.get("NumberOfFrames") or 1)) > 1:
        seen.remarks["have several frames, of which only the first was read"] += 1
    values = _first_frame(tags, num_frames)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, tags)[..., :3]
    if values.ndim == 2:
        return Image.fromarray(shown_greys(values, tags, scale, seen))
    return to_image(to_pixels(values, scale, seen, Alpha.NO))


def _first_frame(tags: Any, num_frames: int) -> np.ndarray:
    """The stored values, [H, W] or RGB. imagecodecs decodes the JPEGs that Pillow cannot."""
    from pydicom import uid
    from pydicom.encaps import get_frame
    from pydicom.pixels import convert_color_space, pixel_array

    syntax = tags.file_meta.get("TransferSyntaxUID")
    is_deep = syntax == uid.JPEGExtended12Bit and tags.BitsStored > 8
    is_ls = syntax in uid.JPEGLSTransferSyntaxes
    if not (is_deep or is_ls or syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1)):
        return pixel_array(tags, index=0)
    try:
        import imagecodecs
    except ImportError:
        raise MissingPackageError(syntax.name, "imagecodecs") from None
    frame = get_frame(tags.PixelData, 0, number_of_frames=num_frames)
    if is_ls:
        values = imagecodecs.jpegls_decode(frame)
    else:  # The tags say what the colours are, so the decoder must not convert them.
        space = "RGB" if tags.SamplesPerPixel == 3 else None
        values = imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace=space)
    if tags.PhotometricInterpretation.startswith("YBR"):
        return convert_color_space(values, "YBR_FULL", "RGB")
    if not tags.PixelRepresentation:
        return values
    sign = 1 << (tags.BitsStored - 1)  # JPEG holds a signed value's two's complement.
    return ((values.astype(np.int32) & (2 * sign - 1)) ^ sign) - sign
