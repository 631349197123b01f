"""Compiles a lockstep program, in which a value is a vector with an element for each thread."""

from collections.abc import Callable

from gpureplay.device import PAGE_SIZE
from gpureplay_emulator.shader.arithmetic import shuffle_order
from gpureplay_emulator.shader.compiler.accesses import Accessor
from gpureplay_emulator.shader.compiler.codegen import Generator
from gpureplay_emulator.shader.compiler.context import Refusal
from gpureplay_emulator.shader.compiler.graph import Node, Stretch
from gpureplay_emulator.shader.compiler.packing import Pack
from gpureplay_emulator.shader.compiler.text import LIKELY, Term, Writer, indices
from gpureplay_emulator.shader.compiler.values import Held, Values
from gpureplay_emulator.shader.ir import WARP, WARP_REGISTER_COUNT, Op, System

_VECTOR_BYTES = 4 * WARP
_BUFFER, _WINDOWS = Term("ptr", 1, "%buffer"), Term("ptr", 1, "%windows")
_THREADS = indices(range(WARP))
_DECLARATIONS = (
    *(
        f"declare i64 @{name}(ptr, ptr, i16, i64) nounwind"
        for name in ("gather", "scatter", "update")
    ),
    "declare preserve_allcc void @turn_page(ptr, i64, ptr) cold nounwind",
)


def _shuffled(out: Writer, value: Term, order: list[int]) -> Term:
    return out.value(
        value.element, WARP, f"shufflevector {value}, {value.type} poison, {indices(order)}"
    )


def _spread(out: Writer, scalar: Term) -> Term:
    first = f"insertelement <{WARP} x {scalar.element}> poison, {scalar}, i32 0"
    return _shuffled(out, out.value(scalar.element, WARP, first), [0] * WARP)


def _as_mask(out: Writer, condition: Term) -> Term:
    return out.value(f"i{WARP}", 1, f"bitcast {condition} to i{WARP}")


class WarpGenerator(Generator):
    """The launch's workgroups must be whole warps along x."""

    _width = WARP
    _register_count = WARP_REGISTER_COUNT

    def _helpers(self, stretches: list[Stretch]) -> tuple[Values, Accessor]:
        values = _WarpValues(self._out, stretches)
        return values, _WarpAccesses(self._out, values, self._refuse)

    def _source(self, node: Node) -> Term:
        out, scalar = self._out, super()._source(node)
        if node.op is Op.CONSTANT:
            return scalar._replace(width=WARP).literal(node.imm)
        if node.op is Op.SYSTEM and node.imm in (System.LOCAL_X, System.GLOBAL_X):
            return out.binary("add", _spread(out, out.binary("mul", scalar, WARP)), _THREADS)
        return _spread(out, scalar)


class _WarpValues(Values):
    def __init__(self, out: Writer, stretches: list[Stretch]) -> None:
        super().__init__(out, stretches)
        self.words: dict[Node, list[Term]] = {}
        """What each gather gave."""

    def _find_packs(self, stretches: list[Stretch]) -> dict[Node, Pack]:
        return {}

    def _find_pairs(self, stretches: list[Stretch]) -> dict[Node, Pack]:
        return {}

    def _computed(self, pack: Pack) -> Held:
        out, (node,) = self._out, pack
        source = (node.args[0],)
        match node.op:
            case Op.WORD:
                return Held(self.words[node.args[0]][node.imm])
            case Op.SHUFFLE:
                return Held(_shuffled(out, self.bits(source), shuffle_order(node.imm)))
            case Op.ANY:
                return Held(
                    _spread(out, out.binary("icmp ne", _as_mask(out, self.bits(source)), 0))
                )
        return super()._computed(pack)


class _WarpAccesses:
    """Accesses are calls, with the addresses and then the words in `%buffer`."""

    window_bytes = 16
    """The last address of the page that was last fetched from, and where its snapshot lies."""

    def __init__(
        self, out: Writer, values: _WarpValues, refuse: Callable[[Node, Term], None]
    ) -> None:
        self._out = out
        self._values = values
        self._refuse = refuse
        out.declarations.update(_DECLARATIONS)

    def emit(self, node: Node) -> None:
        out, args = self._out, [self._values.bits((arg,)) for arg in node.args]
        if node.op is Op.REQUIRE:
            self._check(
                node, out.lane(args[0], 0), Refusal.REQUIREMENT, Term("i64", 1, str(node.imm))
            )
        elif node.op is Op.FETCH:
            self._fetch(node, out.cast("zext", out.binary("and", out.lane(args[0], 0), -4), "i64"))
        elif node.op is Op.UPDATE:
            self._update(node, *args)
        else:
            (self._gather if node.op is Op.GATHER else self._scatter)(node, *args)

    def _gather(self, node: Node, addresses: Term, wanted: Term) -> None:
        self._call("gather", node, wanted, Term("i64", 1, str(node.imm)), addresses)
        self._values.words[node] = [self._row(1 + n) for n in range(node.imm)]

    def _scatter(self, node: Node, addresses: Term, wanted: Term, *words: Term) -> None:
        out = self._out
        self._call("scatter", node, wanted, Term("i64", 1, str(node.imm)), addresses, *words)
        stored = out.value("i64", 1, "load i64, ptr %stored")
        out.line(f"store {out.binary('add', stored, _VECTOR_BYTES * node.imm)}, ptr %stored")

    def _update(
        self, node: Node, addresses: Term, wanted: Term, how: Term, *operands: Term
    ) -> None:
        how = self._out.cast("zext", self._out.lane(how, 0), "i64")
        self._call("update", node, wanted, how, addresses, *operands)
        self._values.hold(
            (node,), Held(self._out.select(wanted, self._row(1), addresses.literal(0)))
        )

    def _call(self, function: str, node: Node, wanted: Term, detail: Term, *rows: Term) -> None:
        out = self._out
        for row, vector in enumerate(rows):
            out.line(f"store {vector}, {out.at(_BUFFER, _VECTOR_BYTES * row)}")
        arguments = f"ptr %context, {_BUFFER}, {_as_mask(out, wanted)}, {detail}"
        refused = out.value("i64", 1, f"call i64 @{function}({arguments})")
        refusal = Refusal.READ if node.op is Op.GATHER else Refusal.WRITE
        self._check(node, out.binary("icmp slt", refused, 0), refusal, refused)

    def _row(self, row: int) -> Term:
        place = self._out.at(_BUFFER, _VECTOR_BYTES * row)
        return self._out.value("i32", WARP, f"load {_THREADS.type}, {place}")

    def _fetch(self, node: Node, address: Term) -> None:
        out = self._out
        last = out.binary("or", address, PAGE_SIZE - 1)

        def at_hand() -> Term:
            return out.binary("icmp eq", out.value("i64", 1, f"load i64, {_WINDOWS}"), last)

        slow, done = out.fresh("b"), out.fresh("b")
        out.line(f"br {at_hand()}, label %{done}, label %{slow}, {LIKELY}")
        out.label(slow)
        out.line(f"call preserve_allcc void @turn_page(ptr %context, {address}, {_WINDOWS})")
        self._check(node, at_hand(), Refusal.READ, address)
        out.line(f"br label %{done}")
        out.label(done)
        place = out.at(out.value("ptr", 1, f"load ptr, {out.at(_WINDOWS, 8)}"), address)
        self._values.hold((node,), Held(_spread(out, out.value("i32", 1, f"load i32, {place}"))))

    def _check(self, node: Node, allowed: Term, refusal: Refusal, detail: Term) -> None:
        out = self._out
        usual, refused = out.fresh("b"), out.fresh("b")
        out.line(f"br {allowed}, label %{usual}, label %{refused}, {LIKELY}")
        out.label(refused)
        self._refuse(node, out.binary("or", detail, refusal << 32))
        out.label(usual)
