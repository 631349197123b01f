"""Code that runs `GANG` neighbouring threads at once, for as long as nothing unusual happens.

Each thread's short vectors then lie side by side in one of the host's. If the threads branch apart,
or an access misses the TLB, the gang *bails*: its stores are undone, and the threads run singly.
So a gang never faults, and changes no result.
"""

from collections.abc import Iterator

from gpureplay_emulator.shader.batch import ENDED
from gpureplay_emulator.shader.compiler.bursts import find_gang_bursts
from gpureplay_emulator.shader.compiler.codegen import Generator
from gpureplay_emulator.shader.compiler.context import GANG
from gpureplay_emulator.shader.compiler.gang_accesses import GangAccesses
from gpureplay_emulator.shader.compiler.graph import Chain, Edge, Node
from gpureplay_emulator.shader.compiler.lanes import OWN_TO_A_THREAD, GangValues, Line
from gpureplay_emulator.shader.compiler.packing import Pack
from gpureplay_emulator.shader.compiler.text import Term, indices, vector_type
from gpureplay_emulator.shader.compiler.values import Forms
from gpureplay_emulator.shader.ir import Op, System


class GangGenerator(Generator):
    _values: GangValues

    def _prepare(self) -> None:
        chains = self._chains.values()
        bursts = [burst for chain in chains for burst in find_gang_bursts(chain)]
        stored = [node.args[0] for s in chains for node in s.nodes if node.op is Op.STORE]
        self._values = GangValues(self._out, self._chains, [b.base for b in bursts] + stored)
        self._accesses = GangAccesses(self._out, self._values, bursts)

    def _frame(self) -> tuple[str, int, dict[str, object]]:
        self._out.need("i64 @undo", "ptr")
        return "gang.ll", self._accesses.window_bytes, {}

    def _in_order(self, chain: Chain) -> list[Node]:
        """Between stores, what branches comes first: arithmetic can then fold its loads in."""
        early: set[Node] = set()
        for node in reversed(chain.nodes):
            if node.op is Op.LOAD or node in early:
                early.update((node, *node.args))
        ranks, stores = {}, 0
        for node in chain.nodes:
            ranks[node] = (-1, False) if node.op is Op.CONSTANT else (stores, node not in early)
            stores += node.op is Op.STORE
        return sorted(chain.nodes, key=ranks.__getitem__)

    def _emit(self, node: Node) -> None:
        if node.op in (Op.LOAD, Op.STORE, Op.WORD):
            self._accesses.emit(node)
        elif node.op is Op.REQUIRE:
            self._out.unless(self._out.everywhere(self._values.bits((node.args[0],))), "bail")
        elif node.op is Op.SYSTEM and node.imm in OWN_TO_A_THREAD:
            first = self._source(node)
            offsets = indices(range(GANG), first.element)
            if node.imm == System.STACK_BASE:
                stride = self._out.spread(Term("i64", 1, "%stack_stride"), GANG)
                offsets = self._out.binary("mul", offsets, stride)
            self._values.hold_line((node,), Line(first, offsets))
        else:
            super()._emit(node)

    def _agreed(self, value: Term) -> Term:
        return self._values.agreed(value)

    def _trap(self, block: int, counts: Term) -> None:
        self._out.line("br label %bail")

    def _resume_code(self) -> Term:
        load = f"load {vector_type('i64', GANG)}, ptr %resume, align 8"
        return self._agreed(self._out.value("i64", GANG, load))

    def _set_resume(self, code: int) -> None:
        self._out.line(f"store {Term('i64', GANG, '').literal(code)}, ptr %resume, align 8")

    def _end(self, counts: Term) -> None:
        self._set_resume(ENDED)
        super()._end(counts)

    def _restore(self, edge: Edge) -> None:
        out = self._out
        for register, pack in self._runs(edge):
            load = f"load {vector_type('i32', len(pack))}"
            each = [
                out.value("i32", len(pack), f"{load}, {at}, align 4") for at in self._own(register)
            ]
            value = out.concatenate(each)
            varies = pack[0] in self._values.varying
            self._values.hold(pack, Forms(value if varies else self._agreed(value)))

    def _save(self, edge: Edge) -> None:
        out = self._out
        for register, pack in self._runs(edge):
            value = self._values.bits(pack, wide=True)
            for thread, at in enumerate(self._own(register)):
                out.line(f"store {out.part(value, thread, len(pack))}, {at}, align 4")

    def _runs(self, edge: Edge) -> Iterator[tuple[int, Pack]]:
        """An edge's registers, with those of a pack together where they follow each other."""
        left = dict(edge.registers)
        for pack in self._values.phi_packs(self._chains[edge.target]):
            numbers = [phi.imm for phi in pack]
            is_run = numbers == list(range(numbers[0], numbers[0] + len(pack)))
            if is_run and self._values.is_packed(pack[0]) and pack[0] in self._values.varying:
                yield numbers[0], tuple(map(left.pop, numbers))
        yield from ((register, (node,)) for register, node in left.items())

    def _own(self, register: int) -> list[Term]:
        """Where each thread saves a register."""
        count = self._program.machine.registers
        return [self._saved(thread * count + register) for thread in range(GANG)]
