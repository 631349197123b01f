"""Reads a `.tflite` file's flatbuffer into plain values. Nothing in it is trusted."""

import inspect
import math
import struct
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from attrs import frozen

from gpureplay.errors import RecordingError
from gpureplay.recording.limits import MAX_DIMENSIONS, MAX_MEMORY
from gpureplay.replayer.arrays import Array
from gpureplay.text import printable
from gpureplay_emulator.stack.models.analysis import MAX_NODES
from gpureplay_emulator.stack.models.operators.call import MAX_ELEMENTS
from gpureplay_emulator.stack.tensor import Shape

_LONGEST_NAME = 256
_MOST_OPERANDS = 4096
_NUMBERS = (
    "float",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
)


@frozen(eq=False)
class LiteTensor:
    name: str
    dtype: str
    shape: Shape
    signature: Shape
    """Like the shape, with -1 for a size that may change."""
    data: Array | None
    scale: Array | None
    zero: Array | None
    axis: int
    """That along which there are several scales."""

    @property
    def encoding(self) -> tuple[str | bytes, ...]:
        """Equal for tensors whose elements mean the same."""
        return self.dtype, *(each.tobytes() for each in (self.scale, self.zero) if each is not None)


@frozen(eq=False)
class LiteOperator:
    kind: str
    inputs: tuple[int, ...]
    """One that is left out is -1."""
    outputs: tuple[int, ...]
    options: Mapping[str, Any]
    custom: bytes


@frozen
class LiteModel:
    tensors: list[LiteTensor]
    operators: list[LiteOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class _DamageError(Exception):
    pass


def read_model(path: Path, data: bytes) -> LiteModel:
    if data[4:8] != b"TFL3":
        raise RecordingError(f"{path} is not a LiteRT model: it lacks the mark TFL3")
    try:
        with np.errstate(all="ignore"):
            return _Reader(data).model()
    except _DamageError as error:
        raise RecordingError(f"{path} is damaged: {error}") from error
    except (
        struct.error,
        ArithmeticError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        raise RecordingError(
            f"{path} is damaged or truncated: a part of it lies outside it"
        ) from error


@cache
def _names_of(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if isinstance(value, int)}


@cache
def _fields_of(table: type) -> dict[str, Callable[[Any], Any]]:
    """The readers of an options table's fields: the generated methods that take no argument."""
    methods = inspect.getmembers(table, inspect.isfunction)
    plain = {name: method for name, method in methods if method.__code__.co_argcount == 1}
    return {name.removesuffix("AsNumpy"): method for name, method in plain.items()}


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._root = tflite.Model.GetRootAs(data)
        self._allowance = 4 * len(data)
        """Many tables may point at one vector, so that a small file seems to hold far more."""
        self._weights = 0

    def model(self) -> LiteModel:
        _require(self._root.SubgraphsLength() > 0, "it has no graph")
        graph = self._root.Subgraphs(0)
        self._count = graph.TensorsLength()
        _require(graph.OperatorsLength() <= MAX_NODES, f"it has over {MAX_NODES:,} operators")
        _require(self._count <= 4 * MAX_NODES, f"it has over {4 * MAX_NODES:,} tensors")
        tensors = [self._tensor(graph.Tensors(n)) for n in range(self._count)]
        operators = [self._operator(graph.Operators(n)) for n in range(graph.OperatorsLength())]
        inputs, outputs = (
            self._indices(graph.InputsAsNumpy()),
            self._indices(graph.OutputsAsNumpy()),
        )
        _require(bool(outputs), "it has no outputs")
        return LiteModel(tensors, operators, inputs, outputs)

    def _vector(self, given: Array | int) -> Array:
        """The bindings give 0 for a vector that is left out."""
        vector = given if isinstance(given, np.ndarray) else np.zeros(0, np.int32)
        self._spend(vector.size)
        return vector

    def _spend(self, amount: int) -> None:
        self._allowance -= amount
        _require(self._allowance >= 0, "its tables repeat each other's contents too often")

    def _text(self, given: bytes | None) -> str:
        self._spend(len(given or b""))
        return (given or b"")[:_LONGEST_NAME].decode(errors="replace")

    def _indices(self, given: Array | int, least: int = 0) -> tuple[int, ...]:
        indices = tuple(self._vector(given)[: _MOST_OPERANDS + 1].tolist())
        _require(
            len(indices) <= _MOST_OPERANDS, f"it lists over {_MOST_OPERANDS:,} tensors at once"
        )
        for index in indices:
            _require(
                least <= index < self._count, f"it names tensor {index}, and has {self._count:,}"
            )
        return indices

    def _tensor(self, table: Any) -> LiteTensor:
        name, sizes = self._text(table.Name()), self._vector(table.ShapeAsNumpy())
        _require(
            len(sizes) <= MAX_DIMENSIONS and (sizes >= 0).all(), f"'{name}' has no sound shape"
        )
        dtype = _names_of(tflite.TensorType).get(table.Type(), "unknown").lower()
        shape, signature = tuple(sizes.tolist()), self._vector(table.ShapeSignatureAsNumpy())
        data = self._contents(table, name, dtype, shape) if dtype.startswith(_NUMBERS) else None
        scale = zero = None
        if (parameters := table.Quantization()) and "int" in dtype and dtype.startswith(_NUMBERS):
            scales, zeros = (
                self._vector(parameters.ScaleAsNumpy()),
                self._vector(parameters.ZeroPointAsNumpy()),
            )
            if scales.any():
                scale, zero = scales, np.resize(zeros, scales.size).astype(dtype)
                is_sound = np.isfinite(scale).all() and (zero[: zeros.size] == zeros).all()
                _require(
                    bool(is_sound and (scale >= 0).all()),
                    f"'{name}' has no sound scale or zero point",
                )
        axis = parameters.QuantizedDimension() if parameters and len(shape) > 1 else 0
        open_sizes = tuple(signature.tolist()) if len(signature) == len(shape) else shape
        return LiteTensor(name, dtype, shape, open_sizes, data, scale, zero, axis)

    def _contents(self, table: Any, name: str, dtype: str, shape: Shape) -> Array | None:
        _require(table.Buffer() < max(self._root.BuffersLength(), 1), f"'{name}' names no buffer")
        if not table.Buffer():
            return None
        buffer = self._root.Buffers(table.Buffer())
        stored = buffer.DataAsNumpy()
        if buffer.Offset() > 1:  # Large models keep their weights behind the flatbuffer.
            stored = np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        if not isinstance(stored, np.ndarray) or not stored.size:
            return None
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._weights += size
        _require(
            math.prod(shape) <= MAX_ELEMENTS and self._weights <= MAX_MEMORY,
            "its weights are too large",
        )
        if sparsity := table.Sparsity():
            return self._densified(stored.view(dtype), sparsity, name, shape)
        _require(
            stored.size == size, f"'{name}' has {stored.size:,} bytes, and its shape needs {size:,}"
        )
        return stored.view(dtype).reshape(shape) if dtype != "bool" else stored.reshape(shape) != 0

    def _densified(self, values: Array, sparsity: Any, name: str, shape: Shape) -> Array:
        """The stored values are the leaves of a tree, with a level for each axis or block axis."""
        order, blocked = (
            self._vector(v).tolist()
            for v in (sparsity.TraversalOrderAsNumpy(), sparsity.BlockMapAsNumpy())
        )
        flaw, axes = f"the sparse '{name}' is not sound", len(shape) + len(blocked)
        _require(sorted(order) == list(range(axes)) and len(blocked) <= len(shape), flaw)
        _require(sparsity.DimMetadataLength() == axes, flaw)
        levels = {axis: sparsity.DimMetadata(n) for n, axis in enumerate(order)}
        places, count = dict[int, Array](), 1
        for axis, level in levels.items():
            if level.Format() == tflite.DimensionType.DENSE:
                _require(0 < count * level.DenseSize() <= len(self._data), flaw)
                parents, new = np.divmod(np.arange(count * level.DenseSize()), level.DenseSize())
            else:
                edges = self._index_vector(level.ArraySegmentsType(), level.ArraySegments())
                new = self._index_vector(level.ArrayIndicesType(), level.ArrayIndices())
                lengths = np.diff(edges)
                _require(
                    len(lengths) == count and (lengths >= 0).all() and lengths.sum() == len(new),
                    flaw,
                )
                parents = np.repeat(np.arange(count), lengths)
            places, count = {n: at[parents] for n, at in places.items()} | {axis: new}, len(new)
            self._spend(count * len(places) // 8)
        for inner, axis in enumerate(blocked, len(shape)):
            places[axis] = places[axis] * levels[inner].DenseSize() + places[inner]
        at = tuple(places[axis] for axis in range(len(shape)))
        _require(
            count == values.size
            and all(((n >= 0) & (n < size)).all() for n, size in zip(at, shape, strict=True)),
            flaw,
        )
        dense = np.zeros(shape, values.dtype)
        dense[at] = values
        return dense

    def _index_vector(self, kind: int, union: Any) -> Array:
        vector = getattr(tflite, _names_of(tflite.SparseIndexVector)[kind])()
        vector.Init(union.Bytes, union.Pos)
        return self._vector(vector.ValuesAsNumpy()).astype(np.int64)

    def _operator(self, table: Any) -> LiteOperator:
        _require(table.OpcodeIndex() < self._root.OperatorCodesLength(), "an operator has no code")
        code, options = self._root.OperatorCodes(table.OpcodeIndex()), {}
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        kind = _names_of(tflite.BuiltinOperator).get(number, f"operator {number}")
        table_name = _names_of(tflite.BuiltinOptions).get(table.BuiltinOptionsType(), "NONE")
        if table_name != "NONE" and (union := table.BuiltinOptions()):
            table_class = getattr(tflite, table_name)
            (given := table_class()).Init(union.Bytes, union.Pos)
            options = {field: read(given) for field, read in _fields_of(table_class).items()}
            self._spend(sum(len(v) for v in options.values() if isinstance(v, bytes | np.ndarray)))
        return LiteOperator(
            self._text(code.CustomCode()) if kind == "CUSTOM" else kind,
            self._indices(table.InputsAsNumpy(), least=-1),
            self._indices(table.OutputsAsNumpy()),
            options,
            self._vector(table.CustomOptionsAsNumpy()).tobytes(),
        )


def _require(condition: bool | np.bool_, flaw: str) -> None:
    if not condition:
        raise _DamageError(printable(flaw))
