"""Operators that scale each element by what its neighbours add up to."""

import math
from collections.abc import Sequence

from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import View
from gpureplay_emulator.stack.library.finish import Formula
from gpureplay_emulator.stack.library.pooling import pool
from gpureplay_emulator.stack.library.reduction import Fold, fold
from gpureplay_emulator.stack.library.window import Slide
from gpureplay_emulator.stack.models.operators.call import Call, axis_of, implements
from gpureplay_emulator.stack.models.operators.reductions import mark_largest
from gpureplay_emulator.stack.tensor import Tensor


def _statistic(
    call: Call,
    how: Fold,
    axes: Sequence[int],
    *operands: Tensor,
    formula: Formula = formulas.identity,
) -> Tensor:
    """In float32, since a sum of float16s soon overflows."""
    return fold(call.gpu, how, axes, *operands, formula=formula, dtype="float32")


@implements("Softmax", "LogSoftmax", "Hardmax")
def _softmax(call: Call) -> Tensor:
    given, flattens = call.tensor(0), call.node.opset < 13
    axis = axis_of(call.attribute("axis", 1 if flattens else -1), len(given.shape))
    x = given.reshape(*given.shape[:axis], math.prod(given.shape[axis:])) if flattens else given
    if call.node.operator == "Hardmax":
        return mark_largest(call, x, axis).reshape(*given.shape)
    peak = _statistic(call, Fold.MAX, [axis], x)
    total = _statistic(call, Fold.SUM, [axis], x, peak, formula=formulas.shifted_exp)
    formula = formulas.softmax if call.node.operator == "Softmax" else formulas.log_softmax
    return call.apply(formula, x, peak, total).reshape(*given.shape)


def _per_channel(x: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    return [each.reshape(*x.shape[1:2], *(1 for _ in x.shape[2:])) for each in parameters]


@implements("BatchNormalization")
def _batch_norm(call: Call) -> Tensor:
    if call.attribute("training_mode"):
        raise ValueError("training mode is not supported")
    x, *statistics = call.tensors()
    epsilon = call.attribute("epsilon", 1e-5)
    return call.apply(formulas.batch_norm, x, *_per_channel(x, statistics), settings=(epsilon,))


def _standardise(call: Call, x: Tensor, axes: range, affine: Sequence[Tensor]) -> list[Tensor]:
    mean = _statistic(call, Fold.MEAN, axes, x)
    variance = _statistic(call, Fold.MEAN, axes, x, mean, formula=formulas.squared_distance)
    epsilon = call.attribute("epsilon", 1e-5)
    inverse = call.apply(formulas.inverse_deviation, variance, settings=(epsilon,))
    spread = (View.of(tensor).broadcast(x.shape) for tensor in affine)
    return [call.apply(formulas.layer_norm, x, mean, inverse, *spread), mean, inverse]


def _last_axes(call: Call, x: Tensor) -> range:
    return range(axis_of(call.attribute("axis", -1), len(x.shape)), len(x.shape))


@implements("LayerNormalization")
def _layer_norm(call: Call) -> list[Tensor]:
    x, *affine = call.tensors()
    return _standardise(call, x, _last_axes(call, x), affine)


@implements("InstanceNormalization")
def _instance_norm(call: Call) -> Tensor:
    x, *affine = call.tensors()
    return _standardise(call, x, range(2, len(x.shape)), _per_channel(x, affine))[0]


@implements("RMSNormalization", "SimplifiedLayerNormalization")
def _root_mean_square_norm(call: Call) -> Tensor:
    x, scale = call.tensors()
    power = _statistic(call, Fold.MEAN, _last_axes(call, x), x, formula=formulas.square)
    epsilon = call.attribute("epsilon", 1e-5)
    inverse = call.apply(formulas.inverse_deviation, power, settings=(epsilon,))
    spread = View.of(scale).broadcast(x.shape)
    return call.apply(formulas.product, x, inverse, spread, dtype=scale.dtype)


@implements("LpNormalization")
def _length_norm(call: Call) -> Tensor:
    x, order = call.tensor(0), call.attribute("p", 2)
    if order not in (1, 2):
        raise ValueError(f"p is 1 or 2, not {order}")
    axis = axis_of(call.attribute("axis", -1), len(x.shape))
    total = _statistic(call, Fold.SUM, [axis], x, formula=abs if order == 1 else formulas.square)
    return call.apply(formulas.unit_length, x, total, settings=(order,))


@implements("LRN")
def _response_norm(call: Call) -> Tensor:
    x, size = call.tensor(0), call.attribute("size")
    across = Slide(x.shape[1], size, before=(size - 1) // 2, after=size // 2)
    slides = [across, *map(Slide, x.shape[2:])]
    squares = pool(call.gpu, Fold.SUM, x, slides, formula=formulas.square, dtype="float32")
    alpha = call.attribute("alpha", 1e-4) / size
    settings = call.attribute("bias", 1.0), alpha, call.attribute("beta", 0.75)
    return call.apply(formulas.response_norm, x, squares, settings=settings)
