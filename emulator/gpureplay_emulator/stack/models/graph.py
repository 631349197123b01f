"""A checked model: nodes that the GPU can run, with every shape and every constant known."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from attrs import Factory, evolve, frozen

from gpureplay.recording.symbols import Symbols
from gpureplay.replayer.arrays import Array
from gpureplay_emulator.stack.tensor import Tensor

Value: TypeAlias = Tensor | Array
"""On the GPU, or a constant."""

UNLIMITED = (-math.inf, math.inf)


class Tail(NamedTuple):
    """Elementwise nodes that a node's kernel works out as well, with no memory between them."""

    source: str
    """The name of that node's own result."""
    nodes: tuple["Node", ...]
    operands: tuple[str, ...]
    """What else they read."""


@frozen(eq=False)
class Node:
    name: str
    operator: str
    opset: int
    inputs: tuple[str, ...]
    """An optional one that is left out has an empty name."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    limits: tuple[float, float] = UNLIMITED
    """What its result is clamped to, which is how Relu and Clip join the kernel before them."""
    is_view: bool = False
    """It only gives a tensor another name or shape, and needs no job."""
    tail: Tail | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        return self.inputs + (self.tail.operands if self.tail else ())

    def __str__(self) -> str:
        first = evolve(self, outputs=(self.tail.source,)) if self.tail else self
        nodes = first, *(self.tail.nodes if self.tail else ())
        return f"{'; '.join(node._statement() for node in nodes)}  # {self.name}"

    def _statement(self) -> str:
        text = f"{self.operator.rpartition('.')[2]}({', '.join(filter(None, self.inputs))})"
        if self.limits == (0, UNLIMITED[1]):
            text = f"Relu({text})"
        elif self.limits != UNLIMITED:
            text = f"Clip({text}, {self.limits[0]:g}, {self.limits[1]:g})"
        return f"{', '.join(filter(None, self.outputs))} = {text}"


@frozen(eq=False)
class Graph:
    name: str
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    tensors: Mapping[str, Tensor]
    """The shape and the type of each value that is not a constant."""
    constants: Mapping[str, Array]
    state: Mapping[str, str] = Factory(dict)
    """For each input that is kept from run to run, the value that it takes for the next."""
    hints: Symbols = Factory(Symbols)
    """What a recording's symbols are to say of its inputs and outputs."""

    def split(self) -> list["Graph"]:
        """A graph for each layer: a node that needs a job, and the views next to it."""
        layers: list[list[Node]] = [[]]
        has_job = False
        for node in self.nodes:
            if has_job and not node.is_view:
                layers.append([])
            layers[-1].append(node)
            has_job |= not node.is_view

        graphs: list[Graph] = []
        needed = set(self.outputs)
        for nodes in reversed(layers):
            made = dict.fromkeys(name for node in nodes for name in node.outputs)
            used = dict.fromkeys(name for node in nodes for name in node.reads)
            taken = (name for name in used if name in self.tensors and name not in made)
            inputs = tuple(name for name in taken if self.tensors[name].size)
            outputs = [n for n in made if n in needed and n in self.tensors]
            if not graphs:
                outputs += [name for name in self.outputs if name in self.constants]
            main = next((node for node in nodes if not node.is_view), None)
            name = self.name if main is None else f"{self.name}: {main.name}"
            graphs.append(
                evolve(self, name=name, nodes=tuple(nodes), inputs=inputs, outputs=tuple(outputs))
            )
            needed.update(inputs)
        return graphs[::-1]
