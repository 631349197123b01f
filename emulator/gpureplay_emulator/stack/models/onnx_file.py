"""Reads an ONNX file, and hands its weights and its nodes to the analysis."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import onnx
from onnx import inliner

from gpureplay.errors import RecordingError
from gpureplay_emulator.stack.models.analysis import Analysis
from gpureplay_emulator.stack.models.inputs import Declared
from gpureplay_emulator.stack.models.onnx_bodies import rename, subgraphs
from gpureplay_emulator.stack.models.onnx_nodes import Walker, opsets_of
from gpureplay_emulator.stack.models.problems import first_line

OLDEST_OPSET = 7

_TYPE_NAMES = {"float": "float32", "double": "float64"}


class OnnxFile:
    def __init__(self, path: Path, data: bytes) -> None:
        self._path = path
        self._model = _parse(path, data)
        self._opsets = _checked(path, opsets_of(self._model.opset_import))
        graph = self._model.graph
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = [_declared(value) for value in graph.input if value.name not in weights]
        self.outputs = list(dict.fromkeys(value.name for value in graph.output))
        self.names = {*weights, *self.outputs, *(each.name for each in self.inputs)}
        self.names.update(name for node in graph.node for name in node.output)

    def analyse(self, analysis: Analysis, renamed: Mapping[str, str]) -> None:
        graph, walker = self._model.graph, Walker(analysis, self._path.parent, self._opsets)
        for tensor in graph.initializer:
            with analysis.noting(f"weight '{tensor.name}'", [tensor.name]):
                analysis.values[tensor.name] = walker.read(tensor)
        for node in graph.node if renamed else ():
            rename(node, renamed, {})
        walker.add_nodes(graph.node, self.outputs)


def _parse(path: Path, data: bytes) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(data)
    except Exception as error:  # The class of the error belongs to protobuf.
        raise RecordingError(
            f"{path} is not an ONNX or LiteRT model, or it is truncated"
        ) from error
    if not model.graph.output:
        raise RecordingError(f"{path} is not an ONNX or LiteRT model with outputs")
    if not all(isinstance(name, str) for name in _names(model.graph)):
        raise RecordingError(f"{path} is damaged: a name in it is not valid UTF-8")
    try:
        return inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # The inliner is C++, and its errors have no one class.
        raise RecordingError(
            f"cannot expand the functions of {path}: {first_line(error)}"
        ) from error


def _names(graph: onnx.GraphProto) -> Iterator[str | bytes]:
    """Every name in a graph. Those that are not valid UTF-8 come as bytes."""
    for values in (graph.input, graph.output, graph.initializer):
        yield from (value.name for value in values)
    for node in graph.node:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)
        for inner in subgraphs(node):
            yield from _names(inner)


def _checked(path: Path, opsets: dict[str, int]) -> dict[str, int]:
    newest = onnx.defs.onnx_opset_version()
    opset = opsets.get("", newest if opsets else 0)
    if opset < OLDEST_OPSET:
        raise RecordingError(
            f"{path} uses opset {opset}, and the oldest supported is {OLDEST_OPSET}; "
            "export it again, or convert it with onnx.version_converter"
        )
    if opset > newest:
        raise RecordingError(f"{path} uses opset {opset}, newer than {newest}; upgrade onnx")
    return {
        domain: n for domain, n in opsets.items() if isinstance(domain, str) and 0 < n < 1 << 16
    }


def _declared(value: onnx.ValueInfoProto) -> Declared:
    if not value.type.HasField("tensor_type"):
        return Declared(value.name, str(value.type.WhichOneof("value")).removesuffix("_type"), None)
    tensor, types = value.type.tensor_type, onnx.TensorProto.DataType
    dtype = (
        types.Name(tensor.elem_type).lower() if tensor.elem_type in types.values() else "unknown"
    )
    sizes = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else str(dim.dim_param or "?")
        for dim in tensor.shape.dim
    )
    return Declared(
        value.name, _TYPE_NAMES.get(dtype, dtype), sizes if tensor.HasField("shape") else None
    )
