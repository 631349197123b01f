"""The operators of its own that ONNX Runtime's quantisers and optimisers put in a model."""

import math
from functools import partial

import numpy as np

from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.finish import AS_IT_IS
from gpureplay_emulator.stack.library.indexing import Array, Coordinates, generate
from gpureplay_emulator.stack.library.matmul import matmul
from gpureplay_emulator.stack.library.reduction import limits_of
from gpureplay_emulator.stack.models.graph import Value
from gpureplay_emulator.stack.models.operators.call import MICROSOFT, OPERATORS, Call, implements
from gpureplay_emulator.stack.models.operators.products import multiply, oriented
from gpureplay_emulator.stack.models.operators.quantised import (
    quantise_dynamically,
    requantising,
    scaled,
    shaped,
    zero_point,
)
from gpureplay_emulator.stack.tensor import Tensor


def _through_floats(operator: str, operands: slice, result_at: int, call: Call) -> Tensor:
    """`operands` says where each tensor is. Its scale and its zero point follow it."""
    places = range(len(call.inputs))[operands]
    reals = [call.run("DequantizeLinear", *call.inputs[at:][:3]) for at in places]
    rank, attributes = len(reals[0].shape), dict(call.node.attributes)
    if channels_last := attributes.get("channels_last"):
        reals = [call.run("Transpose", *reals, perm=[0, rank - 1, *range(1, rank - 1)])]
    if attributes.get("opset", 13) < 13 and attributes.get("axis", -1) not in (-1, rank - 1):
        raise ValueError("before opset 13, only the last axis is supported")
    conditions = call.inputs[:1] if operator == "Where" else []
    result = call.run(operator, *conditions, *reals, **attributes)
    if channels_last:
        result = call.run("Transpose", result, perm=[0, *range(2, rank), 1])
    zero = call.optional_tensor(result_at + 1) or np.zeros((), call.tensor(places[0]).dtype)
    return call.run("QuantizeLinear", result, call.value(result_at), zero)


_QUANTISED = {
    **dict.fromkeys(("Sigmoid", "LeakyRelu", "Softmax"), (slice(1), 3)),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), (slice(1), 3)),
    "Mul": (slice(0, 6, 3), 6),
    "Where": (slice(1, 7, 3), 7),
    "Concat": (slice(2, None, 3), 0),
}
for _name, _places in _QUANTISED.items():
    OPERATORS[f"{MICROSOFT}.QLinear{_name}"] = partial(_through_floats, _name, *_places)


def _weighted_sum(a: Int, b: Int, first: Float, second: Float, rest: Float, dtype: str) -> Int:
    total = a.to_float() * first + (b.to_float() * second + rest)
    return formulas.clamp(total.round(), *limits_of(dtype)).to_int()


@implements(f"{MICROSOFT}.QLinearAdd")
def _quantised_sum(call: Call) -> Tensor:
    a, b = call.tensor(0), call.tensor(3)
    (first,), (a_zero,), (second,), (b_zero,), (scale,), (zero,) = (
        np.array(call.setting(position) or [0], np.float32) for position in (1, 2, 4, 5, 6, 7)
    )
    first, second = first / scale, second / scale
    factors = first, second, zero - (first * a_zero + second * b_zero)
    return call.apply(
        _weighted_sum, a, b, *(call.upload(np.array(f)) for f in factors), settings=(a.dtype,)
    )


@implements(f"{MICROSOFT}.QGemm")
def _quantised_gemm(call: Call) -> Tensor:
    a, b = (
        oriented(call.tensor(n), call.attribute(f"trans{name}")) for n, name in ((0, "A"), (3, "B"))
    )
    finish = AS_IT_IS.then(formulas.total, bias) if (bias := call.optional_tensor(6)) else AS_IT_IS
    (first,) = call.setting(1) or []
    scales = np.array(first * call.attribute("alpha", 1.0), np.float32), shaped(call, 4)
    if call.value(7) is None:
        finish = finish.then(scaled, call.run("Mul", *scales), dtype="float32")
    else:
        finish = requantising(call, finish, *scales, 7)
    return matmul(call.gpu, a, b, finish, (zero_point(call, 2), zero_point(call, 5)))


@implements(f"{MICROSOFT}.MatMulIntegerToFloat")
def _product_as_floats(call: Call) -> Tensor:
    scale = call.run("Mul", shaped(call, 2, 1), shaped(call, 3))
    finish = AS_IT_IS.then(scaled, scale, dtype=scale.dtype)
    if bias := call.optional_tensor(6):
        finish = finish.then(formulas.total, bias)
    a_zero = zero_point(call, 4)
    zeros = a_zero and a_zero.reshape(), zero_point(call, 5)
    return multiply(call, call.tensor(0), call.tensor(1), finish, zeros)


@implements(f"{MICROSOFT}.DynamicQuantizeMatMul")
def _dynamic_product(call: Call) -> Tensor:
    a, scale, zero = quantise_dynamically(call)
    b, b_scale, b_zero, bias = map(call.value, range(1, 5))
    return call.run(f"{MICROSOFT}.MatMulIntegerToFloat", a, b, scale, b_scale, zero, b_zero, bias)


def _field(packed: Array, row: Int, index: Int, bits: int) -> Int:
    field: Int = packed[row, index // (8 // bits)] >> index % (8 // bits) * bits & (1 << bits) - 1
    return field


def _unpacked(
    _: Thread, at: Coordinates, scales: Array, packed: Array, *zeros: Array, bits: int, block: int
) -> Float:
    depth, column = at
    zero = _field(zeros[0], column, depth // block, bits) if zeros else 1 << bits - 1
    return scaled(_field(packed, column, depth, bits) - zero, scales[column, depth // block])


@implements(f"{MICROSOFT}.MatMulNBits")
def _product_with_few_bits(call: Call) -> Tensor:
    depth, columns, block = (call.attribute(name) for name in ("K", "N", "block_size"))
    bits, blocks = call.attribute("bits", 4), -(-depth // block)
    if bits not in (2, 4, 8) or call.value(4) is not None:
        raise ValueError("only weights of 2, 4 or 8 bits in their own order are supported")
    tables = [
        call.tensor(2).reshape(columns, blocks),
        call.tensor(1).reshape(columns, blocks * block * bits // 8),
    ]
    if zeros := call.optional_tensor(3):
        tables.append(zeros.reshape(columns, math.ceil(blocks * bits / 8)))
    weights = generate(
        call.gpu, _unpacked, (depth, columns), *tables, dtype="float32", bits=bits, block=block
    )
    finish = AS_IT_IS.then(formulas.total, bias) if (bias := call.optional_tensor(5)) else AS_IT_IS
    return multiply(call, call.tensor(0), weights, finish)


@implements(*(f"{MICROSOFT}.{name}" for name in ("Gelu", "BiasGelu", "FastGelu")))
def _gelu(call: Call) -> Tensor:
    x, *bias = call.tensors()
    formula = formulas.gelu_tanh if "Fast" in call.node.operator else formulas.gelu
    return call.apply(AS_IT_IS.then(formulas.total, *bias).then(formula).chain, x, *bias)


@implements(f"{MICROSOFT}.QuickGelu")
def _quick_gelu(call: Call) -> Tensor:
    return call.run("Swish", call.tensor(0), alpha=call.attribute("alpha", 1.702))


@implements(f"{MICROSOFT}.FusedMatMul")
def _scaled_product(call: Call) -> Tensor:
    if call.attribute("transBatchA") or call.attribute("transBatchB"):
        raise ValueError("transposed batches are not supported")
    return call.run("Gemm", *call.inputs, **call.node.attributes)


@implements(f"{MICROSOFT}.SkipLayerNormalization", f"{MICROSOFT}.SkipSimplifiedLayerNormalization")
def _skip_norm(call: Call) -> list[Value]:
    if call.wants(1) or call.wants(2):
        raise ValueError("its statistics are not supported")
    name = "RMSNormalization" if "Simplified" in call.node.operator else "LayerNormalization"
    end = 3 if "Simplified" in call.node.operator else 4
    total = call.run("Sum", *call.inputs[:2], call.value(end))
    result = call.run(name, total, *call.inputs[2:end], epsilon=call.attribute("epsilon", 1e-12))
    return [result, result, result, total]
