"""Emits a graph's nodes, and remembers the LLVM value of each: as bits, as a float, or both."""

from collections.abc import Callable
from typing import NamedTuple

from gpureplay_emulator.shader.builder import SIGN
from gpureplay_emulator.shader.compiler import floats
from gpureplay_emulator.shader.compiler.context import GANG
from gpureplay_emulator.shader.compiler.graph import Chain, Node
from gpureplay_emulator.shader.compiler.operations import bound, canonical_bits, operate
from gpureplay_emulator.shader.compiler.packing import Pack, find_packs, operands
from gpureplay_emulator.shader.compiler.text import Term, Writer
from gpureplay_emulator.shader.ir import FLOAT_OPERANDS, Op, Type


class Forms(NamedTuple):
    """A value as integer `bits`, as a float, or both. Without `bits`, its NaNs are canonical."""

    bits: Term | None = None
    real: Term | None = None


class Carrier(NamedTuple):
    """One of the LLVM phis that carry a pack into a chain."""

    form: str
    element: str
    width: int


class Values:
    """A value is a vector with an element for each thread of a warp.

    A warp of one leaves the host's vectors free for packs. Each lane of a pack is emitted on its
    own as well, and LLVM drops what goes unused. In a gang, a value that is `varying`, or asked
    for as `wide`, has each thread's in turn.
    """

    def __init__(self, out: Writer, chains: list[Chain], warp: int) -> None:
        self._out = out
        self._warp = warp
        self._packs = find_packs(chains) if warp == 1 else {}
        nodes = [node for s in chains for node in (*s.phis.values(), *s.nodes)]
        self._floats, self._canonical = floats.classify(nodes)
        self._flushed = floats.find_flushed(nodes, self._canonical)
        self._pairs = self._find_pairs(chains) if warp == 1 else {}
        self._held: dict[Pack, Forms] = {}
        self.varying: set[Node] = set()
        self.words: dict[Node, list[Term]] = {}
        """What each load or atomic gave."""

    def bits(self, pack: Pack, wide: bool = False) -> Term:
        if pack not in self._held:
            return self._gathered(self.bits, pack, wide)
        bits = self._held[pack].bits or canonical_bits(self._out, self.real(pack))
        return self._for_each_thread(bits, pack) if wide else bits

    def real(self, pack: Pack, wide: bool = False) -> Term:
        if pack not in self._held:
            return self._gathered(self.real, pack, wide)
        real = self._held[pack].real or self._out.cast("bitcast", self.bits(pack), "float")
        return self._for_each_thread(real, pack) if wide else real

    def joined(self, halves: Pack, wide: bool = False) -> Term:
        wide = wide or not self.varying.isdisjoint(halves)
        return operate(self._out, Op.PACK, Type.I64, 0, [self.bits((h,), wide) for h in halves])

    def held(self, node: Node) -> Forms:
        return self._held[node,]

    def is_packed(self, node: Node) -> bool:
        return node in self._packs

    def hold(self, pack: Pack, held: Forms) -> None:
        self._held[pack] = held
        if (count := len(pack)) > 1:
            for index, lane in enumerate(pack):
                self._held[lane,] = Forms(*(t and self._out.column(t, index, count) for t in held))

    def phi_packs(self, chain: Chain) -> list[Pack]:
        groups = (self._pairs.get(p) or self._packs.get(p, (p,)) for p in chain.phis.values())
        return list(dict.fromkeys(groups))

    def carriers(self, pack: Pack) -> list[Carrier]:
        threads = GANG if pack[0] in self.varying else self._warp
        if pack[0] in self._pairs:
            return [Carrier("i64", "i64", threads)]
        elements = [] if self._floats.isdisjoint(pack) else ["float"]
        if not elements or not self._canonical.issuperset(pack):
            elements.append("i32")
        return [Carrier(element, element, threads * len(pack)) for element in elements]

    def hold_phi(self, pack: Pack, forms: dict[str, Term]) -> None:
        if "i64" in forms:
            for half, op in zip(pack, (Op.LOW, Op.HIGH), strict=True):
                self.hold((half,), Forms(operate(self._out, op, Type.I32, 0, [forms["i64"]])))
        else:
            self.hold(pack, Forms(forms.get("i32"), forms.get("float")))

    def carried(self, incoming: Pack, pack: Pack, form: str) -> Term:
        """What an edge gives to one of a pack's carriers."""
        forms = {"i64": self.joined, "float": self.real, "i32": self.bits}
        return forms[form](incoming, pack[0] in self.varying)

    def compute(self, node: Node) -> None:
        self.hold((node,), self._computed((node,)))
        pack = self._packs.get(node)
        if pack and all((lane,) in self._held for lane in pack):
            self.hold(pack, self._computed(pack))

    def _gathered(self, form: Callable[[Pack, bool], Term], pack: Pack, wide: bool) -> Term:
        if not self.varying.isdisjoint(pack):
            return self._out.gather([form((lane,), True) for lane in pack])
        if wide and len(set(pack)) == 1:
            return self._out.spread(form(pack[:1], False), GANG * len(pack))
        gathered = self._out.gather([form((lane,), False) for lane in pack])
        return self._for_each_thread(gathered, pack) if wide else gathered

    def _for_each_thread(self, term: Term, pack: Pack) -> Term:
        if term.width > len(pack):
            return term
        if term.width == 1:
            return self._out.spread(term, GANG)
        return self._out.shuffle(term, list(range(term.width)) * GANG)

    def _find_pairs(self, chains: list[Chain]) -> dict[Node, Pack]:
        """Phis that are the two halves of a pointer, which one host register holds."""
        pairs: dict[Node, Pack] = {}
        taken = self._packs.keys() | self._floats
        for low, high in (n.args for s in chains for n in s.nodes if n.op is Op.PACK):
            phis = low.op is high.op is None and low.chain is high.chain and low is not high
            if phis and taken.isdisjoint((low, high)):
                pairs[low] = pairs[high] = low, high
                taken |= {low, high}
        return pairs

    def _computed(self, pack: Pack) -> Forms:
        out, op, args = self._out, pack[0].op, operands(pack)
        assert op is not None
        wide = pack[0] in self.varying
        if op is Op.WORD:
            return Forms(self.words[pack[0].args[0]][pack[0].imm])
        if op is Op.FLUSH and self._flushed.issuperset(args[0]):
            return Forms(real=self.real(args[0], wide))
        if op is Op.FLUSH and len(pack) == 1 and (word := args[0][0]).op is Op.WORD:
            words = self.words.get(word.args[0], [])
            if len(words) == 4 and words[0].width == 1:  # Once for the whole load, with no branch.
                loaded = out.cast("bitcast", out.gather(words), "float")
                return Forms(real=out.lane(operate(out, op, Type.I32, 0, [loaded]), word.imm))
        if op in (Op.FMIN, Op.FMAX):
            for value, limit in (args, args[::-1]):
                if all(_is_plain_limit(op, lane) for lane in limit):
                    real = bound(out, op, self.real(value, wide), self.real(limit, wide))
                    return Forms(out.cast("bitcast", real, "i32"), real)
        reals = FLOAT_OPERANDS.get(op, 0)
        terms = [(self.real if n < reals else self.bits)(arg, wide) for n, arg in enumerate(args)]
        result = operate(out, op, pack[0].type, pack[0].imm, terms)
        if result.element == "float":
            return Forms(real=result)
        return Forms(result, self._as_float(pack, terms) if pack[0] in self._floats else None)

    def _as_float(self, pack: Pack, terms: list[Term]) -> Term | None:
        """The same value by a route that stays clear of integer registers."""
        out, args, wide = self._out, operands(pack), pack[0] in self.varying
        if pack[0].op is Op.SELECT:
            return out.select(terms[0], self.real(args[1], wide), self.real(args[2], wide))
        changes = set(map(floats.sign_change, pack))
        if changes == {"neg"}:
            real = self.real(args[0], wide)
            return out.value("float", real.width, f"fneg {real}")
        return out.intrinsic("fabs", self.real(args[0], wide)) if changes == {"abs"} else None


def _is_plain_limit(op: Op, node: Node) -> bool:
    bits = floats.constant(node)
    losing_zero = 0 if op is Op.FMIN else SIGN
    return bits is not None and not floats.is_nan(bits) and bits != losing_zero
