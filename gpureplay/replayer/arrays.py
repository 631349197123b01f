"""Checks the caller's arrays against a recording's buffers, and converts them."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpureplay.errors import InputError
from gpureplay.recording.model import Buffer, Recording, Role
from gpureplay.text import format_shape

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = Mapping[str, ArrayLike | bytes]
Bound: TypeAlias = dict[str, memoryview]
"""Bytes by buffer name."""


def bind(recording: Recording, inputs: Inputs) -> Bound:
    """The bytes for each supplied buffer, by its own name. Arrays of the right type are shared."""
    bound: Bound = {}
    for name, value in inputs.items():
        buffer = recording.buffer(name)
        if buffer.role is Role.OUTPUT:
            raise InputError(f"'{name}' is an output of the recording, so it takes no data")
        if buffer.name in bound:
            raise InputError(f"'{buffer.name}' and '{buffer.alias}' name the same buffer; give one")
        shaped = buffer.shape is not None and name != buffer.alias
        if isinstance(value, bytes | bytearray | memoryview):
            data = memoryview(bytes(value))
            if shaped and len(data) != buffer.tensor_size:
                raise InputError(
                    f"'{name}' takes {buffer.tensor_size:,} bytes ({buffer.type_text}), "
                    f"not {len(data):,}"
                )
        else:
            array = convert(name, value, buffer.dtype)
            if shaped:
                _check_shape(buffer, array.shape)
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        if len(data) > buffer.size:
            width = np.dtype(buffer.dtype).itemsize
            raise InputError(
                f"'{name}' holds at most {buffer.size // width:,} {buffer.dtype} values "
                f"({buffer.size:,} bytes), not {len(data) // width:,} ({len(data):,} bytes)"
            )
        bound[buffer.name] = data
    return bound


def to_array(buffer: Buffer, data: bytes) -> Array:
    """A buffer's bytes as the tensor that they hold."""
    dtype = np.dtype(buffer.dtype).newbyteorder("<")
    return np.frombuffer(data[: buffer.tensor_size], dtype).reshape(buffer.tensor_shape).copy()


def convert(name: str, value: ArrayLike, dtype: str) -> Array:
    """Floats may be rounded. Raises `InputError` if any other number would change."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"'{name}' is not a rectangular array") from error
    if array.dtype.kind not in "biuf":
        found = "text" if array.dtype.kind in "SU" else array.dtype
        raise InputError(f"'{name}' takes {dtype} values, not {found}")
    with np.errstate(all="ignore"):
        converted = array.astype(np.dtype(dtype).newbyteorder("<"), copy=False)
    if converted is not array:
        rounds = converted.dtype.kind == "f"
        lost = np.isinf(converted) & np.isfinite(array) if rounds else converted != array
        if lost.any():
            raise InputError(f"'{name}' takes {dtype} values, and {array[lost][0]} is not one")
    return converted


def _check_shape(buffer: Buffer, shape: tuple[int, ...]) -> None:
    given, wanted = ([n for n in dims if n != 1] for dims in (shape, buffer.tensor_shape))
    if given not in (wanted, [np.prod(wanted, dtype=int)]):
        raise InputError(
            f"'{buffer.name}' has the shape {format_shape(buffer.tensor_shape)}, "
            f"not {format_shape(shape)}"
        )
