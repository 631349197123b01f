"""Operators that move elements without computing with them."""

import math
from itertools import accumulate, pairwise

import numpy as np

from gpureplay.text import format_shape
from gpureplay_emulator.stack.library.access import View, replaced
from gpureplay_emulator.stack.library.elementwise import copy
from gpureplay_emulator.stack.library.padding import pad
from gpureplay_emulator.stack.library.resampling import resample
from gpureplay_emulator.stack.models.graph import Value
from gpureplay_emulator.stack.models.operators.call import (
    Call,
    axes_of,
    axis_of,
    check_size,
    implements,
    one_of,
)
from gpureplay_emulator.stack.tensor import Shape, Tensor, sizes_of


@implements("Identity")
def _identity(call: Call) -> Tensor:
    return call.tensor(0)


def refuse_random_dropout(call: Call) -> None:
    if any(call.setting(2) or ()) and call.setting(1) != [0]:
        raise ValueError("training mode is not supported")


@implements("Dropout")
def _dropout(call: Call) -> list[Value]:
    refuse_random_dropout(call)
    x = call.tensor(0)
    return [x, np.broadcast_to(np.ones((), bool if call.node.opset >= 10 else x.dtype), x.shape)]


@implements("Reshape")
def _reshape(call: Call) -> Tensor:
    x, sizes = call.tensor(0), call.setting(1) or []
    if not call.attribute("allowzero"):
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    return x.reshape(*sizes)


@implements("Flatten")
def _flatten(call: Call) -> Tensor:
    x, axis = call.tensor(0), call.attribute("axis", 1)
    axis = axis if axis == len(x.shape) else axis_of(axis, len(x.shape))
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@implements("Squeeze")
def _squeeze(call: Call) -> Tensor:
    x, named = call.tensor(0), call.setting(1, "axes")
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = axes_of(named or ones, len(x.shape))
    return x.reshape(*(size for axis, size in enumerate(x.shape) if axis not in axes))


@implements("Unsqueeze")
def _unsqueeze(call: Call) -> Tensor:
    x, named = call.tensor(0), call.setting(1, "axes") or []
    sizes = list(x.shape)
    for axis in sorted(axes_of(named, len(sizes) + len(named))):
        sizes.insert(axis, 1)
    return x.reshape(*sizes)


@implements("Transpose")
def _transpose(call: Call) -> Tensor:
    x = call.tensor(0)
    order = call.attribute("perm", range(len(x.shape))[::-1])
    if sorted(order) != list(range(len(x.shape))):
        raise ValueError(f"{list(order)} is no order of {len(x.shape)} axes")
    return call.packed(View.of(x).transpose(order))


def slice_ranges(call: Call, shape: Shape) -> dict[int, range]:
    """What a Slice keeps of each axis that it names."""
    starts, ends = call.setting(1, "starts") or [], call.setting(2, "ends") or []
    axes = axes_of(call.setting(3, "axes") or range(len(starts)), len(shape))
    steps = call.setting(4) or [1] * len(starts)
    # Unlike Python, ONNX moves a start before the first element onto it when going backwards.
    return {
        axis: range(shape[axis])[max(start, -shape[axis]) : end : step]
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }


@implements("Slice")
def _slice(call: Call) -> Tensor:
    view = View.of(call.tensor(0))
    for axis, kept in slice_ranges(call, view.shape).items():
        view = view.slice(axis, kept)
    return call.packed(view)


@implements("Expand")
def _expand(call: Call) -> Tensor:
    x = call.tensor(0)
    return call.packed(View.of(x).broadcast(np.broadcast_shapes(x.shape, call.setting(1) or ())))


@implements("Tile")
def _tile(call: Call) -> Tensor:
    x = call.tensor(0)
    pairs = list(zip(call.setting(1) or [], x.shape, strict=True))
    spaced = View.of(x.reshape(*(n for size in x.shape for n in (1, size))))
    tiled = call.packed(spaced.broadcast(sizes_of([n for pair in pairs for n in pair])))
    return tiled.reshape(*map(math.prod, pairs))


@implements("DepthToSpace", "SpaceToDepth")
def _shuffle_pixels(call: Call) -> Tensor:
    x, block = call.tensor(0), call.attribute("blocksize")
    images, channels, rows, columns = x.shape
    # From the axes of depth, which are three, and of space, to channel, row, its part, and so on.
    order = one_of(call, "mode", {"DCR": [0, 3, 4, 1, 5, 2], "CRD": [0, 1, 4, 2, 5, 3]}, "DCR")
    if call.node.operator == "DepthToSpace":
        spatial = images, channels // block**2, rows, block, columns, block
        deep = x.reshape(*(spatial[axis] for axis in np.argsort(order)))
        shuffled = call.packed(View.of(deep).transpose(order))
        return shuffled.reshape(*spatial[:2], rows * block, columns * block)
    split = x.reshape(images, channels, rows // block, block, columns // block, block)
    shuffled = call.packed(View.of(split).transpose(np.argsort(order).tolist()))
    return shuffled.reshape(images, channels * block**2, rows // block, columns // block)


@implements("Split")
def _split(call: Call) -> list[Tensor]:
    x, parts = call.tensor(0), len(call.node.outputs)
    axis = axis_of(call.attribute("axis", 0), len(x.shape))
    size = x.shape[axis]
    share = -(-size // parts)
    lengths = call.setting(1, "split") or [*[share] * (parts - 1), size - share * (parts - 1)]
    if (len(lengths), sum(lengths)) != (parts, size) or min(lengths) < 0:
        raise ValueError(f"{lengths} does not split {size} into {parts} parts")
    edges = pairwise(accumulate(lengths, initial=0))
    return [call.packed(View.of(x).slice(axis, range(*edge))) for edge in edges]


@implements("Concat")
def _concatenate(call: Call) -> Tensor:
    parts = call.tensors()
    axis = axis_of(call.attribute("axis"), len(parts[0].shape))
    if len({replaced(part.shape, axis, 0) for part in parts}) > 1:
        shapes = ", ".join(format_shape(part.shape) for part in parts)
        raise ValueError(f"cannot join {shapes} along axis {axis}")
    edges = list(accumulate((part.shape[axis] for part in parts), initial=0))
    result = call.gpu.empty(replaced(parts[0].shape, axis, edges[-1]), parts[0].dtype)
    for part, edge in zip(parts, pairwise(edges), strict=True):
        copy(call.gpu, part, View.of(result).slice(axis, range(*edge)))
    return result


@implements("Pad")
def _pad(call: Call) -> Tensor:
    x, mode = call.tensor(0), call.attribute("mode", "constant")
    axes, pads = axes_of(call.setting(3), len(x.shape)), call.setting(1, "pads") or []
    if len(pads) != 2 * len(axes):
        raise ValueError(f"it needs {2 * len(axes)} pads, not {len(pads)}")
    margins = {axis: (pads[n], pads[len(axes) + n]) for n, axis in enumerate(axes)}
    if mode == "constant":
        fill = call.optional_tensor(2)
        every = [margins.get(axis, (0, 0)) for axis in range(len(x.shape))]
        return pad(call.gpu, x, every, fill if fill and fill.size else call.attribute("value", 0))
    if mode not in ("edge", "reflect", "wrap"):
        raise ValueError(f"there is no mode '{mode}'")
    for axis, (before, after) in margins.items():
        if before or after:
            check_size(x.shape[axis] + max(before, 0) + max(after, 0))
            kept = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
            x = resample(call.gpu, x, axis, np.pad(kept, (max(before, 0), max(after, 0)), mode))
    return x
