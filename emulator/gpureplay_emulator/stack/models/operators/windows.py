"""Operators that slide a window: convolutions, pools, and their opposites."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from gpureplay.replayer.arrays import Array as Constant
from gpureplay.text import format_shape
from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Int
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import (
    Element,
    View,
    dense_strides,
    offset,
    unravel,
    within,
)
from gpureplay_emulator.stack.library.convolution import convolve
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Finish
from gpureplay_emulator.stack.library.indexing import Array, Coordinates, generate
from gpureplay_emulator.stack.library.matmul import matmul
from gpureplay_emulator.stack.library.pooling import pool
from gpureplay_emulator.stack.library.reduction import Fold, fold, limits_of
from gpureplay_emulator.stack.library.summation import ZeroPoints
from gpureplay_emulator.stack.library.window import Slide
from gpureplay_emulator.stack.models.operators.call import Call, implements, supported_type
from gpureplay_emulator.stack.tensor import Shape, Tensor


def _geometry(call: Call, rank: int, taps: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """For each axis: the taps, the stride, the dilation, and the padding before and after."""
    strides, dilations = (call.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads = call.attribute("pads") or [0] * 2 * rank
    if rank < 1 or {len(taps), len(strides), len(dilations), len(pads) / 2} != {rank}:
        raise ValueError(f"its window does not fit an input of {rank + 2} axes")
    return zip(taps, strides, dilations, pads[:rank], pads[rank:], strict=True)


def _padding_mode(call: Call) -> str:
    mode: str = call.attribute("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"there is no auto_pad '{mode}'")
    return mode


def slides_over(call: Call, sizes: Sequence[int], taps: Sequence[int]) -> tuple[Slide, ...]:
    mode, slides = _padding_mode(call), []
    axes = zip(sizes, _geometry(call, len(sizes), taps), strict=True)
    for size, (count, stride, dilation, before, after) in axes:
        if mode != "NOTSET":
            span = (count - 1) * dilation + 1
            total = (
                0
                if mode == "VALID"
                else max(0, (size - 1) // max(stride, 1) * stride + span - size)
            )
            before = (total + 1) // 2 if mode == "SAME_LOWER" else total // 2
            after = total - before
        round_up = mode == "NOTSET" and bool(call.attribute("ceil_mode"))
        slides.append(Slide(size, count, stride, dilation, before, after, round_up))
    return tuple(slides)


def convolution(
    call: Call,
    weights_at: int,
    bias: Tensor | None,
    finish: Finish,
    zeros: ZeroPoints = (None, None),
) -> Tensor:
    x, given = call.tensor(0), call.value(weights_at)
    weights: Tensor | Constant = given if isinstance(given, np.ndarray) else call.tensor(weights_at)
    supported_type(np.dtype(weights.dtype))
    slides = slides_over(call, x.shape[2:], call.attribute("kernel_shape", weights.shape[2:]))
    groups = call.attribute("group", 1)
    return convolve(call.gpu, x, weights, bias, slides, groups=groups, finish=finish, zeros=zeros)


@implements("Conv")
def _convolve(call: Call) -> Tensor:
    return convolution(call, 1, call.optional_tensor(2), call.finished())


def _overlap(
    thread: Thread,
    at: Coordinates,
    columns: Array,
    *bias: Array,
    slides: tuple[Slide, ...],
    counts: Shape,
) -> Element:
    """The sum of the columns' entries whose windows cover a place."""
    image, channel, *place = at
    total, taps = thread.variable(bias[0][channel,] if bias else 0.0), tuple(s.taps for s in slides)
    for tap in thread.range(math.prod(taps)):
        axes = zip(place, unravel(tap, taps), slides, strict=True)
        moved = [n + s.before - k * s.dilation for n, k, s in axes]
        window = [n // slide.stride for n, slide in zip(moved, slides, strict=True)]
        covers = within(window, counts)
        for n, slide in zip(moved, slides, strict=True):
            covers &= n % slide.stride <= 0
        with thread.when(covers):
            total.value += columns[image, channel, tap, offset(window, dense_strides(counts))]
    return total.value


def _overlay(
    call: Call, columns: Tensor, slides: tuple[Slide, ...], counts: Shape, *bias: Tensor
) -> Tensor:
    """`columns` has the axes image, channel, tap and window. The result has the input's type."""
    shape, dtype = (*columns.shape[:2], *(slide.size for slide in slides)), call.tensor(0).dtype
    return generate(
        call.gpu, _overlap, shape, columns, *bias, dtype=dtype, slides=slides, counts=counts
    )


@implements("Col2Im")
def _columns_to_image(call: Call) -> Tensor:
    x, taps = call.tensor(0), call.setting(2) or []
    slides = slides_over(call, call.setting(1) or [], taps)
    counts = tuple(slide.positions for slide in slides)
    columns = x.reshape(
        x.shape[0], x.shape[1] // math.prod(taps), math.prod(taps), math.prod(counts)
    )
    return _overlay(call, columns, slides, counts)


@implements("ConvTranspose")
def _transposed_convolution(call: Call) -> Tensor:
    x, weights, *bias = call.tensors()
    (images, channels, *counts), groups = x.shape, call.attribute("group", 1)
    filters, taps, mode = weights.shape[1] * groups, weights.shape[2:], _padding_mode(call)
    if weights.shape[0] != channels or any(each.shape != (filters,) for each in bias):
        raise ValueError(f"weights of {format_shape(weights.shape)} do not fit its input or bias")
    extras = call.attribute("output_padding") or [0] * len(counts)
    wanted, slides = (call.attribute("output_shape") or [])[-len(counts) :], []
    for axis, (count, stride, dilation, before, after) in enumerate(
        _geometry(call, len(counts), taps)
    ):
        full = (counts[axis] - 1) * stride + (count - 1) * dilation + 1 + extras[axis]
        size = full - before - after
        if wanted or mode.startswith("SAME"):
            size = wanted[axis] if wanted else counts[axis] * stride
            before = (max(full - size, 0) + (mode != "SAME_UPPER")) // 2
        slides.append(Slide(size, count, stride, dilation, before, full))
    shares = weights.reshape(groups, channels // groups, math.prod(weights.shape[1:]))
    planes = x.reshape(images, groups, channels // groups, math.prod(counts))
    columns = matmul(
        call.gpu, View.of(shares).transpose([0, 2, 1]), planes, evolve(AS_IT_IS, dtype="float32")
    )
    columns = columns.reshape(images, filters, math.prod(taps), math.prod(counts))
    return _overlay(call, columns, tuple(slides), tuple(counts), *bias)


def _where_largest(
    thread: Thread, at: Coordinates, x: Array, *, slides: tuple[Slide, ...], strides: Shape
) -> Int:
    taps = tuple(slide.taps for slide in slides)
    best, where = thread.variable(limits_of(x.pointer.dtype)[0]), thread.variable(-1)
    for tap in thread.range(math.prod(taps)):
        axes = zip(at[2:], unravel(tap, taps), slides, strict=True)
        place = *at[:2], *(n * s.stride - s.before + k * s.dilation for n, k, s in axes)
        element = x.get(place)
        with thread.when(x.holds(place) & ((element > best.value) | (where.value < 0))):
            best.value, where.value = element, offset(place, strides)
    return where.value


@implements("MaxPool")
def _max_pool(call: Call) -> list[Tensor]:
    x = call.tensor(0)
    slides = slides_over(call, x.shape[2:], call.attribute("kernel_shape"))
    result, strides = pool(call.gpu, Fold.MAX, x, slides), dense_strides(x.shape)
    if not call.wants(1):
        return [result]
    if call.attribute("storage_order"):
        strides = *strides[:2], *dense_strides(x.shape[:1:-1])[::-1]
    return [
        result,
        generate(
            call.gpu, _where_largest, result.shape, x, dtype="int64", slides=slides, strides=strides
        ),
    ]


@implements("AveragePool")
def _average_pool(call: Call) -> Tensor:
    x = call.tensor(0)
    slides = slides_over(call, x.shape[2:], call.attribute("kernel_shape"))
    return pool(
        call.gpu, Fold.MEAN, x, slides, count_padding=bool(call.attribute("count_include_pad"))
    )


@implements("GlobalMaxPool", "GlobalAveragePool")
def _global_pool(call: Call) -> Tensor:
    x = call.tensor(0)
    return fold(
        call.gpu, Fold.MAX if "Max" in call.node.operator else Fold.MEAN, range(2, len(x.shape)), x
    )


@implements("LpPool", "GlobalLpPool")
def _norm_pool(call: Call) -> Tensor:
    x, order = call.tensor(0), call.attribute("p", 2)
    slides = slides_over(call, x.shape[2:], call.attribute("kernel_shape", x.shape[2:]))
    powers = AS_IT_IS.then(formulas.size_to_the, settings=(order,)).chain
    totals = pool(call.gpu, Fold.SUM, x, slides, formula=powers, dtype="float32")
    return call.apply(formulas.size_to_the, totals, settings=(1 / order,), dtype=x.dtype)


@implements("MaxUnpool")
def _unpool(call: Call) -> Tensor:
    x, indices = call.tensor(0), call.tensor(1)
    axes = zip(
        x.shape[2:], _geometry(call, len(x.shape) - 2, call.attribute("kernel_shape")), strict=True
    )
    sizes = ((n - 1) * stride + taps - a - b for n, (taps, stride, _, a, b) in axes)
    shape = call.setting(2) or [*x.shape[:2], *sizes]
    zeros = call.run("Expand", np.zeros(1, x.dtype), [math.prod(shape)])
    result = call.run("ScatterElements", zeros, indices.reshape(x.size), x.reshape(x.size))
    return result.reshape(*shape)
