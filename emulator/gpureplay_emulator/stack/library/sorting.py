"""Sorts by a bitonic network, whose steps do not depend on the data."""

import math
from typing import Any

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Bool, Int
from gpureplay_emulator.stack.library.access import Element, Launcher
from gpureplay_emulator.stack.library.indexing import Coordinates, generate
from gpureplay_emulator.stack.tensor import Tensor


def beats(a: Element, b: Element, *, largest: bool) -> Bool:
    """Whether `a` is the more extreme. A NaN is the largest of all."""
    a, b = (a, b) if largest else (b, a)
    result: Bool = (a > b) | ((a != a) & (b == b))
    return result


def sorted_indices(gpu: Launcher, x: Tensor, axis: int, *, largest: bool) -> Tensor:
    """Along an axis, the most extreme first. Equal elements stay in order."""
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    order = generate(gpu, _position, x.shape, dtype="int32", axis=axis)
    stages = (length - 1).bit_length()
    grid = inner, 1 << stages >> 1, math.prod(x.shape[:axis])
    for stage in range(stages):
        for bit in range(stage, -1, -1):
            # Each merge begins by mirroring, so all pairs sort one way, and any length will do.
            flipped = (2 << bit) - 1 if bit == stage else 1 << bit
            gpu.launch(
                _sort_pair,
                grid,
                order,
                x,
                bit,
                flipped,
                length=length,
                inner=inner,
                largest=largest,
            )
    return order


def _position(_: Thread, at: Coordinates, *, axis: int) -> Element:
    return at[axis]


def _sort_pair(
    thread: Thread,
    order: Pointer[Int],
    x: Pointer[Any],
    bit: Int,
    flipped: Int,
    *,
    length: int,
    inner: int,
    largest: bool,
) -> None:
    start = thread.z * (length * inner) + thread.x
    first = thread.y + (thread.y >> bit << bit)
    with thread.when(first ^ flipped < length):
        here, there = (start + position * inner for position in (first, first ^ flipped))
        i, j = order[here], order[there]
        a, b = x[start + i * inner], x[start + j * inner]
        swap = beats(b, a, largest=largest) | (~beats(a, b, largest=largest) & (j < i))
        order[here], order[there] = swap.select(j, i), swap.select(i, j)
