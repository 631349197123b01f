"""Surrounds a tensor with a constant, or reads it as if it were."""

import math
from collections.abc import Sequence
from typing import Any

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread, is_certain, number_of
from gpureplay_emulator.stack.language.values import Int
from gpureplay_emulator.stack.library.access import (
    Element,
    Gather,
    Launcher,
    Tiling,
    View,
    constant,
    dense_strides,
    offset,
    unravel,
    within,
)
from gpureplay_emulator.stack.library.elementwise import copy
from gpureplay_emulator.stack.tensor import Shape, Tensor


def pad(
    gpu: Launcher, x: Tensor, margins: Sequence[tuple[int, int]], fill: Tensor | float
) -> Tensor:
    """`margins` has the elements to add before and after on each axis. A negative one crops."""
    shape = tuple(size + sum(margin) for size, margin in zip(x.shape, margins, strict=True))
    if min(shape, default=0) < 0:
        raise ValueError("it crops more than there is")
    plain = next((axis for axis, margin in enumerate(margins) if any(margin)), None)
    if plain is None:
        return x
    result = gpu.empty(shape, x.dtype)
    if not x.size:
        one = fill if isinstance(fill, Tensor) else constant(gpu, fill, x.dtype)
        copy(gpu, one.reshape(), View.of(result))
        return result
    before = tuple(margin[0] for margin in margins[plain:])
    grid = math.prod(shape[plain:-1]) * Tiling(shape[-1]).count, math.prod(shape[:plain])
    fills, number = ([fill], 0) if isinstance(fill, Tensor) else ([], fill)
    sizes = {"old": x.shape[plain:], "new": shape[plain:], "before": before}
    gpu.launch(_pad, grid, result, x, *fills, number=number, **sizes)
    return result


def load_padded(
    x: Pointer[Any],
    start: Int,
    shape: Shape,
    at: Sequence[Int],
    distances: Sequence[int],
    fill: Element,
) -> dict[int, Element]:
    """The elements at some distances along the last axis from `at`, or `fill` outside `shape`.

    It does not branch. A place outside is moved to the nearest inside, and its element is dropped.
    """
    (*outer, column), (*sizes, width) = at, shape
    nearest = (_clamped(n, size) for n, size in zip(outer, sizes, strict=True))
    row, has_row = start + offset(nearest, dense_strides(shape)[:-1]), within(outer, shape[:-1])
    has_column = {n: within([column + n], (width,)) for n in distances}
    middle = Gather(x, row + column, (n for n in distances if is_certain(has_column[n])))
    found = {}
    for n, is_inside in sorted(has_column.items()):
        element = middle[n] if is_certain(is_inside) else x[row + _clamped(column + n, width)]
        found[n] = (has_row & is_inside).select(element, fill)  # type: ignore[union-attr]
    return found


def _clamped(n: Int, size: int) -> Int:
    return n.maximum(0).minimum(size - 1)


def _pad(
    thread: Thread,
    result: Pointer[Any],
    x: Pointer[Any],
    fill: Pointer[Any] | None = None,
    *,
    number: float,
    old: Shape,
    new: Shape,
    before: tuple[int, ...],
) -> None:
    tiling = Tiling(new[-1])
    *outer, tile = unravel(thread.x, (*new[:-1], tiling.count))
    column, distances = tiling.start(tile), range(-before[-1], tiling.length - before[-1])
    at = [*(n - margin for n, margin in zip(outer, before, strict=False)), column]
    value = number_of(thread, x.dtype, number) if fill is None else fill[0]
    found = load_padded(x, thread.y * math.prod(old), old, at, distances, value)
    index = thread.y * math.prod(new) + offset((*outer, column), dense_strides(new))
    result.store(index, list(found.values()))
