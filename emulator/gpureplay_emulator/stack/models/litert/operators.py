"""Each of LiteRT's operators as a few of ONNX's."""

import math
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpureplay_emulator.stack.models.litert.builder import CHANNELS_FIRST, Step
from gpureplay_emulator.stack.models.operators.call import axis_of, check_size

TRANSLATIONS: dict[str, Callable[[Step], None]] = {}

_FILTERS_LAST = 3, 0, 1, 2
"""For weights whose last axis is ONNX's first."""


def translates(*kinds: str) -> Callable[[Callable[[Step], None]], Callable[[Step], None]]:
    def register(translation: Callable[[Step], None]) -> Callable[[Step], None]:
        TRANSLATIONS.update(dict.fromkeys(kinds, translation))
        return translation

    return register


_ALIKE = """ADD=Add SUB=Sub MUL=Mul DIV=Div POW=Pow MAXIMUM=Max MINIMUM=Min ADD_N=Sum FLOOR_MOD=Mod
    NEG=Neg ABS=Abs SIGN=Sign SQRT=Sqrt EXP=Exp LOG=Log SIN=Sin COS=Cos FLOOR=Floor CEIL=Ceil
    ROUND=Round RELU=Relu PRELU=PRelu ELU=Elu LOGISTIC=Sigmoid TANH=Tanh HARD_SWISH=HardSwish
    EQUAL=Equal LESS=Less LESS_EQUAL=LessOrEqual GREATER=Greater GREATER_EQUAL=GreaterOrEqual
    LOGICAL_AND=And LOGICAL_OR=Or LOGICAL_NOT=Not SELECT_V2=Where QUANTIZE=Identity"""
_COMPOSED: dict[str, Callable[..., str]] = {
    "RELU6": lambda step, x: step.clipped(x, 0, 6),
    "RELU_0_TO_1": lambda step, x: step.clipped(x, 0, 1),
    "RELU_N1_TO_1": lambda step, x: step.clipped(x, -1, 1),
    "LEAKY_RELU": lambda step, x: step.node("LeakyRelu", x, alpha=step.option("Alpha", 0.0)),
    "GELU": lambda step, x: step.node(
        "Gelu", x, approximate="tanh" if step.option("Approximate") else "none"
    ),
    "RSQRT": lambda step, x: step.node("Reciprocal", step.node("Sqrt", x)),
    "SQUARE": lambda step, x: step.node("Mul", x, x),
    "SQUARED_DIFFERENCE": lambda step, a, b: step.node("Mul", *[step.node("Sub", a, b)] * 2),
    "NOT_EQUAL": lambda step, a, b: step.node("Not", step.node("Equal", a, b)),
    "ZEROS_LIKE": lambda step, x: step.node("Expand", 0.0, step.shape(x)),
}


def _elementwise(formula: Callable[..., str], step: Step) -> None:
    step.give(step.activated(formula(step, *step.inputs(step.order()))), step.order())


def _one_node(operator: str, step: Step, *inputs: str) -> str:
    return step.node(operator, *inputs)


for _kind, _, _operator in (pair.partition("=") for pair in _ALIKE.split()):
    _COMPOSED[_kind] = partial(_one_node, _operator)
TRANSLATIONS.update({kind: partial(_elementwise, formula) for kind, formula in _COMPOSED.items()})


@translates("DEQUANTIZE", "DENSIFY")
def _widen(step: Step) -> None:
    source, builder = step.index(0), step.builder
    if (
        source not in builder.held
        and source not in builder.widened
        and builder.tensors[source].data is None
    ):
        builder.raw(source)  # To say what is wrong with it.
    builder.widened[step.operator.outputs[0]] = builder.widened.get(source, source)


@translates("CAST")
def _cast(step: Step) -> None:
    name, result = step.builder.raw(step.index(0), step.order()), step.operator.outputs[0]
    step.give(step.builder.cast(name, step.builder.tensors[result].dtype), step.order())


def _window(step: Step) -> dict[str, Any]:
    return {
        "auto_pad": "VALID" if step.option("Padding") else "SAME_UPPER",
        "strides": [step.option(f"Stride{axis}", 1) for axis in "HW"],
        "dilations": [step.option(f"Dilation{axis}Factor", 1) for axis in "HW"],
    }


def _bias(step: Step, position: int) -> list[str]:
    return [step.input(position)] if step.has(position) else []


@translates("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolve(step: Step) -> None:
    x = step.input(0, CHANNELS_FIRST)
    weights = step.input(1, CHANNELS_FIRST if step.operator.kind == "CONV_2D" else _FILTERS_LAST)
    groups = step.shape(x)[1] // step.shape(weights)[1]
    result = step.node("Conv", x, weights, *_bias(step, 2), group=groups, **_window(step))
    step.give(step.activated(result), CHANNELS_FIRST)


@translates("TRANSPOSE_CONV")
def _convolve_transposed(step: Step) -> None:
    operands = step.input(2, CHANNELS_FIRST), step.input(1, _FILTERS_LAST), *_bias(step, 3)
    window = _window(step) | {"auto_pad": "SAME_UPPER", "output_shape": step.numbers(0)[1:3]}
    step.give(step.activated(step.node("ConvTranspose", *operands, **window)), CHANNELS_FIRST)


@translates("Convolution2DTransposeBias")
def _convolve_as_mediapipe_does(step: Step) -> None:
    """Its options are a C structure: the padding, in which 1 means the same, and two strides."""
    if len(step.operator.custom) < 12:
        raise ValueError("it lacks its options")
    padding, *strides = struct.unpack_from("<3i", step.operator.custom)
    operands = step.input(0, CHANNELS_FIRST), step.input(1, _FILTERS_LAST), *_bias(step, 2)
    window = {"strides": strides[::-1], "auto_pad": "SAME_UPPER" if padding == 1 else "VALID"}
    step.give(step.node("ConvTranspose", *operands, **window), CHANNELS_FIRST)


@translates("MAX_POOL_2D", "AVERAGE_POOL_2D")
def _pool(step: Step) -> None:
    taps = [step.option("FilterHeight"), step.option("FilterWidth")]
    operator = "MaxPool" if step.operator.kind == "MAX_POOL_2D" else "AveragePool"
    result = step.node(operator, step.input(0, CHANNELS_FIRST), kernel_shape=taps, **_window(step))
    step.give(step.activated(result), CHANNELS_FIRST)


@translates("FULLY_CONNECTED")
def _dense(step: Step) -> None:
    if step.option("WeightsFormat"):
        raise ValueError("shuffled weights are not supported")
    builder, weights = step.builder, step.input(1)
    x, (columns, depth) = builder.raw(step.index(0)), step.shape(weights)
    rows = builder.dequantised(step.node("Reshape", x, [-1, depth]), builder.tensors[step.index(0)])
    product = step.activated(step.node("Gemm", rows, weights, *_bias(step, 2), transB=1))
    result = builder.stored(product, builder.tensors[step.operator.outputs[0]])
    step.give(
        step.node("Reshape", result, [*step.shape(x)[:-1], columns])
        if step.option("KeepNumDims")
        else result
    )


@translates("BATCH_MATMUL")
def _multiply(step: Step) -> None:
    def factor(position: int, flag: str) -> str:
        rank = len(step.shape(step.builder.raw(step.index(position))))
        return step.input(
            position, (*range(rank - 2), rank - 1, rank - 2) if step.option(flag) else ()
        )

    step.give(step.node("MatMul", factor(0, "AdjX"), factor(1, "AdjY")))


@translates("SOFTMAX", "LOG_SOFTMAX")
def _softmax(step: Step) -> None:
    x, beta = step.input(0), step.option("Beta", 1.0)
    operator = "Softmax" if step.operator.kind == "SOFTMAX" else "LogSoftmax"
    step.give(step.node(operator, x if beta == 1 else step.node("Mul", x, beta)))


@translates("L2_NORMALIZATION")
def _to_unit_length(step: Step) -> None:
    length = step.node("ReduceL2", x := step.input(0), [-1])
    step.give(step.activated(step.node("Div", x, step.node("Max", length, 1e-6))))


def _reduce(operator: str, step: Step) -> None:
    order, keeps = step.builder.order_of(step.index(0)), int(step.option("KeepDims"))
    rank = len(step.shape(step.builder.raw(step.index(0), order)))
    axes = sorted({axis_of(axis, rank) for axis in step.numbers(1)})
    if not keeps and (left := [axis for axis in order if axis not in axes]) != sorted(left):
        order = ()
    places = [order.index(axis) if order else axis for axis in axes]
    result = step.node(
        operator, step.input(0, order), places, keepdims=keeps, noop_with_empty_axes=1
    )
    step.give(result, order if keeps else ())


_REDUCTIONS = {"MEAN": "Mean", "SUM": "Sum", "REDUCE_PROD": "Prod", "REDUCE_MAX": "Max"}
_REDUCTIONS |= {"REDUCE_MIN": "Min", "REDUCE_ANY": "Max", "REDUCE_ALL": "Min"}
TRANSLATIONS.update({kind: partial(_reduce, f"Reduce{how}") for kind, how in _REDUCTIONS.items()})


@translates("ARG_MAX", "ARG_MIN")
def _search(step: Step) -> None:
    operator, (axis,) = "ArgMax" if step.operator.kind == "ARG_MAX" else "ArgMin", step.numbers(1)
    step.give(step.node(operator, step.input(0), axis=axis, keepdims=0))


@translates("TOPK_V2")
def _top(step: Step) -> None:
    for position, name in enumerate(step.builder.nodes("TopK", 2, step.input(0), step.numbers(1))):
        step.give(name, (), position)


@translates("CUMSUM")
def _running_sum(step: Step) -> None:
    way = {name.lower(): int(step.option(name)) for name in ("Exclusive", "Reverse")}
    step.give(step.node("CumSum", step.input(0), step.numbers(1)[0], **way))


@translates("RESIZE_BILINEAR")
def _interpolate(step: Step) -> None:
    mapping = (
        "align_corners"
        if step.option("AlignCorners")
        else "half_pixel"
        if step.option("HalfPixelCenters")
        else "asymmetric"
    )
    way = {"mode": "linear", "coordinate_transformation_mode": mapping, "axes": [2, 3]}
    step.give(
        step.node("Resize", step.input(0, CHANNELS_FIRST), "", "", step.numbers(1), **way),
        CHANNELS_FIRST,
    )


@translates("RESIZE_NEAREST_NEIGHBOR")
def _pick_pixels(step: Step) -> None:
    x, corners = step.input(0, CHANNELS_FIRST), step.option("AlignCorners")
    for axis, new in zip((2, 3), step.numbers(1), strict=True):
        check_size(new * math.prod(step.shape(x)) // (old := step.shape(x)[axis]))
        scale = np.float32(old - 1) / (new - 1) if corners and new > 1 else np.float32(old) / new
        places = (np.arange(new, dtype=np.float32) + 0.5 * step.option("HalfPixelCenters")) * scale
        x = step.node(
            "Gather",
            x,
            np.minimum(np.floor(places + 0.5 * corners), old - 1).astype(np.int32),
            axis=axis,
        )
    step.give(x, CHANNELS_FIRST)
