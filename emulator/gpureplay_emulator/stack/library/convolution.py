"""Convolution over any number of axes, with channels first.

A thread keeps 4 output channels of 4 neighbouring positions in registers. The input is padded
beforehand, so the inner loop is loads and multiply-adds without a bounds check, unless so few
filters read it that checking is less work.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, product
from typing import Any

import numpy as np
from attrs import frozen

from gpureplay.replayer.arrays import Array
from gpureplay.text import format_shape
from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.program import MAX_VECTOR
from gpureplay_emulator.stack.language.thread import Thread, number_of
from gpureplay_emulator.stack.language.values import Int
from gpureplay_emulator.stack.library.access import (
    Element,
    Gather,
    Launcher,
    Strides,
    Tiling,
    View,
    collapse,
    constant,
    dense_strides,
    load_run,
    offset,
    tile_plane,
    unravel,
)
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Finish, Formula
from gpureplay_emulator.stack.library.padding import load_padded, pad
from gpureplay_emulator.stack.library.summation import DOT_PRODUCT, Sums, ZeroPoints, less
from gpureplay_emulator.stack.library.window import Slide
from gpureplay_emulator.stack.tensor import Shape, Tensor

_UNROLLED_TAPS = 12


@frozen
class _Convolution:
    slides: tuple[Slide, ...]
    groups: int
    channels: int
    """Of the input, in each group."""
    filters: Tiling
    """The output channels of each group."""
    columns: Tiling
    """The positions along the last axis."""
    interleaved: bool
    """Whether the weights of a tile's filters lie side by side, for one load to fetch."""
    present: tuple[bool, ...]
    """Whether it has a bias, and each of the zero points."""
    finish: Formula
    finish_strides: tuple[Strides, ...]
    """Of each operand: by image, by channel, and by position."""

    @property
    def positions(self) -> Shape:
        return tuple(slide.positions for slide in self.slides)


def convolve(
    gpu: Launcher,
    x: Tensor,
    weights: Tensor | Array,
    bias: Tensor | None,
    slides: Sequence[Slide],
    *,
    groups: int = 1,
    finish: Finish = AS_IT_IS,
    zeros: ZeroPoints = (None, None),
) -> Tensor:
    """The convolution of `x`. Weights that come as an array are rearranged for the kernel.

    The input's zero point is one number, and the weights have one for each filter.
    """
    filters, channels, *taps = weights.shape
    if (
        (groups * channels, taps) != (x.shape[1], [slide.taps for slide in slides])
        or filters % groups
        or any(each.shape != (filters,) for each in (bias, zeros[1]) if each)
    ):
        raise ValueError(
            f"weights of {format_shape(weights.shape)} in {groups} group(s) do not fit its bias, "
            f"its window or an input of {format_shape(x.shape)}"
        )
    result = gpu.empty(
        (x.shape[0], filters, *(slide.positions for slide in slides)), finish.dtype or x.dtype
    )
    moves = tuple(slides)
    if filters // groups > MAX_VECTOR or not x.size:
        margins = [(0, 0), (0, 0), *((slide.before, slide.after) for slide in slides)]
        x = pad(gpu, x, margins, zeros[0] or 0)
        moves = tuple(Slide(s.padded, s.taps, s.stride, s.dilation) for s in slides)
    if all(move == Slide(move.size) for move in moves):  # Rows then make no difference.
        moves = (Slide(math.prod(x.shape[2:])),)

    *outer, width = (move.positions for move in moves)
    tiling, columns = tile_plane(filters // groups, width, math.prod(outer) * groups * x.shape[0])
    interleaved = not isinstance(weights, Tensor)
    optional, views = (bias, *zeros), [each.broadcast(result.shape) for each in finish.operands]
    steps = tuple(map(_by_position, views))
    present = tuple(map(bool, optional))
    shape = _Convolution(
        moves, groups, channels, tiling, columns, interleaved, present, finish.chain, steps
    )
    if not isinstance(weights, Tensor):
        weights = constant(gpu, _interleave(weights, groups, tiling), weights.dtype.name)
    grid = math.prod(outer) * columns.count, groups * tiling.count, x.shape[0]
    operands = *filter(None, optional), *(view.pointer for view in views)
    gpu.launch(_convolve, grid, result, x, weights, *operands, shape=shape)
    return result


def _by_position(view: View) -> Strides:
    _, ((step,),) = collapse(view.shape[2:], [view.strides[2:]])
    return *view.strides[:2], step


def _interleave(weights: Array, groups: int, tiling: Tiling) -> Array:
    starts = np.minimum(np.arange(tiling.count) * tiling.length, tiling.size - tiling.length)
    by_group = weights.reshape(groups, tiling.size, -1)
    return by_group[:, starts[:, None] + np.arange(tiling.length)].swapaxes(-1, -2)


def _unrolled(taps: Sequence[int]) -> list[int]:
    """How many taps along each axis one pass of the inner loop takes. They follow each other."""
    runs, room = list[int](), _UNROLLED_TAPS
    for count in reversed(taps):
        runs.insert(0, run := max(n for n in range(1, room + 1) if count % n == 0))
        room = room // run if run == count else 1
    return runs


class _Window:
    """The part of the input that a thread's tile of positions reads."""

    def __init__(
        self, x: Pointer[Any], shape: _Convolution, group: Int, position: list[Int], fill: Element
    ) -> None:
        self._x, self._shape, self._fill = x, shape, fill
        self._sizes = shape.channels, *(slide.size for slide in shape.slides)
        self._start = group * math.prod(self._sizes)
        pairs = zip(position, shape.slides, strict=True)
        self._corner: list[Int | int] = [0, *(n * slide.stride for n, slide in pairs)]
        self._strides = dense_strides(self._sizes)
        self._first = self._start + offset(self._corner, self._strides)

    def taps(self, loops: Sequence[Int], runs: Sequence[int]) -> Iterator[list[Element]]:
        """For each tap of one pass, the pixel of each position."""
        slides, last = (Slide(self._sizes[0]), *self._shape.slides), self._shape.slides[-1]
        moved = [n * (run * s.dilation) for n, run, s in zip(loops, runs, slides, strict=True)]
        *rows, columns = (
            [k * s.dilation - s.before for k in range(run)]
            for run, s in zip(runs, slides, strict=True)
        )
        steps = [n * last.stride for n in range(self._shape.columns.length)]
        wanted = [column + step for column in columns for step in steps]
        for row in product(*rows):
            pixels: Gather | dict[int, Element]
            if any(slide.padded != slide.size for slide in slides):
                at = [n + m + k for n, m, k in zip(moved, self._corner, (*row, 0), strict=True)]
                pixels = load_padded(self._x, self._start, self._sizes, at, wanted, self._fill)
                skipped = 0
            else:
                skipped = sum(n * stride for n, stride in zip(row, self._strides, strict=False))
                index = self._first + offset(moved, self._strides)
                pixels = Gather(self._x, index, (skipped + n for n in wanted))
            for column in columns:
                yield [pixels[skipped + column + step] for step in steps]


def _convolve(
    thread: Thread,
    result: Pointer[Any],
    x: Pointer[Any],
    weights: Pointer[Any],
    *operands: Pointer[Any],
    shape: _Convolution,
) -> None:
    slides, filters, columns = shape.slides, shape.filters, shape.columns
    *outer, tile = unravel(thread.x, (*shape.positions[:-1], columns.count))
    position = [*outer, columns.start(tile)]
    group, filter_tile = unravel(thread.y, (shape.groups, filters.count))
    first_filter = group * filters.size + filters.start(filter_tile)

    taps = [shape.channels, *(slide.taps for slide in slides)]
    runs = _unrolled(taps)
    run = math.prod(runs)
    per_tap, per_filter = (filters.length, 1) if shape.interleaved else (1, math.prod(taps))
    in_weights = [[k * per_tap + i * per_filter for i in range(filters.length)] for k in range(run)]
    first_weight = thread.y * filters.length if shape.interleaved else first_filter
    next_weight = thread.variable(first_weight * math.prod(taps))

    others = list(operands)
    bias, x_zeros, weight_zeros = (others.pop(0) if given else None for given in shape.present)
    starts = [number_of(thread, x.dtype, 0)] * filters.length
    if bias is not None:
        starts = bias.load(first_filter, filters.length)
    x_zero, zeros = None if x_zeros is None else x_zeros[0], [None] * filters.length
    if weight_zeros is not None:
        zeros = weight_zeros.load(first_filter, filters.length)
    width = columns.length
    sums = Sums(thread, [s for s in starts for _ in range(width)], math.prod(taps), DOT_PRODUCT)
    fill = number_of(thread, x.dtype, 0) if x_zero is None else x_zero
    window = _Window(x, shape, thread.z * shape.groups + group, position, fill)
    for tap in sums.loops([range(n // m) for n, m in zip(taps, runs, strict=True)], run):
        factors = Gather(weights, next_weight.value, chain(*in_weights))
        for pixels, weight_offsets in zip(window.taps(tap, runs), in_weights, strict=True):
            pairs = product(zip(weight_offsets, zeros, strict=True), pixels)
            for part, ((weight, zero), pixel) in zip(sums.parts, pairs, strict=True):
                part.value += less(factors[weight], zero) * less(pixel, x_zero)
        next_weight.value += run * per_tap

    out_plane, *out_strides = dense_strides((filters.size, *shape.positions))
    index = (thread.z * (shape.groups * filters.size) + first_filter) * out_plane
    index += (in_plane := offset(position, out_strides))
    totals = sums.totals
    for i in range(filters.length):
        at = thread.z, first_filter + i, in_plane
        rows = [totals[i * width :][:width]]
        for pointer, by in zip(others, shape.finish_strides, strict=True):
            rows.append(load_run(pointer, offset(at, by), by[-1], width))
        values = [shape.finish(*elements) for elements in zip(*rows, strict=True)]
        result.store(index + i * out_plane, values)
