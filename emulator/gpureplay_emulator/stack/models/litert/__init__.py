"""A `.tflite` file, translated into the nodes that an ONNX file would have."""

from collections.abc import Mapping
from pathlib import Path

from gpureplay_emulator.stack.models.analysis import Analysis
from gpureplay_emulator.stack.models.inputs import Declared
from gpureplay_emulator.stack.models.litert.builder import Builder, Step
from gpureplay_emulator.stack.models.litert.layout import MOVES
from gpureplay_emulator.stack.models.litert.operators import TRANSLATIONS
from gpureplay_emulator.stack.models.litert.reading import LiteOperator, LiteTensor, read_model


class LitertFile:
    def __init__(self, path: Path, data: bytes) -> None:
        self._model = model = read_model(path, data)
        self._names: dict[int, str] = {}
        self.names: set[str] = set()
        for index in dict.fromkeys((*model.inputs, *model.outputs)):
            name = model.tensors[index].name
            while not name or name in self.names:
                name = f"{name or 'tensor'}_{index}"
            self._names[index] = name
            self.names.add(name)
        self.inputs = [
            _declared(self._names[n], model.tensors[n]) for n in dict.fromkeys(model.inputs)
        ]
        self.outputs = [self._names[index] for index in dict.fromkeys(model.outputs)]

    def analyse(self, analysis: Analysis, renamed: Mapping[str, str]) -> None:
        model, names = self._model, self._names
        builder = Builder(
            analysis, model.tensors, {n: renamed.get(names[n], names[n]) for n in model.inputs}
        )
        failed = {index for index in model.inputs if names[index] in analysis.unknown}
        for number, operator in enumerate(model.operators):
            name = f"{operator.kind}_{number}"
            with analysis.noting(f"node '{name}' ({operator.kind})", ()):
                if operator.kind not in TRANSLATIONS:
                    raise ValueError("the operator is not supported")
                if any(
                    n in builder.held or n in builder.widened or n in operator.inputs
                    for n in operator.outputs
                ):
                    raise ValueError("its result has a value already")
                if failed.isdisjoint(operator.inputs):
                    builder.begin(name, operator.outputs[0])
                    TRANSLATIONS[operator.kind](Step(builder, operator, self._only_moves(operator)))
            failed.update(
                n for n in operator.outputs if n not in builder.held and n not in builder.widened
            )
        for index in dict.fromkeys(model.outputs):
            if index in failed:
                analysis.unknown.add(names[index])
            elif index not in model.inputs:
                with analysis.noting(f"output '{names[index]}'", [names[index]]):
                    builder.begin(names[index], index)
                    analysis.make(names[index], "Identity", [builder.raw(index)], [names[index]])

    def _only_moves(self, operator: LiteOperator) -> bool:
        if operator.kind not in MOVES:
            return False
        indices = operator.inputs[MOVES[operator.kind]], *operator.outputs
        return len({self._model.tensors[index].encoding for index in indices}) == 1


def _declared(name: str, tensor: LiteTensor) -> Declared:
    sizes = tuple(
        size if open_size >= 0 else "?"
        for size, open_size in zip(tensor.shape, tensor.signature, strict=True)
    )
    quantisation = None
    if tensor.scale is not None and tensor.zero is not None:
        quantisation = float(tensor.scale[0]), int(tensor.zero[0])
    # A size that may change is stored as 1, which is what one would want only of a batch.
    usual = None if "?" in sizes[1:] else tensor.shape
    return Declared(name, tensor.dtype, sizes, usual, quantisation)
