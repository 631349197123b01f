"""Reads a PNG or JPEG picture into the shape that a buffer expects."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from gpureplay import Buffer, InputError
from gpureplay.replayer.arrays import Array
from gpureplay.text import format_shape

_MODES = {1: "L", 2: "L", 3: "RGB", 4: "RGBA"}


def read_picture(path: Path, data: bytes, buffer: Buffer) -> Array:
    """Float buffers get values from 0 to 1. Of two channels, the second is left as padding."""
    height, width, channels, channels_first = _picture_layout(buffer)
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=["PNG", "JPEG"]))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a whole PNG or JPEG picture") from error
    if picture.size != (width, height):
        raise InputError(
            f"{path} is {picture.width}x{picture.height} pixels, but '{buffer.name}' "
            f"expects {width}x{height}; resize it"
        )
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    pixels = np.asarray(picture.convert(_MODES[channels])).reshape(height, width, -1)
    pixels = np.pad(pixels, ((0, 0), (0, 0), (0, channels - pixels.shape[2])))
    values = pixels / 255 if np.dtype(buffer.dtype).kind == "f" else pixels
    return (values.transpose(2, 0, 1) if channels_first else values).reshape(buffer.tensor_shape)


def _picture_layout(buffer: Buffer) -> tuple[int, int, int, bool]:
    shape = list(buffer.shape or ())
    while len(shape) > 3 and shape[0] == 1:
        del shape[0]
    match shape:
        case [height, width] if height > 1:
            return height, width, 1, False
        case [channels, height, width] if channels in _MODES:
            return height, width, channels, True
        case [height, width, channels] if channels in _MODES:
            return height, width, channels, False
    raise InputError(
        f"'{buffer.name}' has the shape {format_shape(buffer.tensor_shape)}, unlike a picture; "
        "supply a .npy or CSV file"
    )
