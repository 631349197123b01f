"""Builds small `.tflite` files with LiteRT's own schema classes."""

import struct

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.stack_models import noise


class Lite:
    """Tensors are numbers. An array among an operator's inputs becomes a constant."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], operators=[], inputs=[], outputs=[])
        self.model = schema.ModelT(version=3, subgraphs=[self.graph], operatorCodes=[])
        self.model.buffers = [schema.BufferT()]

    def tensor(self, shape=(), dtype="float32", scale=None, zero=0, data=None, axis=0):
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor = schema.TensorT(list(shape), kind, name=f"t{len(self.graph.tensors)}")
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        if scale is not None:
            scales = np.ravel(scale).tolist()
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values, **quantisation):
        array = np.asarray(values)
        array = array.astype(np.int32) if array.dtype == np.int64 else array
        return self.tensor(array.shape, array.dtype, data=array, **quantisation)

    def input(self, *arguments, **keywords):
        self.graph.inputs.append(self.tensor(*arguments, **keywords))
        return self.graph.inputs[-1]

    def add(self, kind, inputs, options="", results=None, custom=None, **fields):
        """`options` names the table that `fields` fill. Returns the first result."""
        number = getattr(schema.BuiltinOperator, "CUSTOM" if custom else kind)
        version = 2 if kind == "BROADCAST_TO" else 1
        code = schema.OperatorCodeT(min(number, 127), kind if custom else None, version, number)
        self.model.operatorCodes.append(code)
        inputs = [n if type(n) is int else self.constant(n) for n in inputs]
        operator = schema.OperatorT(len(self.graph.operators), inputs, results or [self.tensor()])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        operator.customOptions = custom and list(custom)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def pack(self):
        """Its outputs are the last operator's."""
        self.graph.outputs = self.graph.outputs or self.graph.operators[-1].outputs
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def classifier(precision):
    """A residual block and a classifier, in float32, float16, int8 or uint8.

    With "weights", only those are int8.
    """
    lite, is_integer = Lite(), "int" in precision
    middle = 128 if precision == "uint8" else 0

    def activation(scale, zero):
        return {"dtype": precision, "scale": scale, "zero": zero + middle} if is_integer else {}

    def result(*shape, scale=0.05, zero=-5):
        return [lite.tensor(shape, **activation(scale, zero))]

    def parameters(shape, axis=0, input_scale=0.05):
        weights = noise(*shape, scale=(shape[axis] / np.prod(shape)) ** 0.5)
        bias = noise(shape[axis], seed=1, scale=0.1)
        if precision == "float16":
            halves = (a.astype(np.float16) for a in (weights, bias))
            return [lite.add("DEQUANTIZE", [a], results=[lite.tensor(a.shape)]) for a in halves]
        if precision == "float32":
            return weights, bias
        others = tuple(n for n in range(len(shape)) if n != axis or precision == "uint8")
        scale = np.abs(weights).max(axis=others, keepdims=True) / 127
        stored = (np.rint(weights / scale) + middle).astype("uint8" if middle else "int8")
        if is_integer:
            steps = scale.ravel() * np.float32(input_scale)
            bias = lite.constant(np.rint(bias / steps).astype(np.int32), scale=steps)
        return lite.constant(stored, scale=scale, zero=middle, axis=axis * (not middle)), bias

    same = {"strideW": 1, "strideH": 1}
    x = lite.input((1, 20, 20, 3), **activation(0.05, 3))
    stem = [x, *parameters((64, 3, 3, 3))]
    stem = lite.add(
        "CONV_2D",
        stem,
        "Conv2D",
        result(1, 10, 10, 64),
        strideW=2,
        strideH=2,
        fusedActivationFunction=3,
    )
    deep = [stem, *parameters((1, 5, 5, 64), axis=3)]
    deep = lite.add(
        "DEPTHWISE_CONV_2D",
        deep,
        "DepthwiseConv2D",
        result(1, 10, 10, 64),
        **same,
        depthMultiplier=1,
    )
    both = lite.add("ADD", [stem, deep], "Add", result(1, 10, 10, 64), fusedActivationFunction=1)
    halving = {"strideW": 2, "strideH": 2, "filterWidth": 2, "filterHeight": 2}
    pooled = lite.add("MAX_POOL_2D", [both], "Pool2D", result(1, 5, 5, 64), **halving)
    lite.add("FULLY_CONNECTED", [pooled, *parameters((40, 1600))], "FullyConnected", result(1, 40))
    return lite


def upsampler():
    """MediaPipe's own transposed convolution, whose options are the padding and two strides."""
    lite = Lite()
    operands = [lite.input((1, 5, 6, 4)), noise(3, 2, 2, 4), noise(3)]
    result = [lite.tensor((1, 10, 12, 3))]
    lite.add(
        "Convolution2DTransposeBias", operands, results=result, custom=struct.pack("<3i", 1, 2, 2)
    )
    return lite


def sparse_product():
    """Weights of 4x8 in blocks of 1x2, of which five are stored."""
    lite = Lite()
    weights = lite.tensor((4, 8), data=noise(10))

    def vector(*values):
        return schema.SparseIndexVector.Uint8Vector, schema.Uint8VectorT(list(values))

    levels = [
        schema.DimensionMetadataT(0, 4),
        schema.DimensionMetadataT(1, 0, *vector(0, 2, 2, 3, 5), *vector(0, 3, 1, 0, 2)),
        schema.DimensionMetadataT(0, 2),
    ]
    lite.graph.tensors[weights].sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
    dense = lite.add("DENSIFY", [weights], results=[lite.tensor((4, 8))])
    lite.add(
        "FULLY_CONNECTED",
        [lite.input((3, 8)), dense, noise(4)],
        "FullyConnected",
        [lite.tensor((3, 4))],
    )
    return lite
