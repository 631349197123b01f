"""Folds tensors along some axes: to one value each, or to every running total."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.program import MAX_VECTOR
from gpureplay_emulator.stack.language.thread import Thread, number_of
from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.library.access import (
    Element,
    Launcher,
    Strides,
    View,
    collapse,
    load_run,
    offset,
    unravel,
)
from gpureplay_emulator.stack.library.arithmetic import divide
from gpureplay_emulator.stack.library.elementwise import broadcast
from gpureplay_emulator.stack.library.finish import Formula
from gpureplay_emulator.stack.library.formulas import identity
from gpureplay_emulator.stack.library.summation import Sums
from gpureplay_emulator.stack.tensor import Shape, Tensor

_LONG_RUN = 4 * MAX_VECTOR
"""Elements in a round of a long sum. The rounds that it saves pay for the blocks."""


class Fold(Enum):
    SUM = "sum"
    MEAN = "mean"
    PRODUCT = "product"
    MAX = "max"
    MIN = "min"

    def begin(self, thread: Thread, dtype: str, length: int) -> Sums:
        """The accumulator for `length` elements. Only a sum needs blocks."""
        if self in (Fold.SUM, Fold.MEAN):
            return Sums(thread, [number_of(thread, dtype, 0)], length)
        low, high = limits_of(dtype)
        return Sums(
            thread, [number_of(thread, dtype, {Fold.MAX: low, Fold.MIN: high}.get(self, 1))], 0
        )

    def step(self, so_far: Element, x: Element) -> Element:
        match self:
            case Fold.MAX:
                return so_far.maximum(x)
            case Fold.MIN:
                return so_far.minimum(x)
        return so_far * x if self is Fold.PRODUCT else so_far + x


def limits_of(dtype: str) -> tuple[float, float]:
    return (-math.inf, math.inf) if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def fold(
    gpu: Launcher,
    how: Fold,
    axes: Sequence[int],
    *operands: Tensor | View,
    formula: Formula = identity,
    after: Formula = identity,
    dtype: str | None = None,
) -> Tensor:
    """Combine `formula(*elements)` along `axes`, which the result keeps with a size of 1."""
    views = broadcast(operands)
    shape, strides = views[0].shape, [view.strides for view in views]
    outer = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    inner = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
    result = gpu.empty(outer, dtype or views[0].dtype)
    walks = {"kept": collapse(outer, strides), "folded": collapse(inner, strides)}
    pointers = (view.pointer for view in views)
    gpu.launch(
        _fold, result.size, result, *pointers, how=how, formula=formula, after=after, **walks
    )
    return result


def _fold(
    thread: Thread,
    result: Pointer[Any],
    *operands: Pointer[Any],
    how: Fold,
    formula: Formula,
    after: Formula,
    kept: tuple[Shape, tuple[Strides, ...]],
    folded: tuple[Shape, tuple[Strides, ...]],
) -> None:
    at = unravel(thread.x, kept[0])
    starts = [offset(at, steps) for steps in kept[1]]
    (*outer, length), strides = folded
    count = math.prod(folded[0])
    sums = how.begin(thread, result.dtype, count)
    (so_far,) = sums.parts
    run = _LONG_RUN if sums.is_long else MAX_VECTOR
    whole = length - length % run

    def take(where: Sequence[Int | int], count: int) -> None:
        runs = [
            load_run(pointer, start + offset(where, steps), steps[-1], count)
            for pointer, start, steps in zip(operands, starts, strides, strict=True)
        ]
        for elements in zip(*runs, strict=True):
            so_far.value = how.step(so_far.value, formula(*elements))

    for where in sums.loops([range(size) for size in outer], length):
        for (index,) in sums.loops([range(0, whole, run)], run):
            take((*where, index), run)
        take((*where, whole), length - whole)
    (total,) = sums.totals
    if how is Fold.MEAN:
        total = total / count if isinstance(total, Float) else divide(total, count)
    result[thread.x] = after(total)


def accumulate(
    gpu: Launcher, how: Fold, x: Tensor, axis: int, *, exclusive: bool, backwards: bool
) -> Tensor:
    """Each element folded with those before it on the axis, or with `exclusive`, only those."""
    result = gpu.empty(x.shape, x.dtype)
    order = range(x.shape[axis])[:: -1 if backwards else 1]
    grid = math.prod(x.shape[axis + 1 :]), math.prod(x.shape[:axis])
    if result.size:
        gpu.launch(
            _accumulate, grid, result, x, how=how, order=order, inner=grid[0], exclusive=exclusive
        )
    return result


def _accumulate(
    thread: Thread,
    result: Pointer[Any],
    x: Pointer[Any],
    *,
    how: Fold,
    order: range,
    inner: int,
    exclusive: bool,
) -> None:
    (so_far,) = how.begin(thread, x.dtype, 0).parts
    for step in thread.range(order.start, order.stop, order.step):
        index, before = (thread.y * len(order) + step) * inner + thread.x, so_far.value
        so_far.value = how.step(before, x[index])
        result[index] = before if exclusive else so_far.value
