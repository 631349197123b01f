"""What an operator sees of its node, and the registry of operators."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.replayer.arrays import Array
from gpureplay.text import format_size
from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import Launcher, View, constant
from gpureplay_emulator.stack.library.elementwise import apply
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Finish, Formula
from gpureplay_emulator.stack.models.graph import UNLIMITED, Node, Value
from gpureplay_emulator.stack.tensor import Tensor

MICROSOFT = "com.microsoft"
MAX_ELEMENTS = MAX_MEMORY // 4
SPOKEN_OPSET = 21
"""That of the nodes that we make ourselves."""


class NotConstantError(ValueError):
    def __init__(self, *names: str) -> None:
        super().__init__(f"'{names[0]}' must be a constant")
        self.names = names


@frozen
class Call:
    """An operator is given this, launches kernels, and returns results or raises `ValueError`."""

    gpu: Launcher
    node: Node
    inputs: Sequence[Value | None]
    tail: Finish = AS_IT_IS

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attributes.get(name, default)

    def wants(self, output: int) -> bool:
        return any(self.node.outputs[output:][:1])

    def value(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def tensor(self, position: int) -> Tensor:
        tensor = self.optional_tensor(position)
        if tensor is None:
            raise ValueError(f"it lacks its input {position}")
        return tensor

    def optional_tensor(self, position: int) -> Tensor | None:
        value = self.value(position)
        if value is None or isinstance(value, Tensor):
            return value
        tensor, name = self.upload(value), self.node.inputs[position]
        return self.gpu.name(tensor, name) if name else tensor

    def tensors(self) -> list[Tensor]:
        return [self.tensor(n) for n, value in enumerate(self.inputs) if value is not None]

    def upload(self, value: Value) -> Tensor:
        if isinstance(value, Tensor):
            return value
        return constant(self.gpu, value, supported_type(value.dtype))

    def constant(self, position: int) -> Array | None:
        value = self.value(position)
        if isinstance(value, Tensor):
            raise NotConstantError(self.node.inputs[position])
        return value

    def setting(self, position: int, attribute: str = "") -> list[Any] | None:
        """Numbers that shape the result: a constant input, or in older opsets an attribute."""
        value = self.constant(position)
        given = self.attribute(attribute) if value is None else value
        return None if given is None else list(np.ravel(given).tolist())

    def apply(
        self,
        formula: Formula,
        *operands: Tensor | View,
        settings: tuple[Hashable, ...] = (),
        dtype: str | None = None,
    ) -> Tensor:
        return apply(self.gpu, formula, *operands, settings=settings, dtype=dtype)

    def packed(self, view: View) -> Tensor:
        """Its elements in row-major order, copied unless they lie so already."""
        axes = zip(view.shape, view.strides, View.of(view.pointer).strides, strict=True)
        in_order = all(size == 1 or ours == dense for size, ours, dense in axes)
        return view.pointer if in_order else self.apply(formulas.identity, view)

    def run(self, operator: str, *inputs: Value | list[int] | None, **attributes: Any) -> Tensor:
        """The first result of another operator, so that one can be made of others."""
        node = Node(self.node.name, operator, SPOKEN_OPSET, ("",) * len(inputs), ("y",), attributes)
        values = [np.array(each, np.int64) if isinstance(each, list) else each for each in inputs]
        results = OPERATORS[operator](Call(self.gpu, node, values))
        return self.upload(results[0] if isinstance(results, list) else results)

    def finished(self, finish: Finish = AS_IT_IS) -> Finish:
        """With the nodes that have joined this one."""
        if self.node.limits != UNLIMITED:
            finish = finish.then(formulas.clamp, settings=self.node.limits)
        return finish.then(self.tail.chain, *self.tail.operands) if self.node.tail else finish


Operator: TypeAlias = Callable[[Call], Value | list[Any]]

OPERATORS: dict[str, Operator] = {}
"""By name. One of another domain than the standard's has that, and a dot, in front."""


def implements(*names: str) -> Callable[[Operator], Operator]:
    def register(operator: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names, operator))
        return operator

    return register


def supported_type(dtype: np.dtype[Any]) -> str:
    if dtype.name not in ELEMENTS:
        raise ValueError(f"the GPU has no {'text' if dtype.kind in 'OSU' else dtype.name} values")
    return dtype.name


def type_numbered(number: int) -> str:
    """The type that an attribute names by ONNX's number for it."""
    from onnx.helper import tensor_dtype_to_np_dtype

    return supported_type(tensor_dtype_to_np_dtype(number))


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} among {rank}")
    return axis % rank


def axes_of(axes: Sequence[int] | None, rank: int) -> list[int]:
    """The axes counted from the front, or all of them for None."""
    chosen = [axis_of(axis, rank) for axis in (range(rank) if axes is None else axes)]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"the axes {list(axes or ())} repeat")
    return chosen


def along(axis: int, rank: int, x: Tensor) -> Tensor:
    """One number, or one for each place on an axis, shaped to broadcast so."""
    return (
        x.reshape() if x.size == 1 else x.reshape(x.size, *[1] * (rank - 1 - axis_of(axis, rank)))
    )


def one_of(call: Call, attribute: str, choices: dict[str, Any], default: str) -> Any:
    if (given := call.attribute(attribute, default)) not in choices:
        raise ValueError(f"there is no {attribute} '{given}'")
    return choices[given]


def check_size(elements: int, what: str = "result") -> None:
    """Refuse a tensor or a table that no recording could hold, before anything is made for it."""
    if elements > MAX_ELEMENTS:
        raise ValueError(f"its {what} is larger than {format_size(MAX_MEMORY)}")
