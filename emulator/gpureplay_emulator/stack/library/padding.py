"""Surrounds a tensor with a constant."""

import math
from collections.abc import Sequence
from typing import Any

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread, number_of
from gpureplay_emulator.stack.library.access import Launcher, dense_strides, offset, unravel, within
from gpureplay_emulator.stack.tensor import Shape, Tensor


def pad(
    gpu: Launcher, x: Tensor, margins: Sequence[tuple[int, int]], fill: Tensor | float
) -> Tensor:
    """`margins` has the elements to add before and after on each axis. A negative one crops."""
    shape = tuple(size + sum(margin) for size, margin in zip(x.shape, margins, strict=True))
    if min(shape, default=0) < 0:
        raise ValueError("it crops more than there is")
    result = gpu.empty(shape, x.dtype)
    plain = next((axis for axis, margin in enumerate(margins) if any(margin)), len(shape))
    before = tuple(margin[0] for margin in margins[plain:])
    grid = math.prod(shape[plain:]), math.prod(shape[:plain])
    fills, number = ([fill], 0) if isinstance(fill, Tensor) else ([], fill)
    sizes = {"old": x.shape[plain:], "new": shape[plain:], "before": before}
    gpu.launch(_pad, grid, result, x, *fills, number=number, **sizes)
    return result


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
    at = [n - margin for n, margin in zip(unravel(thread.x, new), before, strict=True)]
    value = thread.variable(number_of(thread, x.dtype, number) if fill is None else fill[0])
    with thread.when(within(at, old)):
        value.value = x[thread.y * math.prod(old) + offset(at, dense_strides(old))]
    result[thread.y * math.prod(new) + thread.x] = value.value
