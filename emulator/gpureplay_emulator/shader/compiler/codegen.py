"""Turns a program's control flow into LLVM, for `warp.py` and `gang.py` to put in their frames."""

import ctypes
from abc import ABC, abstractmethod
from pathlib import Path
from string import Template
from typing import NamedTuple

from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.batch import AT_BARRIER, READY, resume_code
from gpureplay_emulator.shader.compiler.accesses import ROWS
from gpureplay_emulator.shader.compiler.context import (
    COUNT_BITS,
    FIELD_INDICES,
    GANG,
    OWN_FIELDS,
    Context,
)
from gpureplay_emulator.shader.compiler.graph import Chain, Edge, Node, build_graph
from gpureplay_emulator.shader.compiler.memos import Memos
from gpureplay_emulator.shader.compiler.text import Term, Writer, indices
from gpureplay_emulator.shader.compiler.values import Forms, Values
from gpureplay_emulator.shader.ir import Op, System, Type
from gpureplay_emulator.shader.translation import ENTRY_MASK, INDEX_MASK

ZERO = Term("i64", 1, "0")

_OF_THE_GROUP = (System.GROUP_X, System.GROUP_Y, System.GROUP_Z, System.SHARED_BASE)
_LOG_BYTES = 32 << 10


def fill(name: str, **words: object) -> str:
    """One of the LLVM sources, with its words after a dollar sign filled in."""
    text = "".join(Path(__file__).with_name(part).read_text() for part in ("common.ll", name))
    threads = range(ir.WIDEST_WARP)
    return Template(text).substitute(
        FIELD_INDICES | ROWS,
        ENTRY_MASK=ENTRY_MASK,
        INDEX_MASK=INDEX_MASK,
        OTHER_BITS=~INDEX_MASK,
        THREADS=indices(threads),
        BY_WORD=indices(4 * n + word for word in range(4) for n in threads),
        BY_THREAD=indices(ir.WIDEST_WARP * word + n for n in threads for word in range(4)),
        **{f"FIRST_{count}": indices(range(count)) for count in (8, 32, 64)},
        CONTEXT_BYTES=ctypes.sizeof(Context),
        OWN_BYTES=8 * len(OWN_FIELDS),
        GANG=GANG,
        TWO_GANGS=2 * GANG,
        LOG_BYTES=_LOG_BYTES,
        COUNT_BITS=COUNT_BITS,
        COUNT_MASK=(1 << COUNT_BITS) - 1,
        ISSUES_SHIFT=2 * COUNT_BITS,
        **words,
    )


def _ramp(width: int) -> Term:
    return indices(range(width), "i32") if width > 1 else Term("i32", 1, "0")


def _packed(cost: ir.Cost) -> int:
    return (cost.issues << COUNT_BITS | cost.instructions) << COUNT_BITS | cost.loaded + cost.stored


class Phi:
    """An LLVM phi, whose line is written last, once all that flows into it is known."""

    def __init__(self, out: Writer, element: str, width: int = 1) -> None:
        self.term = Term(element, width, out.fresh())
        self.sources: list[str] = []
        self.line = -1

    def add(self, out: Writer, value: str) -> None:
        self.sources.append(f"[{value}, %{out.block}]")

    def __str__(self) -> str:
        return ", ".join(self.sources)


class Module(NamedTuple):
    text: str
    calls: list[str]
    """The runtime's functions that it needs."""
    kept_bytes: int
    """Of its windows and memos."""


class Generator(ABC):
    _values: Values

    def __init__(self, program: ir.Program, converts_halves: bool) -> None:
        self._program = program
        self._width = program.machine.warp
        self._chains = build_graph(program)
        chains = list(self._chains.values())
        self._out = out = Writer(converts_halves=converts_halves)
        self._prepare()
        self._memos = Memos(out, self._values, chains if self._width == 1 else [])
        self._counts_at: dict[int, tuple[Term, int, int]] = {}
        """For each block: the counts when its chain began, and those and the stores since."""
        self._counts_in = {chain: Phi(out, "i64") for chain in chains}
        self._phis = {
            chain: [
                (pack, form, Phi(out, element, width))
                for pack in self._values.phi_packs(chain)
                for form, element, width in self._values.carriers(pack)
            ]
            for chain in chains
        }
        self._endings = Phi(out, "i64")

    def module(self) -> Module:
        out = self._out
        out.label("start")
        self._counts_in[self._chains[ir.ENTRY]].add(out, "0")
        out.line(f"br label %s{ir.ENTRY}")
        self._resumptions()
        for chain in self._chains.values():
            self._chain(chain)
        frame, window_bytes, words = self._frame()
        for chain, phis in self._phis.items():
            for phi in (self._counts_in[chain], *(phi for *_, phi in phis)):
                out.lines[phi.line] = f"{phi.term.name} = phi {phi.term.type} {phi}"
        body = fill(
            frame,
            BODY="\n".join(out.lines),
            ENDINGS=self._endings,
            SAVED_WORDS=self._width * self._program.machine.registers,
            WINDOW_BYTES=window_bytes,
            **words,
        )
        text = "\n".join([*sorted(out.declarations), body])
        return Module(text, sorted(out.calls), window_bytes + self._memos.size)

    @abstractmethod
    def _prepare(self) -> None:
        """Set up `_values`, and whatever emits accesses."""

    @abstractmethod
    def _frame(self) -> tuple[str, int, dict[str, object]]:
        """Once the body is complete: the frame's file, its windows' size, and its other words."""

    @abstractmethod
    def _in_order(self, chain: Chain) -> list[Node]:
        """Constants come first, for the memos' sake."""

    @abstractmethod
    def _agreed(self, value: Term) -> Term:
        """The one value that all threads have."""

    @abstractmethod
    def _trap(self, block: int, counts: Term) -> None: ...

    @abstractmethod
    def _resume_code(self) -> Term: ...

    @abstractmethod
    def _set_resume(self, code: int) -> None: ...

    @abstractmethod
    def _restore(self, edge: Edge) -> None: ...

    @abstractmethod
    def _save(self, edge: Edge) -> None: ...

    def _resumptions(self) -> None:
        out = self._out
        edges = [e for s in self._chains.values() for e in s.entries if e.origin is None]
        out.label("paused")
        code = self._resume_code()
        cases = (f"i64 {resume_code(e.target, READY)}, label %resume{e.target}" for e in edges)
        out.line(f"switch {code}, label %not_ready [{' '.join(cases)}]")
        out.label("not_ready")
        out.line(f"call void @note_state(ptr %own, {code})")
        self._stop(ZERO)
        for edge in edges:
            out.label(f"resume{edge.target}")
            self._restore(edge)
            self._enter(edge, ZERO)

    def _chain(self, chain: Chain) -> None:
        out = self._out
        out.label(f"s{chain.addresses[0]}")
        forms: dict[tuple[Node, ...], dict[str, Term]] = {}
        for pack, form, phi in ((), "", self._counts_in[chain]), *self._phis[chain]:
            phi.line = len(out.lines)
            out.line("")
            forms.setdefault(pack, {})[form] = phi.term
        counts = forms.pop(())[""]
        for pack, terms in forms.items():
            self._values.hold_phi(pack, terms)

        total = stored = 0
        for address in chain.addresses:
            self._counts_at[address] = counts, total, stored
            cost = self._program.blocks[address].cost
            total, stored = total + _packed(cost), stored + cost.stored
        for node in self._in_order(chain):
            if node not in self._memos.members:
                self._emit(node)
                self._memos.emit_from(node)
        self._leave(chain, self._count(counts, total, stored))

    def _emit(self, node: Node) -> None:
        if node.args:
            self._values.compute(node)
        else:
            self._values.hold((node,), Forms(self._source(node)))

    def _count(self, counts: Term, more: int, stored: int) -> Term:
        out = self._out
        if stored:
            total = out.binary("add", out.value("i64", 1, "load i64, ptr %stored"), stored)
            out.line(f"store {total}, ptr %stored")
        return out.binary("add", counts, more)

    def _source(self, node: Node) -> Term:
        out, element = self._out, f"i{node.type.value}"
        if node.op is Op.SYSTEM:
            return self._system(System(node.imm), node.type)
        if node.op in (Op.UNIFORM, Op.SETTING):
            words = FIELD_INDICES[f"{node.op.name}S"]
            at = out.at(Term("ptr", 1, "%context"), 8 * words + 4 * node.imm)
            word = out.value("i32", 1, f"load i32, {at}, !invariant.load !0")
            return out.spread(word, self._width)
        return Term(element, self._width, "").literal(node.imm)

    def _system(self, which: System, kind: Type) -> Term:
        """The frame counts warps along x, where the program counts threads."""
        out, width = self._out, self._width

        def of_threads(warps: Term) -> Term:
            if width == 1:
                return warps
            first = out.spread(out.binary("mul", warps, width), width)
            return out.binary("add", first, indices(range(width), warps.element))

        if which is System.STACK_BASE:
            base, stride, warp = (Term("i64", 1, n) for n in ("%stack", "%stack_stride", "%warp"))
            offsets = out.binary("mul", of_threads(warp), out.spread(stride, width))
            return out.binary("add", out.spread(base, width), offsets)
        if which is System.LANE:
            return _ramp(width)
        if which is System.RUNNING and self._program.machine.counter is None:
            return Term("i32", width, "").literal(1)
        if self._program.machine.counter is not None and which not in _OF_THE_GROUP:
            return self._place_in_padded_group(which)
        value = Term("i64", 1, f"%{which.name}")
        value = value if kind is Type.I64 else out.cast("trunc", value, "i32")
        along_x = which in (System.LOCAL_X, System.GLOBAL_X)
        return of_threads(value) if along_x else out.spread(value, width)

    def _place_in_padded_group(self, which: System) -> Term:
        """Warps are cut from the threads in order, with no regard to rows."""
        out, width = self._out, self._width

        def word(value: Term) -> Term:
            return out.spread(out.cast("trunc", value, "i32"), width)

        warp = out.binary("sub", Term("i64", 1, "%warp"), Term("i64", 1, "%first_warp"))
        rest = out.binary("add", word(out.binary("mul", warp, width)), _ramp(width))
        for number, axis in enumerate("xyz"):
            size = word(Term("i64", 1, f"%size_{axis}"))
            if which is not System.RUNNING and which % 3 == number:
                local = out.binary("urem", rest, size)
                origin = word(Term("i64", 1, f"%origin_{axis}"))
                return local if which < System.GROUP_X else out.binary("add", origin, local)
            rest = out.binary("udiv", rest, size)
        return out.cast("zext", out.binary("icmp eq", rest, 0), "i32")

    def _leave(self, chain: Chain, counts: Term) -> None:
        out, last = self._out, chain.addresses[-1]
        match exit := self._program.blocks[last].exit:
            case ir.Trap():
                self._trap(last, counts)
            case ir.End():
                self._end(counts)
            case ir.Jump():
                self._follow(chain.exits[0], counts, exit.barrier)
            case ir.Branch() | ir.Switch():
                assert chain.selector
                edges = {edge.target: edge for edge in chain.exits}
                labels = {target: out.fresh("b") for target in edges}
                out.line(_branch(exit, self._agreed(self._values.bits((chain.selector,))), labels))
                for target, edge in edges.items():
                    out.label(labels[target])
                    self._follow(edge, counts)

    def _follow(self, edge: Edge, counts: Term, barrier: bool = False) -> None:
        out = self._out
        if not edge.pauses:
            spent = out.fresh("b")
            if edge.backward:
                has_time = out.binary("icmp ult", counts, Term("i64", 1, "%quantum"))
                out.unless(has_time, spent)
            self._enter(edge, counts)
            if not edge.backward:
                return
            out.label(spent)
        self._save(edge)
        state = AT_BARRIER if barrier else READY
        self._set_resume(resume_code(edge.target, state))
        out.line(f"call void @note_state(ptr %own, i64 {state})")
        self._stop(counts)

    def _enter(self, edge: Edge, counts: Term) -> None:
        out, target = self._out, self._chains[edge.target]
        for pack, form, phi in self._phis[target]:
            incoming = tuple(edge.registers[lane.imm] for lane in pack)
            phi.add(out, self._values.carried(incoming, pack, form).name)
        self._counts_in[target].add(out, counts.name)
        out.line(f"br label %s{edge.target}")

    def _end(self, counts: Term) -> None:
        self._stop(counts)

    def _stop(self, counts: Term) -> None:
        self._endings.add(self._out, counts.name)
        self._out.line("br label %warp_done")

    def _saved(self, register: int) -> Term:
        return self._out.at(Term("ptr", 1, "%registers"), 4 * self._width * register)


def _branch(exit: ir.Branch | ir.Switch, selector: Term, labels: dict[int, str]) -> str:
    if isinstance(exit, ir.Branch):
        return f"br {selector}, label %{labels[exit.taken]}, label %{labels[exit.not_taken]}"
    cases = " ".join(f"i32 {word}, label %{labels[target]}" for word, target in exit.cases)
    return f"switch {selector}, label %{labels[exit.otherwise]} [{cases}]"
