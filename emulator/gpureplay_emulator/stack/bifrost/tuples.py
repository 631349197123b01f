"""Orders a block's operations, and pairs them into tuples for the FMA and the ADD unit.

Here every source still names a register, and a tuple's two halves take effect one after the other.
"""

from collections import defaultdict
from functools import cache
from typing import Any

from gpureplay_emulator.isa.bifrost.encoder import find_opcode
from gpureplay_emulator.isa.bifrost.opcodes import Opcode, Unit
from gpureplay_emulator.isa.bifrost.syntax import (
    EncodingError,
    Instruction,
    Register,
    Target,
    Tuple,
)
from gpureplay_emulator.stack.bifrost.machine import (
    Block,
    Operation,
    registers_in,
    share_fast_port,
)
from gpureplay_emulator.stack.bifrost.special import ZERO

_READ_PORTS = 3
_LOAD_LATENCY = 16
_WITH_CARRY = {"IADD.s32": "IADDC.i32", "ISUB.s32": "ISUBB.i32"}
"""What the FMA unit has in their place."""


def form_tuples(block: Block) -> list[Tuple]:
    operations = block.operations[: None if block.target is None else -1]
    queue = _Queue(operations)
    tuples: list[Tuple] = []
    while queue.ready:
        tuples.append(_next_tuple(queue, tuples[-1] if tuples else Tuple()))
    if block.target is not None:
        branch = block.operations[-1]
        opcode = find_opcode(Unit.ADD, branch.name, branch.flags)
        sources = (*branch.sources, Target(0))
        tuples.append(Tuple(add=Instruction(opcode, sources, branch.flags, note=branch.origin)))
    return tuples


class _Queue:
    """The operations whose predecessors have all been placed, the most urgent first."""

    def __init__(self, operations: list[Operation]) -> None:
        self.operations = operations
        self._waiting_for = _predecessors(operations)
        self._followers: list[list[int]] = [[] for _ in operations]
        self._urgency = [0] * len(operations)
        for index in reversed(range(len(operations))):
            self._urgency[index] += _LOAD_LATENCY if operations[index].is_load else 1
            for earlier in self._waiting_for[index]:
                self._followers[earlier].append(index)
                self._urgency[earlier] = max(self._urgency[earlier], self._urgency[index])
        self.ready = [index for index, earlier in enumerate(self._waiting_for) if not earlier]
        self._sort()

    def take(self, index: int) -> None:
        self.ready.remove(index)
        for follower in self._followers[index]:
            self._waiting_for[follower].remove(index)
            if not self._waiting_for[follower]:
                self.ready.append(follower)
        self._sort()

    def _sort(self) -> None:
        self.ready.sort(key=lambda index: (-self._urgency[index], index))


def _predecessors(operations: list[Operation]) -> list[set[int]]:
    memory = -1  # Ordered like one more register, since any two pointers may overlap.
    writers: dict[int, int] = {}
    readers: dict[int, set[int]] = defaultdict(set)
    found = []
    for index, operation in enumerate(operations):
        reads = operation.reads | ({memory} if operation.is_message else set())
        writes = (*operation.results, memory) if operation.must_run else operation.results
        earlier = {writers[register] for register in (*reads, *writes) if register in writers}
        for register in reads:
            readers[register].add(index)
        for register in writes:
            earlier |= readers.pop(register, set()) - {index}
            writers[register] = index
        found.append(earlier)
    return found


def _next_tuple(queue: _Queue, before: Tuple) -> Tuple:
    """Take the most urgent operations that fit in one tuple.

    It is empty if the writes of the tuple before leave no ready operation enough ports.
    """
    if _takes_a_tuple(first := queue.operations[queue.ready[0]]):
        queue.take(queue.ready[0])
        return _whole_tuple(first)
    pair = Tuple()
    for unit in (Unit.FMA, Unit.ADD):
        for index in queue.ready:
            instruction = _on_unit(queue.operations[index], unit)
            if instruction is None:
                continue
            wider = Tuple(instruction) if unit is Unit.FMA else Tuple(pair.fma, instruction)
            if _fits(wider, before):
                queue.take(index)
                pair = wider
                break
    return pair


def _takes_a_tuple(operation: Operation) -> bool:
    return operation.is_message or operation.partner is not None


def _whole_tuple(operation: Operation) -> Tuple:
    def instruction(half: Operation, unit: Unit, **more: Any) -> Instruction:
        opcode = find_opcode(unit, half.name, half.flags)
        return Instruction(opcode, half.sources, half.flags, note=operation.origin, **more)

    low = high = staging = None
    if operation.is_message:
        staging = next(iter(operation.stored + operation.results), None)
    else:
        low, high = operation.results
    add = instruction(operation, Unit.ADD, destination=high, staging=staging)
    if operation.partner is None:
        return Tuple(add=add)
    return Tuple(instruction(operation.partner, Unit.FMA, destination=low), add)


def _on_unit(operation: Operation, unit: Unit) -> Instruction | None:
    name, sources = operation.name, operation.sources
    if unit is Unit.FMA and name in _WITH_CARRY:
        name, sources = _WITH_CARRY[name], (*sources, ZERO)
    opcode = _documented_opcode(unit, name, operation.flags)
    if opcode is None or _takes_a_tuple(operation):
        return None
    return Instruction(
        opcode, sources, operation.flags, operation.results[0], note=operation.origin
    )


@cache
def _documented_opcode(unit: Unit, name: str, flags: frozenset[str]) -> Opcode | None:
    try:
        opcode = find_opcode(unit, name, flags)
    except EncodingError:
        return None
    return opcode if opcode.documented else None


def _fits(pair: Tuple, before: Tuple) -> bool:
    fma, add = pair
    if fma.destination is not None and (
        fma.destination == add.destination
        or (add.opcode.table and Register(fma.destination) in add.sources)
    ):
        return False
    if not share_fast_port([*(source for source in fma.sources if source != ZERO), *add.sources]):
        return False
    # A clause may begin at this tuple, and then nothing reaches it but through a port.
    reads = registers_in(fma.sources) | registers_in(add.sources) - {fma.destination}
    written = {half.destination for half in before if half.destination is not None}
    return len(reads) <= _READ_PORTS and (len(written) < 2 or len(reads - written) < _READ_PORTS)
