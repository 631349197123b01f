"""Reads a model's file into a `Graph`, or refuses it with everything that stands in the way."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from attrs import Factory, frozen
from numpy.typing import ArrayLike

from gpureplay.errors import InputError
from gpureplay.files import read_bytes
from gpureplay.recording.symbols import Symbols, class_count
from gpureplay.text import count
from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.models.analysis import Analysis
from gpureplay_emulator.stack.models.fusion import fuse
from gpureplay_emulator.stack.models.graph import Graph
from gpureplay_emulator.stack.models.inputs import (
    Declared,
    blank,
    check_state,
    fixed_shapes,
    pinned,
    state_pairs,
)
from gpureplay_emulator.stack.models.onnx_file import OnnxFile
from gpureplay_emulator.stack.models.picture import add_picture
from gpureplay_emulator.stack.models.tails import gather_tails
from gpureplay_emulator.stack.tensor import Shape, Tensor

_LITERT_MAGIC = b"TFL3"
_KEEPING_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


@frozen
class Choices:
    """What the user says about a model. `record_model` describes each."""

    shapes: Mapping[str, int | Shape] = Factory(dict)
    constants: Mapping[str, ArrayLike] = Factory(dict)
    state: Mapping[str, str] = Factory(dict)
    picture: str | None = None
    labels: Sequence[str] = ()


class ModelFile(Protocol):
    inputs: list[Declared]
    outputs: list[str]
    names: set[str]

    def analyse(self, analysis: Analysis, renamed: Mapping[str, str]) -> None:
        """Add the weights and the nodes. Some inputs are to be read under another name."""
        ...


def _open(path: Path) -> ModelFile:
    data = read_bytes(path)
    if data[4:8] == _LITERT_MAGIC or (path.suffix.lower() == ".tflite" and data[:1] != b"\x08"):
        from gpureplay_emulator.stack.models.litert import LitertFile

        return LitertFile(path, data)
    return OnnxFile(path, data)


def load_graph(path: Path, choices: Choices | None = None) -> Graph:
    choices, model, analysis = choices or Choices(), _open(path), Analysis()
    values, analysis.taken = analysis.values, model.names
    shapes = fixed_shapes(model.inputs, choices.shapes)
    values |= pinned(model.inputs, shapes, choices.constants)
    declared = [each for each in model.inputs if each.name not in values]
    state = state_pairs([each.name for each in declared], model.outputs, choices.state)
    for each in declared:
        with analysis.noting(f"input '{each.name}'", [each.name]):
            values[each.name] = blank(each, shapes.get(each.name))
    declared = [each for each in declared if each.name not in state]
    picture = None if choices.picture is None else add_picture(analysis, declared, choices.picture)
    model.analyse(analysis, {picture[0].input: picture[1]} if picture else {})

    inputs = tuple(each.name for each in declared)
    outputs = [name for name in model.outputs if name not in state.values()] or model.outputs
    for name in model.outputs:
        _check_output(analysis, name)
    analysis.problems.raise_any(path)
    for name, output in state.items():
        check_state(name, values[name], output, values[output])
    for position, name in enumerate(outputs):
        if name in inputs or name in state:  # It needs a buffer of its own.
            outputs[position] = analysis.fresh(f"{name}_out")
            analysis.make(outputs[position], "Identity", [name], outputs[position:][:1])

    _check_labels(choices.labels, {name: values[name].shape for name in outputs})
    limits = tuple(dict(_index_limits(analysis, inputs)).items())
    hints = Symbols(picture=picture and picture[0], labels=tuple(choices.labels), indices=limits)
    tensors = {name: v for name, v in values.items() if isinstance(v, Tensor)}
    constants = {name: v for name, v in values.items() if not isinstance(v, Tensor)}
    graph = Graph(
        path.stem, tuple(analysis.nodes), inputs, tuple(outputs), tensors, constants, state, hints
    )
    return gather_tails(fuse(graph, analysis.producers))


def _check_output(analysis: Analysis, name: str) -> None:
    with analysis.noting(f"output '{name}'", ()):
        if (value := analysis.values.get(name)) is None:
            if name not in analysis.unknown:
                raise ValueError("no node computes it")
        elif str(value.dtype) not in ELEMENTS:
            kind = "text or sequence" if value.dtype == object else value.dtype
            raise ValueError(f"the GPU has no {kind} values")
        elif not value.size:
            raise ValueError("it is empty")


def _check_labels(labels: Sequence[str], outputs: Mapping[str, Shape]) -> None:
    classes = {name: class_count(shape) for name, shape in outputs.items()}
    if labels and len(labels) not in classes.values():
        name, nearest = min(classes.items(), key=lambda item: abs(item[1] - len(labels)))
        hint = {
            1: f"; is the first, '{labels[0]}', a title?",
            -1: "; does it begin with a background class?",
        }
        raise InputError(
            f"there are {count(len(labels), 'label')}, but '{name}' has {nearest:,} values to a row"
            + hint.get(len(labels) - nearest, "")
        )


def _index_limits(analysis: Analysis, inputs: Sequence[str]) -> Iterator[tuple[str, int]]:
    """The inputs that a Gather looks up as they are, with the length of its table."""
    for node in (node for node in analysis.nodes if node.operator == "Gather"):
        name = node.inputs[1]
        while (source := analysis.producers.get(name)) and source.operator in _KEEPING_VALUES:
            name = source.inputs[0]
        if name in inputs and "int" in str(analysis.values[name].dtype):
            yield name, analysis.values[node.inputs[0]].shape[node.attributes.get("axis", 0)]
