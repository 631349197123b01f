"""Folds a window that slides over every axis of a tensor."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Int
from gpureplay_emulator.stack.library.access import (
    Launcher,
    dense_strides,
    offset,
    unravel,
    within,
)
from gpureplay_emulator.stack.library.finish import Formula
from gpureplay_emulator.stack.library.formulas import identity
from gpureplay_emulator.stack.library.reduction import Fold
from gpureplay_emulator.stack.library.window import Slide
from gpureplay_emulator.stack.tensor import Tensor

_UNROLLED_TAPS = 9


def pool(
    gpu: Launcher,
    how: Fold,
    x: Tensor,
    slides: Sequence[Slide],
    *,
    formula: Formula = identity,
    count_padding: bool = False,
    dtype: str | None = None,
) -> Tensor:
    """Fold a window that slides over the last axes. With `count_padding`, a mean counts it as 0."""
    leading = x.shape[: len(x.shape) - len(slides)]
    result = gpu.empty((*leading, *(slide.positions for slide in slides)), dtype or x.dtype)
    grid = math.prod(result.shape[len(leading) :]), math.prod(leading)
    gpu.launch(
        _pool,
        grid,
        result,
        x,
        how=how,
        slides=tuple(slides),
        formula=formula,
        count_padding=count_padding,
    )
    return result


def _pool(
    thread: Thread,
    result: Pointer[Any],
    x: Pointer[Any],
    *,
    how: Fold,
    slides: tuple[Slide, ...],
    formula: Formula,
    count_padding: bool,
) -> None:
    sizes, taps = tuple(s.size for s in slides), tuple(s.taps for s in slides)
    positions = tuple(slide.positions for slide in slides)
    corner = [
        n * s.stride - s.before for n, s in zip(unravel(thread.x, positions), slides, strict=True)
    ]
    strides = dense_strides(sizes)
    start = thread.y * math.prod(sizes) + offset(corner, strides)
    sums = how.begin(thread, result.dtype, math.prod(taps))
    (so_far,) = sums.parts

    axes = [range(n) for n in taps]
    window: Iterable[Sequence[Int | int]] = (
        product(*axes) if math.prod(taps) <= _UNROLLED_TAPS else sums.loops(axes)
    )
    for tap in window:
        distances = [n * slide.dilation for n, slide in zip(tap, slides, strict=True)]
        at = [first + distance for first, distance in zip(corner, distances, strict=True)]
        with thread.when(within(at, sizes)):
            element = formula(x[start + offset(distances, strides)])
            so_far.value = how.step(so_far.value, element)

    (value,) = sums.totals
    if how is Fold.MEAN:
        counts = [_taps_inside(n, s, count_padding) for n, s in zip(corner, slides, strict=True)]
        value /= math.prod(counts[1:], start=counts[0]).to_float()
    result[thread.y * math.prod(positions) + thread.x] = value


def _taps_inside(first: Int, slide: Slide, count_padding: bool) -> Int:
    low, high = (-slide.before, slide.size + slide.after) if count_padding else (0, slide.size)

    def taps_below(limit: int) -> Int:
        return (
            ((limit + slide.dilation - 1 - first) // slide.dilation).maximum(0).minimum(slide.taps)
        )

    return taps_below(high) - taps_below(low)
