"""Code that runs one warp at a time, whatever it does, inside the frame of round.ll."""

from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.batch import ENDED
from gpureplay_emulator.shader.compiler.accesses import Accesses
from gpureplay_emulator.shader.compiler.bursts import WIDEST_BURST, is_plain
from gpureplay_emulator.shader.compiler.codegen import ZERO, Generator, Phi
from gpureplay_emulator.shader.compiler.context import fault_sites
from gpureplay_emulator.shader.compiler.graph import Chain, Edge, Node
from gpureplay_emulator.shader.compiler.text import Term, vector_type
from gpureplay_emulator.shader.compiler.values import Forms, Values
from gpureplay_emulator.shader.compiler.windows import PlainAccesses


class WarpGenerator(Generator):
    def _prepare(self) -> None:
        out, machine, chains = self._out, self._program.machine, list(self._chains.values())
        self._values = values = Values(out, chains, machine.warp)
        self._accesses = Accesses(out, values, machine, self._refuse)
        self._plain_accesses = PlainAccesses(out, values, chains, machine, self._refuse)
        self._sites = {site: n for n, site in enumerate(fault_sites(self._program))}
        self._faults = [Phi(out, "i64") for _ in range(3)]

    def _frame(self) -> tuple[str, int, dict[str, object]]:
        self._out.label("never")  # A phi needs at least one source, even if nothing can fault.
        self._fault(ZERO, ZERO, ZERO)
        words = {
            "FAULT_COUNTS": self._faults[0],
            "FAULT_ADDRESSES": self._faults[1],
            "FAULT_SITES": self._faults[2],
            "WIDTH": self._width,
            "BUFFER_BYTES": WIDEST_BURST,
            "MEMO_BYTES": self._memos.size,
        }
        return "round.ll", self._plain_accesses.window_bytes, words

    def _in_order(self, chain: Chain) -> list[Node]:
        return sorted(chain.nodes, key=lambda node: node.op is not ir.Op.CONSTANT)

    def _emit(self, node: Node) -> None:
        if is_plain(node, self._program.machine):
            self._plain_accesses.emit(node)
        elif node.op in ir.MAY_FAULT:
            self._accesses.emit(node)
        else:
            super()._emit(node)

    def _agreed(self, value: Term) -> Term:
        return self._out.lane(value, 0)

    def _resume_code(self) -> Term:
        return self._out.value("i64", 1, "load i64, ptr %resume")

    def _set_resume(self, code: int) -> None:
        self._out.line(f"store {Term('i64', self._width, '').literal(code)}, ptr %resume, align 8")

    def _restore(self, edge: Edge) -> None:
        self._set_resume(ENDED)
        for register, node in edge.registers.items():
            load = f"load {vector_type('i32', self._width)}, {self._saved(register)}, align 4"
            self._values.hold((node,), Forms(self._out.value("i32", self._width, load)))

    def _save(self, edge: Edge) -> None:
        for register, node in edge.registers.items():
            self._out.line(f"store {self._values.bits((node,))}, {self._saved(register)}, align 4")

    def _trap(self, block: int, counts: Term) -> None:
        self._fault(counts, ZERO, self._site(block, None))

    def _refuse(self, access: Node, address: Term, thread: Term | None = None) -> None:
        site = self._site(access.block, access.index)
        site = self._out.binary("or", thread, site) if thread else site
        self._fault(self._count(*self._counts_at[access.block]), address, site)

    def _site(self, block: int, index: int | None) -> Term:
        return ZERO.literal(ir.WIDEST_WARP * self._sites[block, index])

    def _fault(self, counts: Term, address: Term, site: Term) -> None:
        for phi, value in zip(self._faults, (counts, address, site), strict=True):
            phi.add(self._out, value.name)
        self._out.line("br label %fault")
