"""Operators that read a picture between its pixels, at places that are data."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from operator import and_

from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import Element, unravel
from gpureplay_emulator.stack.library.finish import AS_IT_IS
from gpureplay_emulator.stack.library.indexing import Array, Coordinates, generate, index_on
from gpureplay_emulator.stack.library.matmul import matmul
from gpureplay_emulator.stack.library.window import Slide
from gpureplay_emulator.stack.models.operators.call import Call, implements, one_of
from gpureplay_emulator.stack.models.operators.windows import slides_over
from gpureplay_emulator.stack.tensor import Tensor

_Taps = list[tuple[Int, Element]]
"""The pixels of one axis that make up a sample, with their weights."""

_CUBIC = -0.75
_FAR = 2.0**24
_MOST_SAMPLES = 256
"""On each axis of a region's bin, so that no box can keep the GPU busy for ever."""


def _pixel(position: Float) -> Int:
    return formulas.clamp(position, -_FAR, _FAR).to_int()


def _nearest(position: Float) -> _Taps:
    return [(_pixel(position.round()), 1.0)]


def _linear(position: Float) -> _Taps:
    first, part = _pixel(position.floor()), position - position.floor()
    return [(first, 1 - part), (first + 1, part)]


def _cubic(position: Float) -> _Taps:
    (first, rest), (_, part) = _linear(position)
    near = [((_CUBIC + 2) * d - (_CUBIC + 3)) * d * d + 1 for d in (part, rest)]
    weights = _CUBIC * part * rest * rest, *near, _CUBIC * rest * part * part
    return [(first + n, weight) for n, weight in enumerate(weights, -1)]


def _terms(x: Array, plane: Coordinates, axes: Sequence[_Taps]) -> list[Float]:
    """Each pixel times its weight. Outside the picture there are zeros."""
    corners = (zip(*taps, strict=True) for taps in product(*axes))
    return [formulas.product(x.get([*plane, *at], 0), *weights) for at, weights in corners]


def _reflected(index: Int, size: int, corners: bool) -> Int:
    period = max(2 * size - 2, 1) if corners else 2 * size
    return (index % period).minimum(period - (not corners) - index % period)


def _at_grid(
    _: Thread,
    at: Coordinates,
    x: Array,
    grid: Array,
    *,
    taps: Callable[[Float], _Taps],
    padding: str,
    corners: bool,
) -> Float:
    axes = []
    for n, size in enumerate(x.shape[2:], 1):
        unit = grid[at[0], *at[2:], grid.shape[-1] - n] + 1
        found = taps(unit * ((size - 1) / 2) if corners else unit * (size / 2) - 0.5)
        if padding == "border":
            found = [(index.maximum(0).minimum(size - 1), weight) for index, weight in found]
        elif padding == "reflection":
            found = [(_reflected(index, size, corners), weight) for index, weight in found]
        axes.append(found)
    return formulas.total(*_terms(x, at[:2], axes))


@implements("GridSample")
def _grid_sample(call: Call) -> Tensor:
    x, grid = call.tensors()
    if (grid.shape[0], grid.shape[-1], len(grid.shape)) != (
        x.shape[0],
        len(x.shape) - 2,
        len(x.shape),
    ):
        raise ValueError("its grid does not fit its input")
    if len(x.shape) > 5:
        raise ValueError("it works on up to three axes of space")
    modes = {"nearest": _nearest, "linear": _linear, "cubic": _cubic}
    return generate(
        call.gpu,
        _at_grid,
        (*x.shape[:2], *grid.shape[1:-1]),
        x,
        grid,
        taps=one_of(call, "mode", modes | {"bilinear": _linear, "bicubic": _cubic}, "linear"),
        padding=one_of(
            call, "padding_mode", {way: way for way in ("zeros", "border", "reflection")}, "zeros"
        ),
        corners=bool(call.attribute("align_corners")),
    )


def _displaced(
    _: Thread, at: Coordinates, x: Array, offsets: Array, *mask: Array, slides: tuple[Slide, ...]
) -> Float:
    image, channel, tap, *place = at
    group = channel // (x.shape[1] // offsets.shape[1])
    moves = zip(place, unravel(tap, tuple(slide.taps for slide in slides)), slides, strict=True)
    axes = [
        _linear(
            (n * s.stride - s.before + k * s.dilation).to_float()
            + offsets[image, group, tap, axis, *place]
        )
        for axis, (n, k, s) in enumerate(moves)
    ]
    value = formulas.total(*_terms(x, (image, channel), axes))
    return value * mask[0][image, group, tap, *place] if mask else value


@implements("DeformConv")
def _deformable_convolution(call: Call) -> Tensor:
    x, weights, bias = call.tensor(0), call.tensor(1), call.optional_tensor(3)
    (images, channels), filters, groups = x.shape[:2], weights.shape[0], call.attribute("group", 1)
    slides, taps = slides_over(call, x.shape[2:], weights.shape[2:]), math.prod(weights.shape[2:])
    positions, shares = [slide.positions for slide in slides], call.attribute("offset_group", 1)
    if channels % shares or len(slides) > 3:
        raise ValueError("its offsets do not fit its input")
    offsets = call.tensor(2).reshape(images, shares, taps, len(slides), *positions)
    mask = [
        each.reshape(images, shares, taps, *positions) for each in [call.optional_tensor(4)] if each
    ]
    columns = generate(
        call.gpu, _displaced, (images, channels, taps, *positions), x, offsets, *mask, slides=slides
    )
    rows = weights.reshape(groups, filters // groups, channels // groups * taps)
    finish = AS_IT_IS.then(formulas.total, bias.reshape(*rows.shape[:2], 1)) if bias else AS_IT_IS
    stacked = columns.reshape(images, groups, rows.shape[2], math.prod(positions))
    return matmul(call.gpu, rows, stacked, finish).reshape(images, filters, *positions)


def _in_bin(
    thread: Thread,
    at: Coordinates,
    x: Array,
    boxes: Array,
    images: Array,
    *,
    bins: tuple[int, int],
    scale: float,
    shift: float,
    samples: int,
    largest: bool,
) -> Float:
    box, channel, *place = at
    firsts, steps, counts = [], [], []
    for n, count, column in zip(place, bins, (1, 0), strict=True):
        start, end = (boxes[box, column + side] * scale - shift for side in (0, 2))
        size = (end - start if shift else (end - start).maximum(1)) / count
        counts.append(
            n * 0 + samples
            if samples
            else _pixel(-(-size).floor()).maximum(1).minimum(_MOST_SAMPLES)
        )
        steps.append(size / counts[-1].to_float())
        firsts.append(start + n.to_float() * size + 0.5 * steps[-1])
    plane, result = (
        (index_on(x.shape[0], images[box,]), channel),
        thread.variable(-math.inf if largest else 0.0),
    )
    for row in thread.range(counts[0]):
        for across in thread.range(counts[1]):
            point = [
                a + n.to_float() * b for a, b, n in zip(firsts, steps, (row, across), strict=True)
            ]
            axes = list(zip(point, x.shape[2:], strict=True))
            near = reduce(and_, ((p >= -1) & (p <= size) for p, size in axes))
            terms = _terms(x, plane, [_linear(formulas.clamp(p, 0, size - 1)) for p, size in axes])
            value = near.select((formulas.largest if largest else formulas.total)(*terms), 0.0)
            result.value = result.value.maximum(value) if largest else result.value + value
    return result.value if largest else result.value / (counts[0] * counts[1]).to_float()


@implements("RoiAlign")
def _align_regions(call: Call) -> Tensor:
    x, boxes, images = call.tensors()
    bins = call.attribute("output_height", 1), call.attribute("output_width", 1)
    shifts, usual = {"half_pixel": 0.5, "output_half_pixel": 0.0}, "half_pixel"
    if (
        len(x.shape) != 4
        or min(bins) < 1
        or not 0 <= call.attribute("sampling_ratio", 0) <= _MOST_SAMPLES
    ):
        raise ValueError("its input or its bins are unlike a picture's")
    return generate(
        call.gpu,
        _in_bin,
        (images.size, x.shape[1], *bins),
        x,
        boxes.reshape(images.size, 4),
        images.reshape(images.size),
        bins=bins,
        scale=call.attribute("spatial_scale", 1.0),
        shift=one_of(
            call,
            "coordinate_transformation_mode",
            shifts,
            usual if call.node.opset >= 16 else f"output_{usual}",
        ),
        samples=call.attribute("sampling_ratio", 0),
        largest=one_of(call, "mode", {"avg": False, "max": True}, "avg"),
    )
