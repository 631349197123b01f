"""Rebuilds one axis of a tensor from a table, which says what each new element is made of."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.library.access import Launcher, replaced
from gpureplay_emulator.stack.library.summation import Sums
from gpureplay_emulator.stack.tensor import Tensor


def resample(
    gpu: Launcher,
    x: Tensor,
    axis: int,
    indices: NDArray[np.int64],
    weights: NDArray[np.floating[Any]] | None = None,
) -> Tensor:
    """Element n is the old one at `indices[n]`, or the sum over row n of the two tables."""
    result = gpu.empty(replaced(x.shape, axis, len(indices)), x.dtype)
    tables = [gpu.tensor(t, writable=False) for t in (indices, weights) if t is not None]
    inner = math.prod(x.shape[axis + 1 :])
    grid = inner, len(indices), math.prod(x.shape[:axis])
    taps = math.prod(indices.shape[1:])
    gpu.launch(
        _resample,
        grid,
        result,
        x,
        *tables,
        old=x.shape[axis],
        new=len(indices),
        inner=inner,
        taps=taps,
    )
    return result


def _resample(
    thread: Thread,
    result: Pointer[Any],
    x: Pointer[Any],
    indices: Pointer[Int],
    weights: Pointer[Float] | None = None,
    *,
    old: int,
    new: int,
    inner: int,
    taps: int,
) -> None:
    start = thread.z * (old * inner) + thread.x
    target = (thread.z * new + thread.y) * inner + thread.x
    if weights is None:
        result[target] = x[start + indices[thread.y] * inner]
        return
    sums = Sums(thread, [0.0], taps)
    (value,) = sums.parts
    for (tap,) in sums.loops([range(taps)]):
        entry = thread.y * taps + tap
        value.value += x[start + indices[entry] * inner] * weights[entry]
    result[target] = sums.totals[0]
