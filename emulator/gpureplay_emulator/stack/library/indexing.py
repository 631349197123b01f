"""Kernels for operators that work out where each element comes from, or goes to.

Such an operator is a *rule*: a function of the thread, of coordinates, and of some `Array`s.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from attrs import frozen

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread, number_of
from gpureplay_emulator.stack.language.values import Bool, Int
from gpureplay_emulator.stack.library.access import (
    Element,
    Launcher,
    Strides,
    View,
    dense_strides,
    offset,
    unravel,
    within,
)
from gpureplay_emulator.stack.library.arithmetic import convert
from gpureplay_emulator.stack.library.finish import Formula
from gpureplay_emulator.stack.tensor import Shape, Tensor

Coordinates: TypeAlias = Sequence[Any]
"""Each is an `Int`, or a Python integer."""
_Layouts: TypeAlias = tuple[tuple[Shape, Strides], ...]


@frozen
class Array:
    """A tensor inside a kernel, indexed by coordinates."""

    thread: Thread
    pointer: Pointer[Any]
    shape: Shape
    strides: Strides

    def __getitem__(self, at: Coordinates) -> Element:
        return self.pointer[offset(at, self.strides)]

    def get(self, at: Coordinates, fill: float | None = None) -> Element:
        """Reads nothing outside the tensor. By default, what lies there is NaN, or else 0."""
        if fill is None:
            fill = math.nan if "float" in self.pointer.dtype else 0
        filler, inside = number_of(self.thread, self.pointer.dtype, fill), self.holds(at)
        if 0 in self.shape:
            return filler
        return inside.select(self.pointer[inside.select(offset(at, self.strides), 0)], filler)

    def holds(self, at: Coordinates) -> Bool:
        inside: Bool = number_of(self.thread, "bool", True) & within(at, self.shape)
        return inside


def index_on(size: int, index: Element) -> Int:
    """An index that may count from the end, as one from the start. One out of range gives -1."""
    inside, low = (index >= -size) & (index < size), convert(index, "int32")
    from_start: Int = inside.select((low < 0).select(low + size, low), -1)
    return from_start


def generate(
    gpu: Launcher,
    rule: Callable[..., Element],
    shape: Sequence[int],
    *operands: Tensor | View,
    dtype: str | None = None,
    **settings: Hashable,
) -> Tensor:
    """A tensor of `rule(thread, coordinates, *arrays, **settings)`, like the first operand."""
    result = gpu.empty(tuple(shape), dtype or operands[0].dtype)
    _launch(
        gpu, _generate, result.shape, result, operands, rule=rule, settings=tuple(settings.items())
    )
    return result


def scatter(
    gpu: Launcher,
    rule: Callable[..., tuple[Coordinates, Element]],
    lanes: Sequence[int],
    steps: int,
    target: Tensor,
    *operands: Tensor | View,
    combine: Formula,
    **settings: Hashable,
) -> None:
    """Change `target` where `rule(thread, lane, step, *arrays, **settings)` says, by its value.

    Each lane takes its steps in order, so only two lanes must not meet. A place outside is skipped.
    """
    constants = {"steps": steps, "combine": combine, "settings": tuple(settings.items())}
    _launch(gpu, _scatter, tuple(lanes), target, [target, *operands], rule=rule, **constants)


def _launch(
    gpu: Launcher,
    kernel: Callable[..., None],
    shape: Shape,
    result: Tensor,
    operands: Sequence[Tensor | View],
    **constants: Hashable,
) -> None:
    views = [View.of(operand) for operand in operands]
    layouts = tuple((view.shape, view.strides) for view in views)
    pointers = (view.pointer for view in views)
    gpu.launch(
        kernel, math.prod(shape), result, *pointers, shape=shape, layouts=layouts, **constants
    )


def _arrays(thread: Thread, pointers: Sequence[Pointer[Any]], layouts: _Layouts) -> list[Array]:
    return [Array(thread, p, *layout) for p, layout in zip(pointers, layouts, strict=True)]


def _generate(
    thread: Thread,
    result: Pointer[Any],
    *operands: Pointer[Any],
    rule: Callable[..., Element],
    shape: Shape,
    layouts: _Layouts,
    settings: tuple[tuple[str, Hashable], ...],
) -> None:
    arrays = _arrays(thread, operands, layouts)
    result[thread.x] = rule(thread, unravel(thread.x, shape), *arrays, **dict(settings))


def _scatter(
    thread: Thread,
    result: Pointer[Any],
    *operands: Pointer[Any],
    rule: Callable[..., tuple[Coordinates, Element]],
    shape: Shape,
    layouts: _Layouts,
    steps: int,
    combine: Formula,
    settings: tuple[tuple[str, Hashable], ...],
) -> None:
    target, *_ = arrays = _arrays(thread, operands, layouts)
    lane = unravel(thread.x, shape)
    for step in thread.range(steps):
        at, value = rule(thread, lane, step, *arrays, **dict(settings))
        with thread.when(target.holds(at)):
            result[offset(at, dense_strides(target.shape))] = combine(target[at], value)
