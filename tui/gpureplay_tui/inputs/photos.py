"""Brings a photo of any size to that of a model's input."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin

from gpureplay.recording.symbols import Fit, PictureSymbol
from gpureplay.replayer.arrays import Array

_PLAIN_MODES = ("1", "L", "P", "RGB", "CMYK", "YCbCr")
_MOST_JPEG_PIXELS = 500_000_000
_OVERSAMPLING = 4
"""A JPEG is decoded at a part of its size, if that leaves this many pixels for each in the end."""


def fit_photo(
    data: bytes, shape: tuple[int, int, int], how: PictureSymbol, flatten: Callable[[], Array]
) -> Array:
    """`flatten` gives the bytes of a deep or transparent picture. Raises what Pillow does."""
    height, width, channels = shape
    if data.startswith(b"\xff\xd8\xff"):  # `open` would refuse the largest cameras' photos.
        photo: Image.Image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        if photo.width * photo.height > _MOST_JPEG_PIXELS:
            raise Image.DecompressionBombError
        photo.draft(None, (_OVERSAMPLING * max(width, height),) * 2)
    else:
        photo = Image.open(io.BytesIO(data))
    if photo.mode in _PLAIN_MODES and not photo.has_transparency_data:
        photo = ImageOps.exif_transpose(photo)
    else:
        photo = Image.fromarray(
            np.squeeze(samples, 2) if (samples := flatten()).shape[2] == 1 else samples
        )
    photo, size = photo.convert("L" if channels == 1 else "RGB"), (width, height)
    if how.fit is Fit.CROP:
        photo = ImageOps.fit(photo, size, bleed=(1 - how.keep) / 2)
    elif how.fit is Fit.PAD:
        scale = min(width / photo.width, height / photo.height)
        inner = photo.resize(
            (max(1, round(photo.width * scale)), max(1, round(photo.height * scale)))
        )
        (photo := Image.new(inner.mode, size)).paste(
            inner, ((width - inner.width) // 2, (height - inner.height) // 2)
        )
    return np.atleast_3d(np.asarray(photo.resize(size)))
