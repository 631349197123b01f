"""Spells LiteRT's tensors in ONNX's terms.

LiteRT's pictures have their channels last, and ONNX's first, so a tensor is transposed when an
operator asks for it the other way. A quantised operator becomes a float one between a
DequantizeLinear and a QuantizeLinear, which `fusion.py` joins up again.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from gpureplay_emulator.stack.models.analysis import Analysis, type_number
from gpureplay_emulator.stack.models.litert.reading import LiteOperator, LiteTensor
from gpureplay_emulator.stack.models.operators.call import NotConstantError, supported_type
from gpureplay_emulator.stack.tensor import Shape, Tensor

Order: TypeAlias = tuple[int, ...]
"""LiteRT's axes, in the order that a value has them. Empty if that is LiteRT's own."""

CHANNELS_FIRST = 0, 3, 1, 2

_LONGEST_STEM = 60
_ACTIVATION_LIMITS = {2: (-1, 1), 3: (0, 6)}


class Builder:
    def __init__(
        self, analysis: Analysis, tensors: Sequence[LiteTensor], inputs: Mapping[int, str]
    ) -> None:
        self.analysis, self.tensors = analysis, tensors
        self.node_name = self.stem = ""
        self.held: dict[int, dict[Order, str]] = {n: {(): name} for n, name in inputs.items()}
        """The values of each tensor that has been computed. The first is the original."""
        self.widened: dict[int, int] = {}
        """The tensors that are just another's real numbers, which are made only when needed."""

    def begin(self, node_name: str, result: int) -> None:
        self.node_name = node_name
        self.stem = self.tensors[result].name.partition(";")[0][-_LONGEST_STEM:]

    def nodes(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """An input that is no name is a constant. The results' names are returned."""
        analysis = self.analysis
        names = [
            n if isinstance(n, str) else analysis.constant(f"{self.stem}.constant", _array(n))
            for n in inputs
        ]
        results = [analysis.fresh(f"{self.stem}.{operator}") for _ in range(count)]
        analysis.make(self.node_name, operator, names, results, **attributes)
        return results

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.nodes(operator, 1, *inputs, **attributes)[0]

    def order_of(self, index: int) -> Order:
        return (
            next(iter(self.held.get(index, [()])))
            if index not in self.widened
            else self.order_of(self.widened[index])
        )

    def raw(self, index: int, order: Order = ()) -> str:
        """As it is stored. With fewer axes than the order has, it gets more in front."""
        if index in self.widened:
            return self.real(self.widened[index], order)
        if index not in self.held:
            tensor = self.tensors[index]
            supported_type(
                np.dtype(tensor.dtype) if tensor.data is not None else _known_type(tensor)
            )
            if tensor.data is None:
                raise ValueError(f"nothing computes '{tensor.name}' before it")
            self.held[index] = {
                (): self.analysis.constant(tensor.name[-_LONGEST_STEM:], tensor.data)
            }
        forms = self.held[index]
        if order not in forms:
            have, name = next(iter(forms.items()))
            shape = self.analysis.values[name].shape
            if len(shape) < len(order):
                name = self.node("Reshape", name, [1] * (len(order) - len(shape)) + list(shape))
            axes = order or range(len(have))
            forms[order] = self.node(
                "Transpose", name, perm=[have.index(n) if have else n for n in axes]
            )
        return forms[order]

    def real(self, index: int, order: Order = ()) -> str:
        return self.dequantised(self.raw(index, order), self.tensors[index], order)

    def dequantised(self, name: str, tensor: LiteTensor, order: Order = ()) -> str:
        dtype = self.analysis.values[name].dtype
        if tensor.scale is None or "int" not in str(dtype):
            return self.cast(name, "float32") if dtype == "float16" else name
        axis = (
            order.index(tensor.axis + len(order) - len(tensor.shape))
            if order and tensor.scale.size > 1
            else tensor.axis
        )
        return self.node("DequantizeLinear", name, *_parameters(tensor), axis=axis)

    def stored(self, name: str, tensor: LiteTensor) -> str:
        """A result as the tensor holds it."""
        if tensor.scale is not None and "float" in str(self.analysis.values[name].dtype):
            if tensor.scale.size > 1:
                raise ValueError("a result with several scales is not supported")
            return self.node("QuantizeLinear", name, *_parameters(tensor))
        return self.cast(name, supported_type(_known_type(tensor)))

    def cast(self, name: str, dtype: str) -> str:
        return (
            name
            if self.analysis.values[name].dtype == dtype
            else self.node("Cast", name, to=type_number(dtype))
        )


def _known_type(tensor: LiteTensor) -> np.dtype[Any]:
    if tensor.dtype not in np.sctypeDict or tensor.dtype in ("int4", "bfloat16"):
        raise ValueError(f"the GPU has no {tensor.dtype} values")
    return np.dtype(tensor.dtype)


def _parameters(tensor: LiteTensor) -> list[Any]:
    return [
        each.reshape(()) if each.size == 1 else each
        for each in (tensor.scale, tensor.zero)
        if each is not None
    ]


def _array(given: Any) -> Any:
    """Python's numbers as the types that ONNX's operators take."""
    if isinstance(given, np.ndarray | np.generic):
        return np.asarray(given)
    return np.array(given, np.float32 if isinstance(given, float) else np.int64)


@frozen
class Step:
    """What the translation of one operator works with."""

    builder: Builder
    operator: LiteOperator
    moves: bool
    """It only moves elements, and their scale stays, so they need not be dequantised."""

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.builder.node(operator, *inputs, **attributes)

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.options.get(name, default)

    def has(self, position: int) -> bool:
        return position < len(self.operator.inputs) and self.operator.inputs[position] >= 0

    def index(self, position: int) -> int:
        if not self.has(position):
            raise ValueError(f"it lacks its input {position}")
        return self.operator.inputs[position]

    def input(self, position: int, order: Order = ()) -> str:
        return (self.builder.raw if self.moves else self.builder.real)(self.index(position), order)

    def inputs(self, order: Order = ()) -> list[str]:
        return [self.input(position, order) for position in range(len(self.operator.inputs))]

    def order(self) -> Order:
        """For an operator that any order suits: channels first, if some input has them so."""
        return max(map(self.builder.order_of, self.operator.inputs), key=len)

    def shape(self, name: str) -> Shape:
        return self.builder.analysis.values[name].shape

    def numbers(self, position: int) -> list[Any]:
        name = self.builder.raw(self.index(position))
        if isinstance(value := self.builder.analysis.values[name], Tensor):
            raise NotConstantError(name)
        if value.size > 1 << 16:
            raise ValueError(f"its input {position} is too long for a list of settings")
        return list(value.ravel().tolist())

    def activated(self, name: str) -> str:
        match code := self.option("FusedActivationFunction"):
            case 0:
                return name
            case 1 | 4:
                return self.node("Relu" if code == 1 else "Tanh", name)
            case 2 | 3:
                return self.clipped(name, *_ACTIVATION_LIMITS[code])
        raise ValueError(f"its activation {code} is not supported")

    def clipped(self, name: str, *limits: float) -> str:
        dtype = self.builder.analysis.values[name].dtype
        return self.node("Clip", name, *(np.array(limit).astype(dtype) for limit in limits))

    def give(self, name: str, order: Order = (), position: int = 0) -> None:
        builder, index = self.builder, self.operator.outputs[position]
        builder.held[index] = {order: builder.stored(name, builder.tensors[index])}
