"""Computes a node that sees only constants, by the rules of its own opset."""

import math
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
from attrs import evolve
from onnx import helper, numpy_helper

from gpureplay.replayer.arrays import Array
from gpureplay_emulator.stack.library.plan import Plan
from gpureplay_emulator.stack.models.graph import Node
from gpureplay_emulator.stack.models.operators import try_out
from gpureplay_emulator.stack.models.operators.call import OPERATORS, Call, check_size
from gpureplay_emulator.stack.models.operators.layout import refuse_random_dropout, slice_ranges
from gpureplay_emulator.stack.tensor import Tensor

SIZED_BY_VALUES = {
    "Resize",
    "Upsample",
    "Pad",
    "Tile",
    "Expand",
    "Range",
    "OneHot",
    "ConstantOfShape",
}
SIZED_BY_VALUES |= {"HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix"}

BY_KERNELS = [
    "Conv",
    "ConvTranspose",
    "Gemm",
    "MaxPool",
    "AveragePool",
    "GlobalMaxPool",
    "LpPool",
    "RoiAlign",
    "GridSample",
    "BatchNormalization",
    "LayerNormalization",
    "LRN",
    "Softmax",
    "LogSoftmax",
    "Hardmax",
    "Resize",
    "Upsample",
    "Pad",
    "Split",
    "Clip",
    "Relu",
    "LeakyRelu",
    "PRelu",
    "Sigmoid",
    "HardSigmoid",
    "HardSwish",
    "Tanh",
    "Erf",
    "Gelu",
    "Exp",
]
"""On floats. For the others, onnx's evaluator is one call to NumPy, and right in every opset."""
_MEANS = ("ReduceMean", "GlobalAveragePool")
"""On the CPU their kernels would add a few terms at a time, so NumPy does them in float64."""
_WIDEST_IDLE_WINDOW = 4096
_MOST_SETTINGS = 64
"""An input of more elements is data, whose values decide no shape."""
_RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_OLDEST_EVALUATED = {"DequantizeLinear": 19, "QuantizeLinear": 19}
"""The evaluator lacks the opsets before, which allow less and mean the same."""


@np.errstate(all="ignore")  # Constants may hold any NaN, or overflow.
def fold(node: Node, constants: Mapping[str, Array]) -> dict[str, Array]:
    """The results by name. Raises `ValueError`.

    An operator with much to get wrong runs the GPU's kernels here, so that folding cannot change
    its meaning. onnx's reference evaluator does the rest.
    """
    call = Call(Plan(), node, [constants.get(name) for name in node.inputs])
    if node.operator == "Identity" or (node.operator, *node.attributes) == ("Constant", "value"):
        return {node.outputs[0]: call.attribute("value", call.value(0))}
    if node.operator == "Dropout":
        refuse_random_dropout(call)
    if node.operator == "Slice":  # Shapes are sliced too, and they are int64.
        data = constants[node.inputs[0]]
        for axis, kept in slice_ranges(call, data.shape).items():
            data = data.take(kept, axis)
        return {node.outputs[0]: data}
    if node.operator in _RESHAPING and (data := constants[node.inputs[0]]).size:
        blank = OPERATORS[node.operator](
            evolve(call, inputs=[Tensor(0, data.shape), *call.inputs[1:]])
        )
        assert isinstance(blank, Tensor)
        return {node.outputs[0]: data.reshape(blank.shape)}
    if node.operator == "Range":  # The standard's own functions give it vectors of one.
        constants = {name: bound.reshape(()) for name, bound in constants.items()}
    if node.operator in _MEANS and (data := constants[node.inputs[0]]).dtype.kind == "f":
        wide = {**constants, node.inputs[0]: data.astype(np.float64)}
        means = _run_reference(node, wide)
        return {name: mean.astype(data.dtype) for name, mean in means.items()}
    if _suits_kernels(node, constants):
        return _run_kernels(node, constants)
    if not onnx.defs.has(node.operator):
        if node.operator not in OPERATORS:
            raise ValueError("the operator is not supported")
        return _evaluate(node, constants)
    return _run_reference(node, constants)


def _suits_kernels(node: Node, constants: Mapping[str, Array]) -> bool:
    if node.operator not in BY_KERNELS or node.attributes.get("training_mode"):
        return False
    data = constants[node.inputs[0]]
    if not data.size or (any(node.outputs[1:]) and node.operator == "BatchNormalization"):
        return False
    picks = node.operator in ("Resize", "Upsample") and data.dtype.kind in "iub"
    return data.dtype.kind == "f" or (picks and np.array_equal(data.astype(np.float32), data))


def _run_kernels(node: Node, constants: Mapping[str, Array]) -> dict[str, Array]:
    """Compute a node with its own kernels on the CPU, in float32 as a recording would."""
    dtype, size = constants[node.inputs[0]].dtype, constants[node.inputs[0]].size
    taps = math.prod(node.attributes.get("kernel_shape", [node.attributes.get("size", 1)]))
    if taps > max(size, _WIDEST_IDLE_WINDOW):
        raise ValueError(f"its window of {taps:,} elements is larger than its whole input")
    values = {
        name: a.astype(np.float32, copy=False)
        if a.dtype.kind == "f" or name == node.inputs[0]
        else a
        for name, a in constants.items()
    }
    results = _evaluate(node, values).items()
    return {name: a.astype(dtype, copy=False) if a.dtype.kind == "f" else a for name, a in results}


def _evaluate(node: Node, constants: Mapping[str, Array]) -> dict[str, Array]:
    results, plan = try_out(node, constants)
    tensors = [Call(plan, node, ()).upload(value) for value in results.values()]
    return dict(zip(results, plan.evaluate(tensors), strict=True))


def as_proto(node: Node) -> onnx.NodeProto:
    domain, _, operator = node.operator.rpartition(".")
    proto = helper.make_node(operator, node.inputs, node.outputs, domain=domain)
    for name, value in node.attributes.items():
        given = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        empty = onnx.AttributeProto.INTS if isinstance(given, list) and not given else None
        proto.attribute.append(helper.make_attribute(name, given, attr_type=empty))
    return proto


def _run_reference(node: Node, feeds: Mapping[str, Array]) -> dict[str, Array]:
    from onnx.reference import ReferenceEvaluator  # Slow to import, and many models need none.

    proto, opset = as_proto(node), max(node.opset, _OLDEST_EVALUATED.get(node.operator, 0))
    for shape in _inferred_shapes(proto, opset, feeds):
        check_size(math.prod(shape))
    outputs = [name for name in proto.output if name]
    given, wanted = ([onnx.ValueInfoProto(name=n) for n in names] for names in (feeds, outputs))
    graph = helper.make_graph([proto], "constant", given, wanted)
    unpacked = {name: list(a) if _is_sequence(a) else a for name, a in feeds.items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, unpacked)
        return dict(zip(outputs, map(_packed, results), strict=True))
    except Exception as error:  # Each operator of the evaluator fails in its own way.
        reason = str(error).strip() or type(error).__name__
        raise ValueError(f"cannot compute its constant result: {reason}") from error


def _packed(result: object) -> Array:
    """A sequence becomes an array of objects, so that nothing takes it for one tensor."""
    return np.fromiter(result, object) if isinstance(result, list) else np.asarray(result)


def _is_sequence(array: Array) -> bool:
    return array.dtype == object and not isinstance(next(array.flat, None), str | bytes)


def _inferred_shapes(
    proto: onnx.NodeProto, opset: int, feeds: Mapping[str, Array]
) -> list[list[int]]:
    """The results' shapes, as far as onnx can tell them without computing. Unknown sizes are 0."""
    try:
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feeds.items()
        }
        data = {n: numpy_helper.from_array(a) for n, a in feeds.items() if a.size <= _MOST_SETTINGS}
        schema = onnx.defs.get_schema(proto.op_type, opset)
        results = onnx.shape_inference.infer_node_outputs(schema, proto, types, data)
    except Exception as error:
        if proto.op_type in SIZED_BY_VALUES:  # Nothing else would bound its result.
            raise ValueError(f"its operands do not suit it: {error}") from error
        return []  # The evaluator will say what is wrong with the node.
    return [[axis.dim_value for axis in r.tensor_type.shape.dim] for r in results.values()]
