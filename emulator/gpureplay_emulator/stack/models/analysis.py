"""Takes a model's nodes one by one: folds constants, works out shapes, and notes what fails."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from attrs import evolve
from onnx import helper

from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.replayer.arrays import Array
from gpureplay.text import format_size
from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.models.folding import SIZED_BY_VALUES, fold
from gpureplay_emulator.stack.models.graph import Node, Value
from gpureplay_emulator.stack.models.operators import try_out
from gpureplay_emulator.stack.models.operators.call import (
    OPERATORS,
    SPOKEN_OPSET,
    NotConstantError,
)
from gpureplay_emulator.stack.models.problems import Problems, as_value_error, first_line
from gpureplay_emulator.stack.tensor import Tensor

MAX_NODES = 100_000
"""With functions expanded, and loops unrolled."""
SHAPE_ONLY = ("Shape", "Size", "EyeLike")

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_SIZED_BY_DATA = ("NonZero", "Unique", "Compress", "NonMaxSuppression")
_SMALLEST_KEPT_NARROW = 1024
_MOST_FOLDED = 2 * MAX_MEMORY


class Analysis:
    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.unknown: set[str] = set()
        """What a problem keeps from being worked out."""
        self.nodes: list[Node] = []
        self.producers: dict[str, Node] = {}
        """Of constants too."""
        self.problems = Problems()
        self.taken: set[str] = set()
        """The names that a new value may not have."""
        self._suffixes: Counter[str] = Counter()
        self._from_shapes: set[str] = set()
        self._count = self._folded = 0

    def refuse(self, subject: str, reason: str, outputs: Iterable[str]) -> None:
        self.problems.add(subject, reason)
        self.unknown.update(outputs)

    @contextmanager
    def noting(self, subject: str, outputs: Sequence[str]) -> Iterator[None]:
        """Note what goes wrong inside as the subject's problem, and go on."""
        try:
            with as_value_error():
                yield
        except NotConstantError as error:
            pins = " ".join(f"--constant {name}=VALUE" for name in self._inputs_behind(error.names))
            self.refuse(subject, f"{error}; to fix it for every run, give {pins}", outputs)
        except (ValueError, onnx.checker.ValidationError) as error:
            self.refuse(subject, first_line(error), outputs)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self.taken:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem] + 1}"
        self.taken.add(name)
        return name

    def constant(self, stem: str, array: Array) -> str:
        self.values[name := self.fresh(stem)] = array
        return name

    def make(
        self,
        name: str,
        operator: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        **attributes: Any,
    ) -> None:
        """Add a node of our own making."""
        self.add(Node(name, operator, SPOKEN_OPSET, tuple(inputs), tuple(outputs), attributes))

    def folds(self, operator: str, inputs: Iterable[str]) -> bool:
        """Whether its results are constants, or would be if every shape were known."""
        known = (
            n in self._from_shapes or isinstance(self.values.get(n), np.ndarray)
            for n in inputs
            if n
        )
        return not operator.startswith(_RANDOM) and (operator in SHAPE_ONLY or all(known))

    def reserve(self, nodes: int) -> None:
        if self._count + nodes > MAX_NODES:
            raise ValueError(f"it brings the model to more than {MAX_NODES:,} nodes")

    def add(self, node: Node) -> None:
        """Raises `ValueError`, or whatever else `noting` expects."""
        self.reserve(1)
        self._count += 1
        inputs, folds = (
            [name for name in node.inputs if name],
            self.folds(node.operator, node.inputs),
        )
        for missing in (n for n in inputs if n not in self.values and n not in self.unknown):
            raise ValueError(f"nothing computes '{missing}' before it")
        for repeated in (n for n in node.outputs if n in self.values):
            raise ValueError(f"'{repeated}' has a value already")
        is_blocked = not self.unknown.isdisjoint(inputs)
        if not folds and node.operator not in OPERATORS:
            if node.operator not in SIZED_BY_VALUES:
                raise ValueError(_why_not(node.operator))
            if not is_blocked:
                raise NotConstantError(*(n for n in inputs if isinstance(self.values[n], Tensor)))
        if is_blocked:
            self.unknown.update(node.outputs)
            self._from_shapes.update(node.outputs if folds else ())
            return
        if folds and not self._stays_narrow(node):
            self._fold(node, inputs)
        else:
            _check_types(node, self.values)
            results, plan = try_out(node, self.values)
            self.values.update(results)
            self.nodes.append(node := evolve(node, is_view=not plan.runs))
        self.producers.update(dict.fromkeys(node.outputs, node))

    def _fold(self, node: Node, inputs: list[str]) -> None:
        results = fold(node, {name: _as_array(self.values[name]) for name in inputs})
        self._folded += sum(array.nbytes for array in results.values())
        if self._folded > _MOST_FOLDED:
            raise ValueError(f"the model computes over {format_size(_MOST_FOLDED)} of constants")
        self.values.update(results)

    def _stays_narrow(self, node: Node) -> bool:
        """Weights that come quantised or as float16 are widened on the GPU, to keep their size."""
        if node.operator not in ("Cast", "DequantizeLinear"):
            return False
        given = [self.values[name] for name in node.inputs if name]
        if given[0].size < _SMALLEST_KEPT_NARROW or any(
            str(v.dtype) not in ELEMENTS for v in given
        ):
            return False
        widens = given[0].dtype == "float16" and node.attributes.get("to") == onnx.TensorProto.FLOAT
        return widens or node.operator == "DequantizeLinear"

    def _inputs_behind(self, names: Iterable[str]) -> list[str]:
        seen, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in seen and isinstance(self.values.get(name), Tensor):
                seen.add(name)
                pending += self.producers[name].inputs if name in self.producers else ()
        return sorted(seen - self.producers.keys())


def _why_not(operator: str) -> str:
    if operator in _SIZED_BY_DATA:
        return "the shape of its result depends on its input, and a recording's are fixed"
    if operator.startswith(_RANDOM):
        return "it draws random numbers, and a recording does the same each time"
    domain = operator.rpartition(".")[0]
    return (
        f"this operator of the domain '{domain}' is not supported"
        if domain
        else "the operator is not supported"
    )


def _check_types(node: Node, values: dict[str, Value]) -> None:
    """Inputs that the standard gives one type must have one."""
    if not onnx.defs.has(node.operator, node.opset):
        return
    formals, first_of = onnx.defs.get_schema(node.operator, node.opset).inputs, dict[str, str]()
    for position, name in enumerate(node.inputs):
        kind = formals[min(position, len(formals) - 1)].type_str
        if not name or kind.startswith("tensor"):
            continue
        first = first_of.setdefault(kind, name)
        if (ours := values[name].dtype) != (theirs := values[first].dtype):
            raise ValueError(f"'{name}' holds {ours} values, and '{first}' {theirs}")


def _as_array(value: Value) -> Array:
    """A constant as it is, or for a tensor an array of its shape that takes no memory."""
    if isinstance(value, Tensor):
        return np.broadcast_to(np.zeros((), value.dtype), value.shape)
    return value


def type_number(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
