"""LiteRT's operators that only move elements, as ONNX's."""

import math
from collections.abc import Callable

import numpy as np

from gpureplay_emulator.stack.models.litert.builder import CHANNELS_FIRST, Step
from gpureplay_emulator.stack.models.litert.operators import translates
from gpureplay_emulator.stack.models.operators.call import axis_of

MOVES = {
    "RESHAPE": 0,
    "SQUEEZE": 0,
    "EXPAND_DIMS": 0,
    "TRANSPOSE": 0,
    "SLICE": 0,
    "STRIDED_SLICE": 0,
    "GATHER": 0,
    "EMBEDDING_LOOKUP": 1,
    "UNPACK": 0,
    "DEPTH_TO_SPACE": 0,
    "SPACE_TO_DEPTH": 0,
}
"""Those that can move quantised numbers as they are, with the position of their data."""


def _sizes(step: Step) -> list[int]:
    stated = step.option("NewShape")
    has_vector = step.has(1) and len(step.builder.tensors[step.index(1)].shape) == 1
    return (
        step.numbers(1) if has_vector else stated.tolist() if isinstance(stated, np.ndarray) else []
    )


def _raw(step: Step, position: int) -> str:
    return step.builder.raw(step.index(position))


def _gather(step: Step) -> str:
    if step.option("BatchDims"):
        raise ValueError("batch dimensions are not supported")
    return step.node("Gather", step.input(0), _raw(step, 1), axis=step.option("Axis"))


def _slice(step: Step) -> str:
    x, starts = step.input(0), step.numbers(1)
    axes = zip(starts, step.numbers(2), step.shape(x), strict=True)
    return step.node(
        "Slice", x, starts, [size if count == -1 else start + count for start, count, size in axes]
    )


def _squeeze(step: Step) -> str:
    axes = step.option("SqueezeDims")
    return step.node(
        "Squeeze", step.input(0), axes.tolist() if isinstance(axes, np.ndarray) else []
    )


def _reverse(step: Step) -> str:
    count = len(axes := step.numbers(1))
    return step.node("Slice", step.input(0), [-1] * count, [-(1 << 62)] * count, axes, [-1] * count)


def _pack(step: Step) -> str:
    layers = [step.node("Unsqueeze", x, [step.option("Axis")]) for x in step.inputs()]
    return step.node("Concat", *layers, axis=step.option("Axis"))


def _one_hot(step: Step) -> str:
    values = step.node(
        "Concat", *(step.node("Reshape", step.input(n), [1]) for n in (3, 2)), axis=0
    )
    # A negative index marks nothing here, where ONNX would count from the end.
    indices, (depth,) = step.builder.cast(_raw(step, 0), "int64"), step.numbers(1)
    indices = step.node("Where", step.node("Less", indices, 0), depth, indices)
    return step.node("OneHot", indices, depth, values, axis=step.option("Axis", -1))


def _select(step: Step) -> str:
    """A condition with one axis chooses whole rows."""
    condition, a, b = step.inputs()
    spare = len(step.shape(a)) - len(step.shape(condition))
    return step.node(
        "Where", step.node("Reshape", condition, [*step.shape(condition), *[1] * spare]), a, b
    )


def _strided_slice(step: Step) -> str:
    x, keys = step.input(0), list[slice | int | None]()
    bounds = list(zip(*map(step.numbers, (1, 2, 3)), strict=True))
    shape = step.shape(x)
    for n, (start, stop, stride) in enumerate(bounds[:32]):
        begin, end, ellipsis, new, shrink = (
            step.option(f"{mask}Mask") >> n & 1
            for mask in ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
        )
        if ellipsis:
            keys += [slice(None)] * (
                len(shape) - len(bounds) + 1 + step.option("NewAxisMask").bit_count()
            )
        elif new or shrink:
            keys.append(None if new else start)
        else:
            keys.append(
                slice(
                    None if begin else start,
                    None if end else stop + start * step.option("Offset"),
                    stride,
                )
            )
    final = np.broadcast_to(0, shape)[tuple(keys)].shape
    spans = (
        range(size)[key if isinstance(key, slice) else slice(key, key + 1 or None)]
        for size, key in zip(shape, (k for k in keys if k is not None), strict=False)
    )
    starts, stops, strides = zip(
        *((s.start, s.stop if s.stop >= 0 else -(1 << 62), s.step) for s in spans), strict=True
    )
    return step.node(
        "Reshape",
        step.node("Slice", x, starts, stops, range(len(starts)), strides),
        final,
        allowzero=1,
    )


def _blocks(step: Step) -> tuple[str, list[int], list[int]]:
    x, blocks = step.input(0), step.numbers(1)
    return x, blocks, step.numbers(2)


def _to_batch(step: Step) -> str:
    x, blocks, pads = _blocks(step)
    space = range(1, len(blocks) + 1)
    padded = step.node("Pad", x, pads[::2] + pads[1::2], "", space)
    batch, *sizes = step.shape(padded)
    outer, rest = (
        [size // block for size, block in zip(sizes, blocks, strict=False)],
        sizes[len(blocks) :],
    )
    split = step.node(
        "Reshape", padded, [batch, *np.ravel([outer, blocks], "F").tolist(), math.prod(rest)]
    )
    order = [*(2 * n for n in space), 0, *(2 * n - 1 for n in space), 2 * len(blocks) + 1]
    return step.node("Reshape", step.node("Transpose", split, perm=order), [-1, *outer, *rest])


def _from_batch(step: Step) -> str:
    x, blocks, crops = _blocks(step)
    (_, *sizes), count = step.shape(x), len(blocks)
    split = step.node("Reshape", x, [*blocks, -1, *sizes[:count], math.prod(sizes[count:])])
    order = [count, *(axis for n in range(count) for axis in (count + 1 + n, n)), 2 * count + 1]
    whole = [size * block for size, block in zip(sizes, blocks, strict=False)]
    joined = step.node(
        "Reshape", step.node("Transpose", split, perm=order), [-1, *whole, *sizes[count:]]
    )
    ends = [size - crop for size, crop in zip(whole, crops[1::2], strict=True)]
    return step.node("Slice", joined, crops[::2], ends, range(1, count + 1))


_IN_THEIR_OWN_ORDER: dict[str, Callable[[Step], str]] = {
    "RESHAPE": lambda step: step.node("Reshape", step.input(0), _sizes(step), allowzero=1),
    "EXPAND_DIMS": lambda step: step.node("Unsqueeze", step.input(0), step.numbers(1)),
    "TRANSPOSE": lambda step: step.node("Transpose", step.input(0), perm=step.numbers(1)),
    "TILE": lambda step: step.node("Tile", step.input(0), step.numbers(1)),
    "BROADCAST_TO": lambda step: step.node("Expand", step.input(0), step.numbers(1)),
    "FILL": lambda step: step.node("Expand", step.input(1), step.numbers(0)),
    "RANGE": lambda step: step.node("Range", *step.inputs()),
    "SHAPE": lambda step: step.node("Shape", _raw(step, 0)),
    "GATHER_ND": lambda step: step.node("GatherND", step.input(0), _raw(step, 1)),
    "EMBEDDING_LOOKUP": lambda step: step.node("Gather", step.input(1), _raw(step, 0)),
    "GATHER": _gather,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "SQUEEZE": _squeeze,
    "REVERSE_V2": _reverse,
    "PACK": _pack,
    "ONE_HOT": _one_hot,
    "SELECT": _select,
    "SPACE_TO_BATCH_ND": _to_batch,
    "BATCH_TO_SPACE_ND": _from_batch,
}


@translates(*_IN_THEIR_OWN_ORDER)
def _move(step: Step) -> None:
    step.give(_IN_THEIR_OWN_ORDER[step.operator.kind](step))


@translates("CONCATENATION")
def _concatenate(step: Step) -> None:
    order, axis = step.order(), step.option("Axis")
    place = order.index(axis_of(axis, len(order))) if order else axis
    step.give(step.activated(step.node("Concat", *step.inputs(order), axis=place)), order)


@translates("SPLIT", "SPLIT_V", "UNPACK")
def _split(step: Step) -> None:
    kind, count = step.operator.kind, len(step.operator.outputs)
    x = step.input(1 if kind == "SPLIT" else 0)
    axis = step.option("Axis") if kind == "UNPACK" else step.numbers(0 if kind == "SPLIT" else 2)[0]
    size = step.shape(x)[axis]
    lengths = step.numbers(1) if kind == "SPLIT_V" else [size // count] * count
    lengths = [size - sum(lengths) - 1 if length == -1 else length for length in lengths]
    for position, part in enumerate(step.builder.nodes("Split", count, x, lengths, axis=axis)):
        step.give(step.node("Squeeze", part, [axis]) if kind == "UNPACK" else part, (), position)


@translates("PAD", "PADV2", "MIRROR_PAD")
def _pad(step: Step) -> None:
    order, pads = step.builder.order_of(step.index(0)), step.numbers(1)
    x, axes = step.input(0, order), order or range(len(pads) // 2)
    margins = [(pads[2 * axis], pads[2 * axis + 1]) for axis in axes]
    if step.operator.kind != "MIRROR_PAD":
        fill = step.input(2) if step.has(2) else ""
        return step.give(step.node("Pad", x, np.ravel(margins, "F").tolist(), fill), order)
    for axis, margin in enumerate(margins):
        if not 0 <= min(margin) <= max(margin) <= (size := step.shape(x)[axis]):
            raise ValueError(f"it cannot mirror {margin} of {size}")
        if any(margin):
            places = np.pad(
                np.arange(size), margin, "symmetric" if step.option("Mode") else "reflect"
            )
            x = step.node("Gather", x, places.astype(np.int32), axis=axis)
    return step.give(x, order)


@translates("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _shuffle_pixels(step: Step) -> None:
    operator = step.operator.kind.title().replace("_", "")
    x = step.input(0, CHANNELS_FIRST)
    step.give(step.node(operator, x, blocksize=step.option("BlockSize")), CHANNELS_FIRST)
