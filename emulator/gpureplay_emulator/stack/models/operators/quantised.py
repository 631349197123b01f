"""Operators on integers that stand for reals, by a scale and a zero point."""

import math

import numpy as np
from attrs import evolve

from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import Element, View
from gpureplay_emulator.stack.library.arithmetic import convert, divide
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Finish
from gpureplay_emulator.stack.library.reduction import Fold, fold, limits_of
from gpureplay_emulator.stack.library.resampling import resample
from gpureplay_emulator.stack.models.graph import UNLIMITED, Value
from gpureplay_emulator.stack.models.operators.call import (
    MICROSOFT,
    OPERATORS,
    Call,
    along,
    axis_of,
    implements,
    type_numbered,
)
from gpureplay_emulator.stack.models.operators.products import multiply
from gpureplay_emulator.stack.models.operators.windows import convolution
from gpureplay_emulator.stack.tensor import Tensor

_WHOLE = evolve(AS_IT_IS, dtype="int32")


def saturate(x: Float, zero: Element, dtype: str) -> Int:
    return formulas.clamp(x.round() + convert(zero, "float32"), *limits_of(dtype)).to_int()


def _quantise(x: Element, scale: Float, zero: Int, dtype: str) -> Int:
    return saturate(divide(convert(x, "float32"), scale), zero, dtype)


def _dequantise(x: Int, scale: Float, zero: Int | int = 0) -> Float:
    return (x - zero).to_float() * scale


def scaled(total: Int, scale: Float) -> Float:
    return total.to_float() * scale


def _spread(call: Call, x: Tensor, parameter: Tensor) -> Tensor:
    """A scale or a zero point: one for all, one for each place on an axis, or for each block."""
    if not (block := call.attribute("block_size")) or parameter.size == 1:
        return along(call.attribute("axis", 1), len(x.shape), parameter)
    axis = axis_of(call.attribute("axis", 1), len(x.shape))
    if parameter.shape[axis] != -(-x.shape[axis] // block):
        raise ValueError(f"its scales do not suit blocks of {block}")
    return resample(call.gpu, parameter, axis, np.arange(x.shape[axis]) // block)


def _parameters(call: Call, x: Tensor, *given: Tensor) -> list[View]:
    return [View.of(_spread(call, x, each)).broadcast(x.shape) for each in given]


@implements("QuantizeLinear", f"{MICROSOFT}.QuantizeLinear")
def _quantise_linear(call: Call) -> Tensor:
    x, number = call.tensor(0), call.attribute("output_dtype")
    zero = call.optional_tensor(2) or call.upload(
        np.zeros((), type_numbered(number) if number else "u1")
    )
    parameters = _parameters(call, x, call.tensor(1), zero)
    return call.apply(_quantise, x, *parameters, settings=(zero.dtype,), dtype=zero.dtype)


@implements("DequantizeLinear", f"{MICROSOFT}.DequantizeLinear")
def _dequantise_linear(call: Call) -> Tensor:
    (x, *parameters), number = call.tensors(), call.attribute("output_dtype")
    dtype = type_numbered(number) if number else parameters[0].dtype
    return call.apply(_dequantise, x, *_parameters(call, x, *parameters), dtype=dtype)


def _step_between(low: Float, high: Float) -> Float:
    span = high.maximum(0) - low.minimum(0)
    step: Float = (span == 0).select(1.0, divide(span, span * 0 + 255))
    return step


def _zero_point(low: Float, scale: Float) -> Int:
    return formulas.clamp(divide(-low, scale), 0, 255).round().to_int()


def quantise_dynamically(call: Call) -> list[Tensor]:
    x = call.tensor(0)
    # In two steps, or one thread would do all the work.
    columns = math.gcd(x.size, 256)
    table = x.reshape(x.size // columns, columns)
    low, high = (
        fold(call.gpu, how, [1], fold(call.gpu, how, [0], table)).reshape()
        for how in (Fold.MIN, Fold.MAX)
    )
    scale = call.apply(_step_between, low, high)
    zero = call.apply(_zero_point, low, scale, dtype="uint8")
    return [call.run("QuantizeLinear", x, scale, zero), scale, zero]


OPERATORS["DynamicQuantizeLinear"] = quantise_dynamically


def zero_point(call: Call, position: int) -> Tensor | None:
    """None if there is none, or it is known to be 0."""
    value = call.value(position)
    return (
        None
        if isinstance(value, np.ndarray) and not value.any()
        else call.optional_tensor(position)
    )


def _by_row(x: Tensor | None) -> Tensor | None:
    return x.reshape(x.size, 1) if x and len(x.shape) == 1 else x


def _by_filter(call: Call, position: int, weights_at: int) -> Tensor | None:
    zero, weights = zero_point(call, position), call.inputs[weights_at]
    assert weights is not None
    return zero and call.run("Expand", zero.reshape(zero.size), [weights.shape[0]])


def _single(x: Tensor | None) -> Tensor | None:
    return x and x.reshape()


@implements("MatMulInteger")
def _integer_product(call: Call) -> Tensor:
    zeros = _by_row(zero_point(call, 2)), zero_point(call, 3)
    return multiply(call, call.tensor(0), call.tensor(1), _WHOLE, zeros)


@implements("ConvInteger")
def _integer_convolution(call: Call) -> Tensor:
    return convolution(
        call, 1, None, _WHOLE, (_single(zero_point(call, 2)), _by_filter(call, 3, 1))
    )


def _ratio(a: Element, b: Element, c: Element) -> Element:
    return divide(a * b, c)


def requantising(call: Call, finish: Finish, a: Value, b: Value, result_at: int) -> Finish:
    """Takes sums of products, whose factors have the scales `a` and `b`, to the result's scale."""
    scale, zero = call.inputs[result_at], call.tensor(result_at + 1).reshape()
    assert scale is not None
    if isinstance(a, Tensor) or isinstance(b, Tensor) or isinstance(scale, Tensor):
        factor = call.apply(_ratio, *map(call.upload, (a, b, scale)), dtype="float32")
    else:
        factor = call.upload(np.asarray(a.astype("f4") * b.astype("f4") / np.float32(scale.item())))
    finish = finish.then(scaled, factor)
    if call.node.limits != UNLIMITED:
        (step,) = call.setting(result_at) or []
        finish = finish.then(
            formulas.clamp, settings=tuple(limit / step for limit in call.node.limits)
        )
    return finish.then(saturate, zero, settings=(zero.dtype,), dtype=zero.dtype)


def shaped(call: Call, position: int, *trailing: int) -> Value:
    """A scale, with these further axes if it is a vector."""
    value = call.value(position)
    if value is None:
        raise ValueError(f"it lacks its input {position}")
    return value.reshape(value.size, *trailing) if len(value.shape) == 1 else value


@implements("QLinearMatMul")
def _quantised_product(call: Call) -> Tensor:
    finish = requantising(call, AS_IT_IS, shaped(call, 1, 1), shaped(call, 4), 6)
    zeros = _by_row(zero_point(call, 2)), zero_point(call, 5)
    return multiply(call, call.tensor(0), call.tensor(3), finish, zeros)


@implements("QLinearConv")
def _quantised_convolution(call: Call) -> Tensor:
    space = [1] * (len(call.tensor(0).shape) - 2)
    finish = requantising(call, AS_IT_IS, shaped(call, 1), shaped(call, 4, *space), 6)
    zeros = _single(zero_point(call, 2)), _by_filter(call, 5, 3)
    return convolution(call, 3, call.optional_tensor(8), finish, zeros)
