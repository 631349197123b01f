"""Puts lists of ONNX nodes in order, and copies them under other names."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import onnx


def subgraphs(proto: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in proto.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def names_used(proto: onnx.NodeProto) -> set[str]:
    """Its inputs, and what its subgraphs take from around them."""
    names = set(proto.input)
    for graph in subgraphs(proto):
        inside = {value.name for value in graph.output}.union(*map(names_used, graph.node))
        own = {value.name for value in (*graph.input, *graph.initializer)}
        names |= inside - own.union(*(node.output for node in graph.node))
    return names - {""}


def in_order(
    protos: Sequence[onnx.NodeProto], outputs: Iterable[str]
) -> tuple[list[int], set[str]]:
    """The nodes that the outputs depend on, each after those that it needs, and the names they use.

    Otherwise they keep their order. Nodes in a circle come last.
    """
    makers, needed, uses = defaultdict[str, list[int]](list), set(outputs), dict[int, set[str]]()
    for index, proto in enumerate(protos):
        for name in proto.output:
            makers[name].append(index)
    pending = list(needed)
    while pending:
        for index in (n for n in makers[pending.pop()] if n not in uses):
            uses[index] = names_used(protos[index])
            pending += uses[index] - needed
            needed |= uses[index]

    waiting = {
        index: {n for name in names for n in makers[name][:1]} for index, names in uses.items()
    }
    followers = defaultdict[int, list[int]](list)
    for index, earlier in waiting.items():
        for other in earlier:
            followers[other].append(index)
    order, ready = [], sorted(index for index, earlier in waiting.items() if not earlier)
    while ready:
        order.append(done := heapq.heappop(ready))
        for follower in followers[done]:
            waiting[follower].remove(done)
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    return order + sorted(index for index, earlier in waiting.items() if earlier), needed


def rename(
    proto: onnx.NodeProto, names: Mapping[str, str], attributes: Mapping[str, onnx.AttributeProto]
) -> None:
    """In place, in its subgraphs too. `attributes` are those of the function that it is part of."""
    for listed in (proto.input, proto.output):
        listed[:] = [names.get(name, name) for name in listed]
    for attribute in [each for each in proto.attribute if each.ref_attr_name]:
        if (given := attributes.get(attribute.ref_attr_name)) is None:
            proto.attribute.remove(attribute)
        else:
            own_name = attribute.name
            attribute.CopyFrom(given)
            attribute.name = own_name
    for graph in subgraphs(proto):
        for value in (*graph.input, *graph.initializer, *graph.output):
            value.name = names.get(value.name, value.name)
        for inner in graph.node:
            rename(inner, names, attributes)
