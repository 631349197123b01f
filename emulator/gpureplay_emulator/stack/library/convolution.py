"""Convolution over any number of axes, with channels first.

A thread keeps 4 output channels of 4 neighbouring positions in registers. The input is padded
beforehand, so the inner loop is loads and multiply-adds without a bounds check.
"""

import math
from collections.abc import Sequence
from itertools import chain, product
from typing import Any

import numpy as np
from attrs import frozen

from gpureplay.replayer.arrays import Array
from gpureplay.text import format_shape
from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread, number_of
from gpureplay_emulator.stack.library.access import (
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
from gpureplay_emulator.stack.library.padding import pad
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
    if any(slide.padded != slide.size for slide in slides):
        x = pad(
            gpu,
            x,
            [(0, 0), (0, 0), *((slide.before, slide.after) for slide in slides)],
            zeros[0] or 0,
        )
    moves = tuple(Slide(s.padded, s.taps, s.stride, s.dilation) for s in slides)
    if all(move.taps == move.stride == 1 for move in moves):  # Rows then make no difference.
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


def _convolve(
    thread: Thread,
    result: Pointer[Any],
    x: Pointer[Any],
    weights: Pointer[Any],
    *operands: Pointer[Any],
    shape: _Convolution,
) -> None:
    slides, filters, columns, row = shape.slides, shape.filters, shape.columns, shape.slides[-1]
    *outer, tile = unravel(thread.x, (*shape.positions[:-1], columns.count))
    position = [*outer, columns.start(tile)]
    group, filter_tile = unravel(thread.y, (shape.groups, filters.count))
    first_filter = group * filters.size + filters.start(filter_tile)

    # A filter's taps form a grid with the channel first. Its last axis is partly unrolled.
    plane, *strides = dense_strides((shape.channels, *(slide.size for slide in slides)))
    taps = [shape.channels, *(slide.taps for slide in slides)]
    steps = [plane, *(n * slide.dilation for n, slide in zip(strides, slides, strict=True))]
    if taps[1:] == [1]:
        taps, steps = taps[:1], steps[:1]
    run = max(n for n in range(1, _UNROLLED_TAPS + 1) if taps[-1] % n == 0)
    loops, loop_steps = (*taps[:-1], taps[-1] // run), (*steps[:-1], steps[-1] * run)
    in_x = [[k * steps[-1] + j * row.stride for j in range(columns.length)] for k in range(run)]

    per_tap, per_filter = (filters.length, 1) if shape.interleaved else (1, math.prod(taps))
    in_weights = [[k * per_tap + i * per_filter for i in range(filters.length)] for k in range(run)]
    first_weight = thread.y * filters.length if shape.interleaved else first_filter
    next_weight = thread.variable(first_weight * math.prod(taps))
    corner = (thread.z * shape.groups + group) * (shape.channels * plane)
    corner += offset(position, (n * slide.stride for n, slide in zip(strides, slides, strict=True)))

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
    for tap in sums.loops([range(n) for n in loops], run):
        pixels = Gather(x, corner + offset(tap, loop_steps), chain(*in_x))
        factors = Gather(weights, next_weight.value, chain(*in_weights))
        for pixel_offsets, weight_offsets in zip(in_x, in_weights, strict=True):
            pairs = product(zip(weight_offsets, zeros, strict=True), pixel_offsets)
            for part, ((weight, zero), pixel) in zip(sums.parts, pairs, strict=True):
                part.value += less(factors[weight], zero) * less(pixels[pixel], x_zero)
        next_weight.value += run * per_tap

    out_plane, *out_strides = dense_strides((filters.size, *shape.positions))
    index = (thread.z * (shape.groups * filters.size) + first_filter) * out_plane
    index += (in_plane := offset(position, out_strides))
    totals = sums.totals
    for i in range(filters.length):
        at = thread.z, first_filter + i, in_plane
        runs = [totals[i * width :][:width]]
        for pointer, by in zip(others, shape.finish_strides, strict=True):
            runs.append(load_run(pointer, offset(at, by), by[-1], width))
        values = [shape.finish(*elements) for elements in zip(*runs, strict=True)]
        result.store(index + i * out_plane, values)
