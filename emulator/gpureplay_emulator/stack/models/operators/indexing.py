"""Operators whose data says where elements come from, or go to."""

import operator

import numpy as np

from gpureplay.text import format_shape
from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import Element, View, replaced, unravel
from gpureplay_emulator.stack.library.arithmetic import convert, divide
from gpureplay_emulator.stack.library.finish import Formula
from gpureplay_emulator.stack.library.indexing import (
    Array,
    Coordinates,
    generate,
    index_on,
    scatter,
)
from gpureplay_emulator.stack.models.operators.call import Call, axis_of, implements, one_of
from gpureplay_emulator.stack.models.operators.elementwise import converted
from gpureplay_emulator.stack.tensor import Tensor

_COMBINATIONS: dict[str, Formula] = {
    "none": lambda _, new: new,
    "add": operator.add,
    "mul": operator.mul,
    "max": formulas.largest,
    "min": formulas.smallest,
}


def _axis(call: Call, default: int = 0) -> int:
    return axis_of(call.attribute("axis", default), len(call.tensor(0).shape))


def _indices(call: Call, *sizes: int) -> Tensor:
    """The second input. A constant one is checked now, since the GPU can refuse nothing."""
    given = call.value(1)
    if isinstance(given, np.ndarray):
        limits = np.broadcast_to(sizes if len(sizes) > 1 else sizes[0], given.shape)
        if (outside := (given >= limits) | (given < -limits)).any():
            raise ValueError(f"there is no index {given[outside][0]} among {limits[outside][0]}")
    return call.tensor(1)


def _looked_up(_: Thread, at: Coordinates, x: Array, indices: Array, *, axis: int) -> Element:
    end = axis + len(indices.shape)
    return x.get([*at[:axis], index_on(x.shape[axis], indices[at[axis:end]]), *at[end:]])


@implements("Gather")
def _gather(call: Call) -> Tensor:
    x, axis, given = call.tensor(0), _axis(call), call.value(1)
    if (
        isinstance(given, np.ndarray)
        and not given.shape
        and -x.shape[axis] <= given < x.shape[axis]
    ):
        return call.packed(View.of(x).at(axis, int(given) % x.shape[axis]))
    indices = _indices(call, x.shape[axis])
    shape = *x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]
    return generate(call.gpu, _looked_up, shape, x, indices, axis=axis)


def _moved_along(_: Thread, at: Coordinates, x: Array, indices: Array, *, axis: int) -> Element:
    return x.get(replaced(at, axis, index_on(x.shape[axis], indices[at])))


@implements("GatherElements")
def _gather_elements(call: Call) -> Tensor:
    x, axis = call.tensor(0), _axis(call)
    indices = _indices_within(call, x, axis)
    return generate(call.gpu, _moved_along, indices.shape, x, indices, axis=axis)


def _indices_within(call: Call, x: Tensor, axis: int) -> Tensor:
    indices = _indices(call, x.shape[axis])
    if any(n > m for n, m in zip(replaced(indices.shape, axis, 0), x.shape, strict=True)):
        raise ValueError(f"indices of {format_shape(indices.shape)} exceed {format_shape(x.shape)}")
    return indices


def _named_place(x: Array, indices: Array, at: Coordinates, first: int) -> Coordinates:
    """The coordinates from axis `first` on that a row of the indices gives."""
    return [index_on(x.shape[first + n], indices[*at, n]) for n in range(indices.shape[-1])]


def _from_place(_: Thread, at: Coordinates, x: Array, indices: Array, *, batch: int) -> Element:
    rank = len(indices.shape) - 1
    return x.get([*at[:batch], *_named_place(x, indices, at[:rank], batch), *at[rank:]])


def _rows_of_indices(call: Call, x: Tensor, batch: int) -> tuple[Tensor, tuple[int, ...]]:
    """The indices, and the shape of the slice that each row of them names."""
    given = call.tensor(1).shape
    if not 0 <= batch < len(given) or not 1 <= given[-1] <= len(x.shape) - batch:
        raise ValueError(f"indices of {format_shape(given)} do not fit {format_shape(x.shape)}")
    return _indices(call, *x.shape[batch:][: given[-1]]), x.shape[batch + given[-1] :]


@implements("GatherND")
def _gather_places(call: Call) -> Tensor:
    x, batch = call.tensor(0), call.attribute("batch_dims", 0)
    indices, rest = _rows_of_indices(call, x, batch)
    return generate(call.gpu, _from_place, (*indices.shape[:-1], *rest), x, indices, batch=batch)


def _scattered_mean(call: Call) -> Tensor:
    """Narrow integers are added up in 64 bits, and their mean is rounded down."""
    x, updates = call.tensor(0), call.tensor(2)
    is_real, attributes = "float" in x.dtype, {**call.node.attributes, "reduction": "add"}
    wide = "float32" if is_real else "uint64" if x.dtype == "uint64" else "int64"
    ones = (call.run("Expand", np.ones((), wide), list(each.shape)) for each in (x, updates))
    totals, counts = (
        call.run(call.node.operator, start, call.inputs[1], more, **attributes)
        for start, more in ((converted(call, each, wide) for each in (x, updates)), ones)
    )
    return call.apply(divide if is_real else operator.floordiv, totals, counts, dtype=x.dtype)


def _to_index(
    _: Thread,
    lane: Coordinates,
    step: Element,
    x: Array,
    indices: Array,
    updates: Array,
    *,
    axis: int,
) -> tuple[Coordinates, Element]:
    at = replaced(lane, axis, step)
    return replaced(lane, axis, index_on(x.shape[axis], indices[at])), updates[at]


@implements("Scatter", "ScatterElements")
def _scatter_elements(call: Call) -> Tensor:
    if call.attribute("reduction") == "mean":
        return _scattered_mean(call)
    result, axis = call.apply(formulas.identity, call.tensor(0)), _axis(call)
    indices = _indices_within(call, result, axis)
    updates, how = (
        call.tensor(2).reshape(*indices.shape),
        one_of(call, "reduction", _COMBINATIONS, "none"),
    )
    lanes, steps = replaced(indices.shape, axis, 1), indices.shape[axis]
    scatter(call.gpu, _to_index, lanes, steps, result, indices, updates, combine=how, axis=axis)
    return result


def _to_place(
    _: Thread, lane: Coordinates, step: Element, x: Array, indices: Array, updates: Array
) -> tuple[Coordinates, Element]:
    row = unravel(step, indices.shape[:-1])
    return [*_named_place(x, indices, row, 0), *lane], updates[*row, *lane]


@implements("ScatterND")
def _scatter_places(call: Call) -> Tensor:
    if call.attribute("reduction") == "mean":
        return _scattered_mean(call)
    result = call.apply(formulas.identity, call.tensor(0))
    indices, rest = _rows_of_indices(call, result, 0)
    updates, steps = (
        call.tensor(2).reshape(*indices.shape[:-1], *rest),
        indices.size // indices.shape[-1],
    )
    how = one_of(call, "reduction", _COMBINATIONS, "none")
    scatter(call.gpu, _to_place, rest, steps, result, indices, updates, combine=how)
    return result


def _written_over(
    _: Thread,
    at: Coordinates,
    cache: Array,
    update: Array,
    starts: Array,
    *,
    axis: int,
    wraps: bool,
) -> Element:
    length, start = cache.shape[axis], starts[at[0],]
    distance = (-start + at[axis]) % length if wraps else -start + at[axis]
    place = replaced(
        at, axis, ((distance >= 0) & (distance < length)).select(distance.to_int(), -1)
    )
    return update.holds(place).select(update.get(place), cache[at])


@implements("TensorScatter")
def _update_cache(call: Call) -> Tensor:
    cache, update = call.tensor(0), call.tensor(1)
    starts = (call.optional_tensor(2) or call.upload(np.zeros(cache.shape[0], np.int64))).reshape(
        cache.shape[0]
    )
    wraps = one_of(call, "mode", {"linear": False, "circular": True}, "linear")
    return generate(
        call.gpu,
        _written_over,
        cache.shape,
        cache,
        update,
        starts,
        axis=_axis(call, -2),
        wraps=wraps,
    )


def _one_hot(
    _: Thread, at: Coordinates, values: Array, indices: Array, *, axis: int, depth: int
) -> Element:
    index = index_on(depth, convert(indices[*at[:axis], *at[axis + 1 :]], "int64"))
    return values[(index == at[axis]).to_int(),]


@implements("OneHot")
def _encode(call: Call) -> Tensor:
    indices, (depth,), values = (
        call.tensor(0),
        map(int, call.setting(1) or []),
        call.tensor(2).reshape(2),
    )
    axis = axis_of(call.attribute("axis", -1), len(indices.shape) + 1)
    if depth < 1:
        raise ValueError("its depth must be positive")
    shape = *indices.shape[:axis], depth, *indices.shape[axis:]
    return generate(call.gpu, _one_hot, shape, values, indices, axis=axis, depth=depth)


def _in_triangle(_: Thread, at: Coordinates, x: Array, diagonal: Array, *, upper: bool) -> Element:
    above = at[-1] - at[-2]
    is_kept = diagonal[()] <= above if upper else diagonal[()] >= above
    return x.get(replaced(at, 0, is_kept.select(at[0], -1)), 0)


@implements("Trilu")
def _triangle(call: Call) -> Tensor:
    x, diagonal = call.tensor(0), call.optional_tensor(1) or call.upload(np.zeros((), np.int64))
    return generate(
        call.gpu,
        _in_triangle,
        x.shape,
        x,
        diagonal.reshape(),
        upper=bool(call.attribute("upper", 1)),
    )


def _reversed_up_to(_: Thread, at: Coordinates, x: Array, lengths: Array, *, time: int) -> Element:
    length = lengths[at[1 - time],].maximum(0).minimum(x.shape[time] + 1).to_int()
    return x.get(replaced(at, time, (at[time] < length).select(length - 1 - at[time], at[time])))


@implements("ReverseSequence")
def _reverse_sequences(call: Call) -> Tensor:
    x, time = call.tensor(0), axis_of(call.attribute("time_axis", 0), 2)
    return generate(
        call.gpu, _reversed_up_to, x.shape, x, call.tensor(1).reshape(x.shape[1 - time]), time=time
    )
