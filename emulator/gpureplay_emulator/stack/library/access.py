"""What the kernels share: strided views of tensors, and ways to read and write them quickly."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from attrs import evolve, frozen
from numpy.typing import ArrayLike

from gpureplay.text import format_shape
from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.program import MAX_VECTOR
from gpureplay_emulator.stack.language.values import Bool, Int
from gpureplay_emulator.stack.tensor import Shape, Tensor

Strides: TypeAlias = tuple[int, ...]
Element: TypeAlias = Any
"""A value in a kernel, of whichever kind its tensor holds."""

ENOUGH_THREADS = 256

_T = TypeVar("_T")


class Launcher(Protocol):
    """The part of a `Context` that the library uses."""

    def empty(self, shape: Shape, dtype: str = "float32") -> Tensor: ...

    def tensor(
        self, array: ArrayLike, *, writable: bool = True, dtype: str | None = None
    ) -> Tensor: ...

    def name(self, tensor: Tensor, name: str) -> Tensor: ...

    @property
    def launch(self) -> Callable[..., None]: ...


@frozen
class View:
    """Elements of a tensor, `strides` apart along each axis, from the one at `address` on."""

    address: int
    shape: Shape
    strides: Strides
    dtype: str

    @classmethod
    def of(cls, tensor: "Tensor | View") -> "View":
        if isinstance(tensor, View):
            return tensor
        return cls(tensor.address, tensor.shape, dense_strides(tensor.shape), tensor.dtype)

    @property
    def pointer(self) -> Tensor:
        return Tensor(self.address, self.shape, self.dtype)

    def transpose(self, order: Sequence[int]) -> "View":
        shape, strides = (tuple(values[n] for n in order) for values in (self.shape, self.strides))
        return evolve(self, shape=shape, strides=strides)

    def slice(self, axis: int, indices: range) -> "View":
        skipped = indices.start * self.strides[axis] if indices else 0
        return View(
            self.address + skipped * np.dtype(self.dtype).itemsize,
            replaced(self.shape, axis, len(indices)),
            replaced(self.strides, axis, self.strides[axis] * indices.step),
            self.dtype,
        )

    def at(self, axis: int, index: int) -> "View":
        """One slice, without that axis."""
        others = [n for n in range(len(self.shape)) if n != axis]
        return self.slice(axis, range(index, index + 1)).transpose(others)

    def broadcast(self, shape: Shape) -> "View":
        added = len(shape) - len(self.shape)
        if added < 0 or any(
            n not in (1, m) for n, m in zip(self.shape, shape[added:], strict=True)
        ):
            raise ValueError(
                f"{format_shape(self.shape)} does not broadcast to {format_shape(shape)}"
            )
        kept = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        return evolve(self, shape=shape, strides=(0,) * added + tuple(kept))


def constant(gpu: Launcher, values: ArrayLike, dtype: str) -> Tensor:
    return gpu.tensor(values, writable=False, dtype=dtype)


def replaced(values: Sequence[_T], axis: int, value: _T) -> tuple[_T, ...]:
    return (*values[:axis], value, *values[axis + 1 :])


def dense_strides(shape: Shape) -> Strides:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def collapse(shape: Shape, strides: Sequence[Strides]) -> tuple[Shape, tuple[Strides, ...]]:
    """The same walk over several views in as few axes as possible, but at least one."""
    axes: list[tuple[int, Strides]] = []
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if axes and axes[-1][1] == tuple(size * step for step in steps):
            axes[-1] = axes[-1][0] * size, steps
        elif size != 1:
            axes.append((size, steps))
    sizes, all_steps = zip(*axes or [(1, (0,) * len(strides))], strict=True)
    return sizes, tuple(zip(*all_steps, strict=True))


def unravel(index: Int, shape: Shape) -> list[Int]:
    """The coordinates of the element at a row-major index."""
    coordinates = []
    for size in reversed(shape):
        coordinates.append(index % size)
        index //= size
    return coordinates[::-1]


def offset(coordinates: Iterable[Int | int], strides: Iterable[int]) -> Int | int:
    return sum(n * stride for n, stride in zip(coordinates, strides, strict=True))


def within(coordinates: Iterable[Int], shape: Shape) -> Bool | bool:
    inside: Bool | bool = True
    for n, size in zip(coordinates, shape, strict=True):
        inside &= (n >= 0) & (n < size)
    return inside


@frozen
class Tiling:
    """Cuts an axis into tiles of equal length, so that no kernel needs a bounds check.

    Where they do not divide it, the last tile overlaps the one before, and writes the same values.
    """

    size: int
    longest: int = MAX_VECTOR

    @property
    def length(self) -> int:
        return max(1, min(self.size, self.longest))

    @property
    def count(self) -> int:
        return -(-self.size // self.length)

    def start(self, tile: Int) -> Int:
        return (tile * self.length).minimum(self.size - self.length)


def tile_plane(rows: int, columns: int, planes: int) -> tuple[Tiling, Tiling]:
    """Tiles of 4x4, or smaller ones where those would leave most of the GPU idle."""
    tiles = Tiling(rows), Tiling(columns)
    for smaller in ((Tiling(rows), Tiling(columns, 1)), (Tiling(rows, 1), Tiling(columns, 1))):
        if tiles[0].count * tiles[1].count * planes < ENOUGH_THREADS:
            tiles = smaller
    return tiles


class Gather:
    """Elements at fixed offsets from an index. Each is loaded on first use, with its neighbours."""

    def __init__(self, pointer: Pointer[Any], index: Int | int, offsets: Iterable[int]) -> None:
        self._pointer = pointer
        self._index = index
        self._wanted = set(offsets)
        self._loaded: dict[int, Element] = {}

    def __getitem__(self, at: int) -> Element:
        if at not in self._loaded:
            count = 1 + max(n for n in range(MAX_VECTOR) if at + n in self._wanted)
            first = at + count - MAX_VECTOR  # A short last run overlaps, to be a whole vector.
            first = first if count > 1 and first in self._wanted else at
            run = self._pointer.load(self._index + first, at + count - first)
            self._loaded = dict(enumerate(run, first)) | self._loaded
        return self._loaded[at]


def load_run(pointer: Pointer[Any], index: Int | int, stride: int, count: int) -> list[Element]:
    offsets = [n * stride for n in range(count)]
    gather = Gather(pointer, index, offsets)
    return [gather[at] for at in offsets]


def store_run(pointer: Pointer[Any], index: Int | int, stride: int, values: list[Element]) -> None:
    if stride == 1:
        pointer.store(index, values)
        return
    for n, value in enumerate(values):
        pointer[index + n * stride] = value
