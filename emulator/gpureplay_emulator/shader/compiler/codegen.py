"""Turns a program into an LLVM module: one thread's control flow and memory accesses."""

from pathlib import Path
from string import Template

from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.batch import AT_BARRIER, ENDED, READY, resume_code
from gpureplay_emulator.shader.compiler.accesses import WIDEST_BURST, Accesses, Accessor
from gpureplay_emulator.shader.compiler.context import COUNT_BITS, UNIFORM_WORDS, Slot
from gpureplay_emulator.shader.compiler.graph import Edge, Node, Stretch, build_graph
from gpureplay_emulator.shader.compiler.memos import Memos
from gpureplay_emulator.shader.compiler.text import Term, Writer, indices, vector_type
from gpureplay_emulator.shader.compiler.values import Held, Values
from gpureplay_emulator.shader.ir import Op, Type
from gpureplay_emulator.shader.translation import ENTRY_MASK, INDEX_MASK

_NO_COUNTS = Term("i64", 1, "0")


def fill(name: str, **words: object) -> str:
    text = "".join(Path(__file__).with_name(part).read_text() for part in ("common.ll", name))
    masks = {"ENTRY_MASK": ENTRY_MASK, "INDEX_MASK": INDEX_MASK, "OTHER_BITS": ~INDEX_MASK}
    threads = range(ir.WARP)
    orders = {
        "THREADS": indices(threads),
        "BY_WORD": indices(4 * n + word for word in range(4) for n in threads),
    }
    return Template(text).substitute(
        {slot.name: slot.value for slot in Slot} | masks, **orders, **words
    )


def _counts(block: ir.Block) -> int:
    return (block.issues << COUNT_BITS | block.instructions) << COUNT_BITS | block.traffic // 4


class _Phi:
    """A phi's line is written last, once all that flows into it is known."""

    def __init__(self, out: Writer, element: str, width: int = 1) -> None:
        self.term = Term(element, width, out.fresh())
        self.sources: list[str] = []
        self.line = -1

    def add(self, out: Writer, value: str) -> None:
        self.sources.append(f"[{value}, %{out.block}]")

    def __str__(self) -> str:
        return ", ".join(self.sources)


class Generator:
    """For threads that run singly. A subclass runs a warp in the place of each thread."""

    _width = 1
    _register_count = ir.REGISTER_COUNT

    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._stretches = build_graph(program)
        self._out = out = Writer()
        self._values, self._accesses = self._helpers(list(self._stretches.values()))
        singly = list(self._stretches.values()) if self._width == 1 else []
        self._memos = Memos(out, self._values, singly)
        self._counts_at: dict[int, tuple[Term, int]] = {}
        """For each block: the counts when its stretch began, and what to add to them."""
        self._counts_in = {stretch: _Phi(out, "i64") for stretch in self._stretches.values()}
        self._phis = {
            stretch: [
                (pack, _Phi(out, element, 1 if element == "i64" else self._width * len(pack)))
                for pack, element in self._values.phi_forms(stretch)
            ]
            for stretch in self._stretches.values()
        }
        self._endings = _Phi(out, "i64")
        self._faults = [_Phi(out, "i64") for _ in range(3)]

    def _helpers(self, stretches: list[Stretch]) -> tuple[Values, Accessor]:
        values = Values(self._out, stretches)
        return values, Accesses(self._out, values, stretches, self._refuse)

    def module(self) -> str:
        out = self._out
        out.label("start")
        self._counts_in[self._stretches[ir.ENTRY]].add(out, "0")
        out.line(f"br label %s{ir.ENTRY}")
        self._resumptions()
        for stretch in self._stretches.values():
            self._stretch(stretch)
        out.label("never")  # A phi needs at least one source, even if nothing can fault.
        self._fault(_NO_COUNTS, "0", 0)
        for stretch, phis in self._phis.items():
            for phi in (self._counts_in[stretch], *(phi for _, phi in phis)):
                out.lines[phi.line] = f"{phi.term.name} = phi {phi.term.type} {phi}"
        body = fill(
            "round.ll",
            BODY="\n".join(out.lines),
            ENDINGS=self._endings,
            FAULT_COUNTS=self._faults[0],
            FAULT_ADDRESSES=self._faults[1],
            FAULT_BLOCKS=self._faults[2],
            CONTEXT_BYTES=8 * Slot.END,
            WIDTH=self._width,
            SAVED_WORDS=self._width * self._register_count,
            BUFFER_BYTES=WIDEST_BURST,
            WINDOW_BYTES=self._accesses.window_bytes,
            MEMO_BYTES=self._memos.size,
            COUNT_BITS=COUNT_BITS,
            COUNT_MASK=(1 << COUNT_BITS) - 1,
            ISSUES_SHIFT=2 * COUNT_BITS,
        )
        return "\n".join([*sorted(out.declarations), body])

    def _resumptions(self) -> None:
        out = self._out
        edges = [e for s in self._stretches.values() for e in s.entries if e.origin is None]
        out.label("paused")
        code = out.value("i64", 1, "load i64, ptr %resume")
        cases = (f"i64 {resume_code(e.target, READY)}, label %resume{e.target}" for e in edges)
        self._endings.add(out, "0")
        out.line(f"switch {code}, label %thread_done [{' '.join(cases)}]")
        for edge in edges:
            out.label(f"resume{edge.target}")
            self._set_resume(ENDED)
            for register, node in edge.registers.items():
                load = f"load {vector_type('i32', self._width)}, {self._saved(register)}, align 4"
                self._values.hold((node,), Held(out.value("i32", self._width, load)))
            self._enter(edge, _NO_COUNTS)

    def _stretch(self, stretch: Stretch) -> None:
        out = self._out
        out.label(f"s{stretch.addresses[0]}")
        forms: dict[tuple[Node, ...], dict[str, Term]] = {}
        for pack, phi in ((), self._counts_in[stretch]), *self._phis[stretch]:
            phi.line = len(out.lines)
            out.line("")
            forms.setdefault(pack, {})[phi.term.element] = phi.term
        counts = forms.pop(())["i64"]
        for pack, terms in forms.items():
            self._values.hold_phi(pack, terms)

        total = 0
        for address in stretch.addresses:
            self._counts_at[address] = counts, total
            total += _counts(self._program.blocks[address])
        for node in sorted(stretch.nodes, key=lambda node: node.op is not Op.CONSTANT):
            if node in self._memos.members:
                continue
            if node.op in ir.MAY_FAULT:
                self._accesses.emit(node)
            elif node.args:
                self._values.compute(node)
            else:
                self._values.hold((node,), Held(self._source(node)))
            self._memos.emit_from(node)
        self._leave(stretch, out.binary("add", counts, total))

    def _source(self, node: Node) -> Term:
        out, element = self._out, f"i{node.type.value}"
        if node.op is Op.SYSTEM:
            term = Term("i64", 1, f"%{ir.System(node.imm).name}")
            return term if node.type is Type.I64 else out.cast("trunc", term, element)
        if node.op is Op.UNIFORM and node.imm < UNIFORM_WORDS:
            index = 2 * Slot.UNIFORMS + node.imm
            at = out.value("ptr", 1, f"getelementptr inbounds i32, ptr %context, i64 {index}")
            return out.value("i32", 1, f"load i32, {at}, !invariant.load !0")
        return Term(element, 1, str(node.imm if node.op is Op.CONSTANT else 0))

    def _refuse(self, access: Node, address: Term) -> None:
        counts, since = self._counts_at[access.block]
        self._fault(self._out.binary("add", counts, since), address.name, access.block)

    def _fault(self, counts: Term, address: str, block: int) -> None:
        for phi, value in zip(self._faults, (counts.name, address, str(block)), strict=True):
            phi.add(self._out, value)
        self._out.line("br label %fault")

    def _leave(self, stretch: Stretch, counts: Term) -> None:
        out, last = self._out, stretch.addresses[-1]
        exit = self._program.blocks[last].exit
        if isinstance(exit, ir.Trap):
            self._fault(counts, "0", last)
        elif not stretch.exits:
            self._end(counts)
        elif stretch.condition is None:
            self._follow(stretch.exits[0], counts, isinstance(exit, ir.Jump) and exit.barrier)
        else:
            labels = out.fresh("b"), out.fresh("b")
            condition = out.lane(self._values.bits((stretch.condition,)), 0)
            out.line(f"br {condition}, label %{labels[0]}, label %{labels[1]}")
            for label, edge in zip(labels, stretch.exits, strict=True):
                out.label(label)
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
        for register, node in edge.registers.items():
            out.line(f"store {self._values.bits((node,))}, {self._saved(register)}, align 4")
        state = AT_BARRIER if barrier else READY
        self._set_resume(resume_code(edge.target, state))
        self._end(counts)

    def _enter(self, edge: Edge, counts: Term) -> None:
        out, target = self._out, self._stretches[edge.target]
        for pack, phi in self._phis[target]:
            incoming = tuple(edge.registers[lane.imm] for lane in pack)
            phi.add(out, self._values.in_form(incoming, phi.term.element).name)
        self._counts_in[target].add(out, counts.name)
        out.line(f"br label %s{edge.target}")

    def _end(self, counts: Term) -> None:
        self._endings.add(self._out, counts.name)
        self._out.line("br label %thread_done")

    def _set_resume(self, code: int) -> None:
        self._out.line(f"store {Term('i64', self._width, '').literal(code)}, ptr %resume, align 8")

    def _saved(self, register: int) -> Term:
        return self._out.at(Term("ptr", 1, "%registers"), 4 * self._width * register)
