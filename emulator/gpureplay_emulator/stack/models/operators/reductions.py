"""Operators that fold, search or sort along axes."""

from functools import partial

from attrs import evolve

from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.library import arithmetic, formulas
from gpureplay_emulator.stack.library.access import Element, View, replaced
from gpureplay_emulator.stack.library.finish import Formula
from gpureplay_emulator.stack.library.indexing import Array, Coordinates, generate
from gpureplay_emulator.stack.library.reduction import Fold, accumulate, fold
from gpureplay_emulator.stack.library.sorting import beats, sorted_indices
from gpureplay_emulator.stack.models.operators.call import (
    OPERATORS,
    Call,
    axes_of,
    axis_of,
    implements,
)
from gpureplay_emulator.stack.models.operators.elementwise import as_numbers, converted
from gpureplay_emulator.stack.tensor import Tensor


def _axes(call: Call, x: Tensor) -> list[int]:
    named = call.setting(1, "axes")
    if not named and call.attribute("noop_with_empty_axes"):
        return []
    return axes_of(named or None, len(x.shape))


def _kept(call: Call, result: Tensor, axes: list[int]) -> Tensor:
    if call.attribute("keepdims", 1):
        return result
    return result.reshape(*(size for axis, size in enumerate(result.shape) if axis not in axes))


def _reduce(
    how: Fold, call: Call, formula: Formula = formulas.identity, after: Formula = formulas.identity
) -> Tensor:
    x = call.tensor(0)
    axes = _axes(call, x)
    result = fold(call.gpu, how, axes, as_numbers(x), formula=formula, after=after)
    if x.dtype == "bool":  # The least of no bytes is 255.
        result = converted(call, result, "bool") if not x.size else evolve(result, dtype="bool")
    return _kept(call, result, axes)


OPERATORS.update(
    ReduceSum=partial(_reduce, Fold.SUM),
    ReduceMean=partial(_reduce, Fold.MEAN),
    ReduceProd=partial(_reduce, Fold.PRODUCT),
    ReduceMax=partial(_reduce, Fold.MAX),
    ReduceMin=partial(_reduce, Fold.MIN),
    ReduceL1=partial(_reduce, Fold.SUM, formula=abs),
    ReduceL2=partial(_reduce, Fold.SUM, formula=formulas.square, after=arithmetic.square_root),
    ReduceSumSquare=partial(_reduce, Fold.SUM, formula=formulas.square),
    ReduceLogSum=partial(_reduce, Fold.SUM, after=Float.log),
)


@implements("ReduceLogSumExp")
def _log_sum_exp(call: Call) -> Tensor:
    x = call.tensor(0)
    axes = _axes(call, x)
    peak = fold(call.gpu, Fold.MAX, axes, x, after=formulas.finite_or_zero)
    total = fold(call.gpu, Fold.SUM, axes, x, peak, formula=formulas.shifted_exp, dtype="float32")
    return _kept(call, call.apply(formulas.plus_log, peak, total), axes)


def _best_index(
    thread: Thread, at: Coordinates, x: Array, *, axis: int, largest: bool, last: bool
) -> Int:
    order = range(x.shape[axis])[:: -1 if last else 1]
    best, where = thread.variable(x[replaced(at, axis, order[0])]), thread.variable(order[0])
    for index in thread.range(order.start + order.step, order.stop, order.step):
        element = x[replaced(at, axis, index)]
        is_better = beats(element, best.value, largest=largest)
        best.value = is_better.select(element, best.value)
        where.value = is_better.select(index, where.value)
    return where.value


@implements("ArgMax", "ArgMin")
def _search(call: Call) -> Tensor:
    x = call.tensor(0)
    axis = axis_of(call.attribute("axis", 0), len(x.shape))
    if not x.shape[axis]:
        raise ValueError("its axis is empty")
    way = {"largest": call.node.operator == "ArgMax", "last": call.attribute("select_last_index")}
    found = generate(
        call.gpu, _best_index, replaced(x.shape, axis, 1), x, dtype="int64", axis=axis, **way
    )
    return _kept(call, found, [axis])


def _is_at(_: Thread, at: Coordinates, found: Array, *, axis: int) -> Element:
    return (found[replaced(at, axis, 0)].to_int() == at[axis]).select(1.0, 0.0)


def mark_largest(call: Call, x: Tensor, axis: int) -> Tensor:
    found = call.run("ArgMax", x, axis=axis)
    return generate(call.gpu, _is_at, x.shape, found, dtype=x.dtype, axis=axis)


@implements("TopK")
def _top(call: Call) -> list[Tensor]:
    x, (count,) = call.tensor(0), call.setting(1, "k") or []
    axis = axis_of(call.attribute("axis", -1), len(x.shape))
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"it cannot take {count} of {x.shape[axis]}")
    order = sorted_indices(call.gpu, x, axis, largest=bool(call.attribute("largest", 1)))
    indices = call.apply(formulas.identity, View.of(order).slice(axis, range(count)), dtype="int64")
    return [call.run("GatherElements", x, indices, axis=axis), indices]


@implements("CumSum", "CumProd")
def _running(call: Call) -> Tensor:
    x, (axis,) = call.tensor(0), call.setting(1) or []
    return accumulate(
        call.gpu,
        Fold.SUM if call.node.operator == "CumSum" else Fold.PRODUCT,
        x,
        axis_of(axis, len(x.shape)),
        exclusive=bool(call.attribute("exclusive")),
        backwards=bool(call.attribute("reverse")),
    )
