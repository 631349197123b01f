"""Packs a block's operations into instructions: one for each ALU, and a signal."""

from collections.abc import Iterator
from itertools import permutations

from attrs import Factory, define

from gpureplay_emulator.isa.qpu import opcodes, syntax
from gpureplay_emulator.isa.qpu.encoder import encode
from gpureplay_emulator.isa.qpu.hazards import peripherals_conflict
from gpureplay_emulator.isa.qpu.syntax import (
    ACCUMULATORS,
    FILE_REGISTERS,
    NOWHERE,
    SWITCH_DELAY,
    Alu,
    QpuError,
)
from gpureplay_emulator.stack.language.program import Origin
from gpureplay_emulator.stack.qpu.machine import Immediate, Operation, Uniform

_NAMES = (*FILE_REGISTERS, *ACCUMULATORS)
_SIGNALS = ("ldunifrf", "ldtmu", "thrsw")
_LOOK_BACK = 6


@define
class Slot:
    """One instruction."""

    operations: list[Operation] = Factory(list)
    alu: Alu = Factory(Alu)

    @property
    def uniform(self) -> Uniform | None:
        return next((op.uniform for op in self.operations if op.uniform), None)

    @property
    def origin(self) -> Origin | None:
        """Of two lines that share the instruction, that which accesses memory counts."""
        accessing = [op for op in self.operations if op.destination == "tmua"]
        if accessing:
            return accessing[0].origin
        return next(
            (op.origin._replace(argument=None) for op in self.operations if op.origin), None
        )

    def accept(self, operation: Operation) -> bool:
        """Add an operation if one instruction can hold it and the others. Return whether it did."""
        for alu in _arrangements([*self.operations, operation]):
            if peripherals_conflict(alu):
                return False
            try:
                encode(alu)
            except QpuError:
                continue
            self.operations.append(operation)
            self.alu = alu
            return True
        return False


def schedule(operations: list[Operation]) -> list[Slot]:
    """Put each operation into the earliest instruction that has room, after what it depends on."""
    slots: list[Slot] = []
    written: dict[int, int] = {}
    read: dict[int, int] = {}
    for operation in operations:
        # An instruction reads before it writes, so a write may join the last read.
        after = [written.get(n, -1) + 1 for n in (*operation.reads, *operation.results)]
        after += (read.get(n, 0) for n in operation.results)
        index = max(0, len(slots) - _LOOK_BACK, *after)
        while True:
            slots += (Slot() for _ in range(len(slots), index + 1))
            if slots[index].accept(operation):
                break
            index += 1
        if operation.name == "thrsw":
            index += SWITCH_DELAY
            slots += (Slot() for _ in range(len(slots), index + 1))
        read |= {n: max(index, read.get(n, 0)) for n in operation.reads}
        written |= dict.fromkeys(operation.results, index)
    return slots


def _arrangements(operations: list[Operation]) -> Iterator[Alu]:
    signals = [operation for operation in operations if operation.name in _SIGNALS]
    others = [operation for operation in operations if operation.name not in _SIGNALS]
    loaded = [_name(signal.destination) for signal in signals if signal.destination is not None]
    if len(loaded) > 1 or len(others) > 2:
        return
    names = frozenset(signal.name for signal in signals)
    for pair in permutations([*others, None, None][:2]):
        add, mul = map(_on_unit, pair, (opcodes.ADD, opcodes.MUL))
        if add and mul:
            yield Alu(add, mul, names, loaded[0] if loaded else NOWHERE)


def _on_unit(operation: Operation | None, unit: opcodes.Unit) -> syntax.Operation | None:
    if operation is None:
        return syntax.Operation()
    name, sources = operation.name, operation.sources
    if name == "mov" and unit is opcodes.ADD:
        name, sources = "or", sources * 2
    if name not in opcodes.NAMES[unit]:
        return None
    places = (s.bits if isinstance(s, Immediate) else _NAMES[s] for s in sources)
    operands = (syntax.Operand(place, operation.unpack) for place in places)
    return syntax.Operation(
        name, _name(operation.destination), tuple(operands), flag=operation.flag
    )


def _name(destination: int | str | None) -> str:
    return _NAMES[destination] if isinstance(destination, int) else destination or NOWHERE
