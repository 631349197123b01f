"""Arrays in GPU memory."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from attrs import evolve, frozen

from gpureplay.errors import InputError
from gpureplay.text import format_shape

Shape: TypeAlias = tuple[int, ...]


@frozen
class Tensor:
    """Elements in row-major order. A `Context` makes, reads and writes them."""

    address: int
    shape: Shape
    dtype: str = "float32"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    @property
    def strides(self) -> Shape:
        """In bytes."""
        width = np.dtype(self.dtype).itemsize
        return tuple(width * math.prod(self.shape[n + 1 :]) for n in range(len(self.shape)))

    def reshape(self, *shape: int) -> "Tensor":
        """The same memory under another shape."""
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise InputError(f"cannot reshape {format_shape(self.shape)} to {format_shape(shape)}")
        return evolve(self, shape=shape)


def sizes_of(shape: int | Sequence[int]) -> Shape:
    sizes = tuple(int(size) for size in np.atleast_1d(shape))
    if min(sizes, default=0) < 0:
        raise InputError(f"{sizes} has a negative size")
    return sizes
