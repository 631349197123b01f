"""Merges a node into the one before it, where that saves a pass over memory."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from attrs import evolve

from gpureplay.replayer.arrays import Array
from gpureplay_emulator.stack.models.graph import UNLIMITED, Graph, Node, Value
from gpureplay_emulator.stack.models.operators.call import MICROSOFT
from gpureplay_emulator.stack.models.operators.elementwise import clip_bounds

_PRODUCTS = {"Conv": "QLinearConv", "Gemm": f"{MICROSOFT}.QGemm", "MatMul": "QLinearMatMul"}
"""Each with the operator that does the same to quantised numbers."""


def fuse(graph: Graph, producers: Mapping[str, Node]) -> Graph:
    """`producers` has the node of each value, and of those constants that were folded."""
    merger, nodes = _Merger(graph, producers), _needed(graph, graph.nodes)
    uses = Counter(
        [*graph.outputs, *graph.state.values(), *(n for node in nodes for n in node.inputs)]
    )
    merged: list[Node] = []
    places: dict[str, int] = {}
    for node in map(merger.with_narrow_weights, nodes):
        index = places.get(node.inputs[0]) if uses[node.inputs[0]] == 1 else None
        if index is not None and (both := merger.merge(merged[index], node)):
            merged[index] = evolve(both, outputs=node.outputs)
        else:
            index = len(merged)
            merged.append(node)
        places[node.outputs[0]] = index
    nodes = _needed(graph, merged)
    used = {
        *graph.outputs,
        *graph.state.values(),
        *(name for node in nodes for name in node.inputs),
    }
    kept = {name: array for name, array in merger.constants.items() if name in used}
    return evolve(graph, nodes=tuple(nodes), constants=kept)


def _needed(graph: Graph, nodes: tuple[Node, ...] | list[Node]) -> list[Node]:
    needed, kept = {*graph.outputs, *graph.state.values()}, []
    for node in reversed(nodes):
        if not needed.isdisjoint(filter(None, node.outputs)):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


class _Quantised(NamedTuple):
    """The inputs of a QuantizeLinear or a DequantizeLinear."""

    data: str
    scale: str
    zero: str


class _Merger:
    def __init__(self, graph: Graph, producers: Mapping[str, Node]) -> None:
        self.constants = dict(graph.constants)
        self._tensors = graph.tensors
        self._producers = producers

    def with_narrow_weights(self, node: Node) -> Node:
        """A product's loads widen float16 by themselves."""
        cast = self._producers.get(node.inputs[1]) if node.operator in _PRODUCTS else None
        if (
            cast
            and cast.operator == "Cast"
            and cast.outputs[0] in self._tensors
            and cast.inputs[0] in self.constants
        ):
            return evolve(node, inputs=(node.inputs[0], cast.inputs[0], *node.inputs[2:]))
        return node

    def merge(self, first: Node, second: Node) -> Node | None:
        if first.operator not in _PRODUCTS or not self._has_constant_parameters(second):
            return None
        dtype = self._tensors[second.inputs[0]].dtype
        if second.operator == "QuantizeLinear":
            return self._on_integers(first, second)
        if first.limits != UNLIMITED or "float" not in dtype:
            return None
        match second.operator:
            case "Relu":
                return evolve(first, limits=(0.0, math.inf))
            case "Clip":
                given = zip((*second.inputs[1:], "", ""), clip_bounds(dtype).items(), strict=False)
                low, high = (
                    self.constants[name].item() if name else second.attributes.get(attribute, none)
                    for name, (attribute, none) in given
                )
                return (
                    None
                    if math.isnan(low) or math.isnan(high)
                    else evolve(first, limits=(low, high))
                )
            case "BatchNormalization" if first.operator == "Conv" and self._has_constant_parameters(
                first
            ):
                return self._with_batch_norm(first, second) if dtype == "float32" else None
        return None

    def _value(self, name: str) -> Value:
        return self._tensors[name] if name in self._tensors else self.constants[name]

    def _has_constant_parameters(self, node: Node) -> bool:
        return all(name in self.constants for name in node.inputs[1:] if name)

    def _with_batch_norm(self, conv: Node, norm: Node) -> Node:
        weights, *bias = (self.constants[name] for name in conv.inputs[1:] if name)
        scale, shift, mean, variance = (self.constants[name].ravel() for name in norm.inputs[1:])
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
            folded = weights * factor.reshape(-1, *[1] * (weights.ndim - 1))
            offsets = (sum(bias) - mean) * factor + shift
        names = f"{norm.outputs[0]} (folded weights)", f"{norm.outputs[0]} (folded bias)"
        self.constants.update(zip(names, (folded, offsets.astype(np.float32)), strict=True))
        return evolve(conv, inputs=(conv.inputs[0], *names))

    def _on_integers(self, product: Node, quantise: Node) -> Node | None:
        """A product between DequantizeLinear and QuantizeLinear stands for one of integers."""
        option, bias_name = product.attributes.get, "".join(product.inputs[2:])
        filters_axis = 0 if product.operator == "Conv" or option("transB") else 1
        x, weights, bias = (
            self._behind(name, axis)
            for name, axis in zip(
                (*product.inputs[:2], bias_name), (None, filters_axis, 0), strict=True
            )
        )
        result = self._parameters(quantise, None)
        if not (x and weights and result) or (option("alpha", 1), option("beta", 1)) != (1, 1):
            return None
        a, b, y = (self._value(name) for name in (x.data, weights.data, quantise.outputs[0]))
        if any(str(each.dtype) not in ("int8", "uint8") for each in (a, b, y)) or not result.zero:
            return None
        if product.operator != "Conv" and (len(a.shape) < 2 or len(b.shape) != 2):
            return None
        if bias_name and not (bias and self._is_in_units_of(bias, x, weights)):
            return None
        extra = (bias.data,) if bias else ()
        ending = result.scale, result.zero
        rest = (*(extra or ("",)), *ending) if product.operator == "Gemm" else (*ending, *extra)
        return evolve(product, operator=_PRODUCTS[product.operator], inputs=(*x, *weights, *rest))

    def _behind(self, name: str, axis: int | None) -> _Quantised | None:
        node = self._producers.get(name) if name else None
        return (
            self._parameters(node, axis) if node and node.operator == "DequantizeLinear" else None
        )

    def _parameters(self, node: Node, axis: int | None) -> _Quantised | None:
        """If they are constants: one of each, or else one for each place on that axis."""
        if not self._has_constant_parameters(node) or node.attributes.get("block_size"):
            return None
        found = _Quantised(*(*node.inputs, "")[:3])
        scale: Array = self.constants[found.scale]
        is_along = axis is not None and node.attributes.get("axis", 1) == axis
        return found if (scale > 0).all() and (scale.size == 1 or is_along) else None

    def _is_in_units_of(self, bias: _Quantised, x: _Quantised, weights: _Quantised) -> bool:
        own, first, second = (self.constants[each.scale].ravel() for each in (bias, x, weights))
        data, zero = self.constants.get(bias.data), self.constants.get(bias.zero, np.zeros(1))
        return (
            data is not None
            and data.dtype == np.int32
            and not zero.any()
            and np.allclose(own, first * second, 1e-5, 0)
        )
