"""The values of a gang: which differ between its threads, and how addresses do.

An address is kept as the first thread's, and each thread's offset from that. In a loop the offsets
seldom change, so LLVM takes them out of it, and one scalar is left to check and to load from.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gpureplay_emulator.shader.compiler.context import GANG
from gpureplay_emulator.shader.compiler.graph import Chain, Node
from gpureplay_emulator.shader.compiler.operations import operate
from gpureplay_emulator.shader.compiler.packing import Pack
from gpureplay_emulator.shader.compiler.text import Term, Writer
from gpureplay_emulator.shader.compiler.values import Carrier, Values
from gpureplay_emulator.shader.ir import Op, System, Type

OWN_TO_A_THREAD = (System.LOCAL_X, System.GLOBAL_X, System.STACK_BASE)


class Line(NamedTuple):
    first: Term
    offsets: Term


class GangValues(Values):
    """A line's key is an integer, or the two halves of one."""

    def __init__(self, out: Writer, chains: dict[int, Chain], addresses: list[Node]) -> None:
        super().__init__(out, list(chains.values()), 1)
        self.varying = _find_varying(chains, self._packs | self._pairs)
        self._lines: dict[Pack, Line] = {}
        self._linear: set[Pack] = set()
        pending: list[Pack] = [(address,) for address in addresses]
        while pending:
            key = self._whole(pending.pop())
            if key not in self._linear and (sources := list(self._linear_sources(key))):
                self._linear.add(key)
                pending += sources

    def line(self, key: Pack) -> Line:
        out, key = self._out, self._whole(key)
        if key in self._lines:
            return self._lines[key]
        value = self.joined(key) if len(key) == 2 else self.bits(key)
        first = out.lane(value, 0)
        if value.width == 1:
            return Line(first, first._replace(width=GANG).literal(0))
        return Line(first, out.binary("sub", value, out.spread(first, GANG)))

    def hold_line(self, key: Pack, line: Line) -> None:
        self._lines[key] = line
        value = self._out.binary("add", self._out.spread(line.first, GANG), line.offsets)
        super().hold_phi(key, {value.element if len(key) == 2 else "i32": value})

    def extent(self, line: Line) -> Term:
        """The largest offset. A negative one is so large that every check fails."""
        return self._out.reduce("umax", line.offsets)

    def agreed(self, value: Term) -> Term:
        """The first thread's value, which the others must have too."""
        out, first = self._out, self._out.lane(value, 0)
        if value.width > 1:
            out.unless(
                out.everywhere(out.binary("icmp eq", value, out.spread(first, GANG))), "bail"
            )
        return first

    def carriers(self, pack: Pack) -> list[Carrier]:
        if pack not in self._linear:
            return super().carriers(pack)
        element = "i64" if len(pack) == 2 else "i32"
        return [Carrier("first", element, 1), Carrier("offsets", element, GANG)]

    def hold_phi(self, pack: Pack, forms: dict[str, Term]) -> None:
        if pack in self._linear:
            self.hold_line(pack, Line(**forms))
        else:
            super().hold_phi(pack, forms)

    def carried(self, incoming: Pack, pack: Pack, form: str) -> Term:
        if pack in self._linear:
            return self.line(incoming)[Line._fields.index(form)]
        return super().carried(incoming, pack, form)

    def compute(self, node: Node) -> None:
        if (node,) not in self._linear:
            super().compute(node)
            return
        assert node.op is not None
        out, lines = self._out, [self.line((arg,)) for arg in node.args]
        first = operate(out, node.op, node.type, 0, [line.first for line in lines])
        op, offsets = node.op, [line.offsets for line in lines]
        if op in (Op.MUL, Op.SHL):
            fixed = int(node.args[0] in self.varying)
            offsets[fixed] = self.bits((node.args[fixed],), wide=True)
        elif op in (Op.ZEXT, Op.SEXT):  # No thread may lie beyond where the integer wraps around.
            start = out.binary("xor", lines[0].first, (op is Op.SEXT) << 31)
            room = out.binary("xor", self.extent(lines[0]), -1)
            out.unless(out.binary("icmp ule", start, room), "bail")
            op = Op.ZEXT
        self.hold_line((node,), Line(first, operate(out, op, node.type, 0, offsets)))

    def _whole(self, key: Pack) -> Pack:
        """The same integer, as it was before it was taken apart or put together."""
        match key:
            case [Node(op=Op.PACK, args=[low, high])] if self._pairs.get(low) == (low, high):
                return low, high
            case [Node(op=Op.LOW, args=[a]), Node(op=Op.HIGH, args=[b])] if a is b:
                return self._whole((a,))
        return key

    def _linear_sources(self, key: Pack) -> Iterator[Pack]:
        """The integers that this one's line follows from, if it does."""
        node = key[0]
        if node not in self.varying or self.is_packed(node) or node in self._floats:
            return
        if node.op is None and self._pairs.get(node, (node,)) == key:
            yield from zip(*(half.args for half in key), strict=True)
        elif len(key) == 1 and self._keeps_lines(node):
            yield from ((arg,) for arg in node.args)

    def _keeps_lines(self, node: Node) -> bool:
        varies = [arg in self.varying for arg in node.args]
        return all(each.type >= Type.I32 for each in (node, *node.args)) and (
            node.op in (Op.ADD, Op.SUB, Op.LOW, Op.ZEXT, Op.SEXT)
            or (node.op is Op.MUL and not all(varies))
            or (node.op is Op.SHL and not varies[1])
        )


def _find_varying(chains: dict[int, Chain], packs: dict[Node, Pack]) -> set[Node]:
    """Threads that branch apart leave the gang, so only the flow of data counts."""
    followers = {node: list(pack) for node, pack in packs.items()}
    pending = []
    for chain in chains.values():
        for node in chain.nodes:
            for arg in node.args:
                followers.setdefault(arg, []).append(node)
            if node.op is Op.SYSTEM and node.imm in OWN_TO_A_THREAD:
                pending.append(node)
        for edge in chain.exits:
            for register, phi in chains[edge.target].phis.items():
                followers.setdefault(edge.registers[register], []).append(phi)
        for phi in chain.phis.values():
            followers.setdefault(phi, []).extend(a for a in phi.args if a.op is Op.REGISTER)
    varying: set[Node] = set()
    while pending:
        if (node := pending.pop()) not in varying:
            varying.add(node)
            pending += followers.get(node, ())
    return varying
