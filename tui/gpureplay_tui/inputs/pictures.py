"""Reads a picture, in any format that Pillow knows, into the shape that a buffer expects."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from gpureplay import Buffer, InputError
from gpureplay.recording.symbols import Symbols
from gpureplay.replayer.arrays import Array
from gpureplay.text import format_shape
from gpureplay_tui.inputs.photos import fit_photo
from gpureplay_tui.inputs.pixels import Pixels, decode

_CHANNELS = range(1, 5)
_NEVER_RAW_SUFFIXES = (".png", ".jpg", ".jpeg")
_NEVER_RAW_STARTS = (b"\x89PNG\r\n", b"\xff\xd8\xff\xe0")
_DARK = 0.25


def pictures_in(folder: Path) -> list[Path]:
    suffixes = {
        suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN
    }
    try:
        files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    if not (pictures := [p for p in files if p.suffix.lower() in suffixes and p.is_file()]):
        raise InputError(f"the folder {folder} holds no pictures")
    return pictures


def read_picture(
    path: Path, data: bytes, buffer: Buffer, symbols: Symbols, note: Callable[[str], None]
) -> Array | None:
    """A picture's values for a buffer, or None if the data is no picture and may be raw bytes.

    Float buffers get values from 0 to 1. Of two channels, the second is left as padding.
    """
    with warnings.catch_warnings(action="ignore"):  # About its size or its metadata.
        if not _is_picture(path, data, buffer):
            return None
    if symbols.picture and symbols.picture.input == buffer.name and _takes_photos(buffer):
        *_, height, width, channels = buffer.tensor_shape
        with _decoding(path):
            photo = fit_photo(
                data, (height, width, channels), symbols.picture, lambda: _as_bytes(path, data)
            )
        return photo.reshape(buffer.tensor_shape)

    height, width, channels, channels_first = _picture_layout(buffer)
    with _decoding(path):
        size = Image.open(io.BytesIO(data)).size
        if sorted(size) == sorted((width, height)):  # It may have to be turned upright.
            pixels = decode(data, grey=channels < 3)
            size = pixels.colour.shape[1], pixels.colour.shape[0]
    is_model = any(launch.line for job in symbols.jobs[:1] for launch in job)
    if size != (width, height):
        raise InputError(
            f"{path} is {size[0]}x{size[1]} pixels, but '{buffer.name}' expects {width}x{height}; "
            + ("resize it, or record the model with --picture" if is_model else "resize it")
        )
    if is_model and channels == 3 and "float" in buffer.dtype:
        note(
            f"{path.name} goes in as values from 0 to 1; if the model expects them normalised, "
            "as most do, record it with --picture"
        )
    values = _scale(path, _channels(path, pixels, channels), pixels.white, np.dtype(buffer.dtype))
    return (values.transpose(2, 0, 1) if channels_first else values).reshape(buffer.tensor_shape)


def _takes_photos(buffer: Buffer) -> bool:
    shape = buffer.tensor_shape
    return (
        buffer.dtype == "uint8"
        and len(shape) > 2
        and shape[:-3] in ((), (1,))
        and shape[-1] in (1, 3)
    )


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} has far too many pixels; resize it") from error
    except Exception as error:  # Pillow's decoders have no one class of error.
        raise InputError(f"{path} is not a whole picture that Pillow can read") from error


def _as_bytes(path: Path, data: bytes) -> Array:
    pixels = decode(data, grey=False)
    return np.rint(np.clip(_flatten(path, pixels) * (255 / pixels.white), 0, 255)).astype(np.uint8)


def _is_picture(path: Path, data: bytes, buffer: Buffer) -> bool:
    """Whether data is a picture, whole or damaged. Raw bytes may begin like one by chance."""
    suffix, fills = path.suffix.lower(), len(data) == buffer.tensor_size
    if suffix in _NEVER_RAW_SUFFIXES or data.startswith(_NEVER_RAW_STARTS):
        return True
    if suffix in Image.registered_extensions() and not fills:
        return True
    try:
        picture = Image.open(io.BytesIO(data))
        has_magic_number = Image.OPEN.get(picture.format or "", (None, True))[1]
        if fills or not has_magic_number:
            picture.load()
    except Exception:
        return False
    return True


def _channels(path: Path, pixels: Pixels, channels: int) -> Array:
    height, width, _ = pixels.colour.shape
    colour = pixels.colour if channels == 4 else _flatten(path, pixels)
    planes = [np.broadcast_to(colour, (height, width, 1 if channels < 3 else 3))]
    if channels in (2, 4):
        planes.append(pixels.alpha * pixels.white if channels == 4 else np.zeros_like(pixels.alpha))
    return np.concatenate(planes, axis=2)


def _flatten(path: Path, pixels: Pixels) -> Array:
    """Lay the picture on black. Dark ink of one colour would vanish, so it becomes white."""
    colour, alpha = pixels.colour, pixels.alpha
    if alpha.min() == 1:
        return colour
    ink = colour[alpha[..., 0] > alpha.max() / 2]
    if not len(ink):
        raise InputError(f"{path} is wholly transparent")
    brightness = ink.max(axis=1).mean() / pixels.white
    if (ink == ink[0]).all() and brightness < 2 * _DARK and alpha.min() < alpha.max():
        return alpha * pixels.white
    if brightness < _DARK:
        raise InputError(
            f"{path} is dark on a transparent background, and would not show against 0; "
            "give it the background that the model expects"
        )
    return np.asarray(colour * alpha)


def _scale(path: Path, values: Array, white: int, dtype: np.dtype) -> Array:
    """Scale samples to 0..1 for floats, and to 8 bits for integers that cannot hold 16."""
    if white == 1:
        return values
    if values.min() < 0 or values.max().round() > white:
        raise InputError(f"{path} has pixels outside 0 to {white}; supply a .npy file instead")
    if dtype.kind == "f":
        return values / white
    return np.rint(values if white <= np.iinfo(dtype).max else values * (255 / white))


def _picture_layout(buffer: Buffer) -> tuple[int, int, int, bool]:
    shape = list(buffer.shape or ())
    while len(shape) > 3 and shape[0] == 1:
        del shape[0]
    match shape:
        case [height, width] if height > 1:
            return height, width, 1, False
        case [channels, height, width] if channels in _CHANNELS:
            return height, width, channels, True
        case [height, width, channels] if channels in _CHANNELS:
            return height, width, channels, False
    raise InputError(
        f"'{buffer.name}' has the shape {format_shape(buffer.tensor_shape)}, unlike a picture; "
        "supply a .npy or CSV file"
    )
