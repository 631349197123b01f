"""Skips a long calculation from one word when the word is the same as last time.

Neighbouring threads often work out one factor over and over, such as a channel's inverse root.
"""

from collections.abc import Iterator

from gpureplay_emulator.shader.compiler.graph import Chain, Node
from gpureplay_emulator.shader.compiler.text import Term, Writer
from gpureplay_emulator.shader.compiler.values import Forms, Values
from gpureplay_emulator.shader.ir import MAY_FAULT, Op, Type

_FEWEST_NODES = 48
_MOST_MEMOS = 8
_SLOT_BYTES = 8


class Memos:
    """`size` bytes at `%memos`, zeroed, hold each calculation's last word and results."""

    def __init__(self, out: Writer, values: Values, chains: list[Chain]) -> None:
        self._out, self._values = out, values
        found = [pair for chain in chains for pair in _calculations(chain, values)]
        self._calculations = dict(found[:_MOST_MEMOS])
        self.members = {node for nodes in self._calculations.values() for node in nodes}
        self._wanted = {node for s in chains for node in _uses(s, self.members)}
        self.size = 0

    def emit_from(self, word: Node) -> None:
        """Emit any calculation from `word`, once it and its chain's constants have their values."""
        if word not in self._calculations:
            return
        out, values = self._out, self._values
        anew, done = out.fresh("b"), out.fresh("b")
        # The bit above the word tells it from the zero of a slot that was never used.
        key = out.binary("or", out.cast("zext", values.bits((word,)), "i64"), 1 << 32)
        key_slot = self._slot()
        same = out.binary("icmp eq", key, out.value("i64", 1, f"load i64, {key_slot}"))
        out.line(f"br {same}, label %{done}, label %{anew}")

        out.label(anew)
        for node in self._calculations[word]:
            values.compute(node)
        results = {n: values.held(n) for n in self._calculations[word] if n in self._wanted}
        offsets = {}
        for term in filter(None, (term for held in results.values() for term in held)):
            offsets[term] = self.size
            out.line(f"store {term}, {self._slot()}")
        out.line(f"store {key}, {key_slot}")
        out.line(f"br label %{done}")

        out.label(done)
        for node, held in results.items():
            values.hold((node,), Forms(*(t and self._load(t.element, offsets[t]) for t in held)))

    def _slot(self) -> Term:
        self.size += _SLOT_BYTES
        return self._out.at(Term("ptr", 1, "%memos"), self.size - _SLOT_BYTES)

    def _load(self, element: str, offset: int) -> Term:
        slot = self._out.at(Term("ptr", 1, "%memos"), offset)
        return self._out.value(element, 1, f"load {element}, {slot}")


def _calculations(chain: Chain, values: Values) -> Iterator[tuple[Node, list[Node]]]:
    """Each word with the nodes that follow from it and from constants alone, if they are many."""
    origins: dict[Node, Node] = {}
    following: dict[Node, list[Node]] = {}
    for node in chain.nodes:
        sources = {origins.get(arg, arg) for arg in node.args if arg.op is not Op.CONSTANT}
        plain = node.type in (Type.I32, Type.BOOL) and node.op not in (Op.WORD, *MAY_FAULT)
        if plain and len(sources) == 1 and not values.is_packed(node):
            origins[node] = sources.pop()
            following.setdefault(origins[node], []).append(node)
    for word, nodes in following.items():
        is_own = word.chain is chain and word.op is not None and word.type is Type.I32
        if is_own and word not in values.varying and len(nodes) >= _FEWEST_NODES:
            yield word, nodes


def _uses(chain: Chain, members: set[Node]) -> Iterator[Node]:
    for node in chain.nodes:
        if node not in members:
            yield from node.args
    for edge in chain.exits:
        yield from edge.registers.values()
    if chain.selector:
        yield chain.selector
