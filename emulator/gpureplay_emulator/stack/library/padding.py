"""Surrounds a tensor with a constant."""

import math
from collections.abc import Sequence

from gpureplay_emulator.stack.language.thread import Pointer, Thread
from gpureplay_emulator.stack.language.values import Float
from gpureplay_emulator.stack.library.access import Launcher, dense_strides, offset, unravel, within
from gpureplay_emulator.stack.tensor import Shape, Tensor


def pad(
    gpu: Launcher, x: Tensor, margins: Sequence[tuple[int, int]], fill: Tensor | float
) -> Tensor:
    """`margins` has the elements to add before and after on each axis. A negative one crops."""
    shape = tuple(size + sum(margin) for size, margin in zip(x.shape, margins, strict=True))
    if min(shape, default=0) < 0:
        raise ValueError("it crops more than there is")
    result = gpu.empty(shape)
    plain = next((axis for axis, margin in enumerate(margins) if any(margin)), len(shape))
    before = tuple(margin[0] for margin in margins[plain:])
    grid = math.prod(shape[plain:]), math.prod(shape[:plain])
    gpu.launch(_pad, grid, result, x, fill, old=x.shape[plain:], new=shape[plain:], before=before)
    return result


def _pad(
    thread: Thread,
    result: Pointer[Float],
    x: Pointer[Float],
    fill: Pointer[Float] | Float,
    *,
    old: Shape,
    new: Shape,
    before: tuple[int, ...],
) -> None:
    at = [n - margin for n, margin in zip(unravel(thread.x, new), before, strict=True)]
    value = thread.variable(fill[0] if isinstance(fill, Pointer) else fill)
    with thread.when(within(at, old)):
        value.value = x[thread.y * math.prod(old) + offset(at, dense_strides(old))]
    result[thread.y * math.prod(new) + thread.x] = value.value
