"""Gathers elementwise nodes into the kernel that feeds them, so that there are fewer jobs.

Only float32 is gathered, since a narrower result would no longer be rounded between two nodes.
"""

from collections import defaultdict
from collections.abc import Sequence

from attrs import evolve

from gpureplay_emulator.stack.models.graph import Graph, Node, Tail
from gpureplay_emulator.stack.models.operators.elementwise import FORMULAS, can_be_in_a_tail
from gpureplay_emulator.stack.tensor import Shape

_MOST_NODES = 10
_PRODUCTS = ("Conv", "Gemm", "MatMul")


def gather_tails(graph: Graph) -> Graph:
    """A group of nodes runs where its last one did, when all that it reads is there."""
    users = defaultdict[str, set[Node | None]](set)
    for name in (*graph.outputs, *graph.state.values()):
        users[name].add(None)
    groups: dict[Node | None, list[Node]] = {}
    products = []
    for node in reversed(graph.nodes):
        if can_be_in_a_tail(node) and _is_float32(graph, node):
            group = _only_group(users[node.outputs[0]], groups)
            groups[node] = group if group and len(group) < _MOST_NODES else []
            groups[node].insert(0, node)
        elif node.operator in _PRODUCTS and _is_float32(graph, node):
            products.append(node)
        for name in node.inputs:
            users[name].add(node)
    for node in products:
        group = _only_group(users[node.outputs[0]], groups)
        if group and can_be_in_a_tail(group[0]) and _can_lead(graph, node, group):
            group.insert(0, node)
            groups[node] = group
    nodes = []
    for node in graph.nodes:
        if (group := groups.get(node, [node]))[-1] is node:
            while len(group) > 1 and group[0].operator not in (*FORMULAS, *_PRODUCTS):
                nodes.append(group[0])
                group = group[1:]
            nodes.append(_as_one(group))
    return evolve(graph, nodes=tuple(nodes))


def _is_float32(graph: Graph, node: Node) -> bool:
    result = graph.tensors.get(node.outputs[0])
    return result is not None and result.dtype == "float32" and bool(result.size)


def _only_group(users: set[Node | None], groups: dict[Node | None, list[Node]]) -> list[Node]:
    """The group that all users are in the tail of, or else none."""
    found = [groups.get(user, []) if user and can_be_in_a_tail(user) else [] for user in users]
    return found[0] if found and all(group is found[0] for group in found) else []


def _can_lead(graph: Graph, product: Node, group: Sequence[Node]) -> bool:
    def shape(name: str) -> Shape:
        return (graph.tensors.get(name) or graph.constants[name]).shape

    result = shape(product.outputs[0])
    if result != shape(group[-1].outputs[0]) or min(len(shape(n)) for n in product.inputs[:2]) < 2:
        return False
    # A convolution steps through an operand's positions evenly, if at all.
    space = result[2:] if product.operator == "Conv" else ()
    ends = (shape(name)[-len(space) :] for name in _operands([product, *group]) if space)
    return all(end == space or set(end) <= {1} for end in ends)


def _operands(group: Sequence[Node]) -> tuple[str, ...]:
    made = {node.outputs[0] for node in group}
    return tuple(dict.fromkeys(n for node in group[1:] for n in node.inputs if n not in made))


def _as_one(group: Sequence[Node]) -> Node:
    first, *others = group
    if not others:
        return first
    tail = Tail(first.outputs[0], tuple(others), _operands(group))
    return evolve(first, outputs=others[-1].outputs, tail=tail)
