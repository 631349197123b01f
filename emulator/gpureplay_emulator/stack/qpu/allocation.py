"""Removes dead code and needless copies, and colours virtual registers with real ones."""

from attrs import evolve

from gpureplay_emulator.isa.qpu.opcodes import SPECIAL_FUNCTIONS
from gpureplay_emulator.stack.language.program import OutOfRegistersError
from gpureplay_emulator.stack.liveness import Conflicts, find_conflicts
from gpureplay_emulator.stack.qpu.machine import (
    FILE_SIZE,
    FIRST_VIRTUAL,
    SCRATCH,
    Block,
    Operation,
)


def allocate(blocks: list[Block]) -> list[Block]:
    """Give each virtual register a real one, or raise `OutOfRegistersError`."""
    following = [
        [n for n in (block.target, index + 1) if n is not None and n < len(blocks)]
        for index, block in enumerate(blocks)
    ]
    needed, conflicts = find_conflicts([block.operations for block in blocks], following)
    operations = [operation for block in needed for operation in block]
    for operation in operations:
        if operation.name in SPECIAL_FUNCTIONS:  # They write only to the file.
            conflicts[operation.results[0]].update(SCRATCH)
    colours = _colour(_coalesce(operations, conflicts), conflicts)
    if colours is None:
        raise OutOfRegistersError
    renamed = ([_renamed(operation, colours) for operation in block] for block in needed)
    return [
        evolve(block, operations=[op for op in kept if op.results != (op.copied,)])
        for block, kept in zip(blocks, renamed, strict=True)
    ]


def _coalesce(operations: list[Operation], conflicts: Conflicts) -> list[set[int]]:
    """The virtual registers that will share a real one, in order of appearance."""
    homes = {n: {n} for operation in operations for n in operation.results if n >= FIRST_VIRTUAL}
    for operation in operations:
        if operation.copied in homes:
            ours, theirs = homes[operation.results[0]], homes[operation.copied]
            small, large = sorted((ours, theirs), key=len)
            if small is not large and all(conflicts[n].isdisjoint(large) for n in small):
                large |= small
                homes.update(dict.fromkeys(small, large))
    return list({id(group): group for group in homes.values()}.values())


def _colour(groups: list[set[int]], conflicts: Conflicts) -> dict[int, int] | None:
    """Choose the real registers. Accumulators come first, since they need no read port."""
    colours = {real: real for real in range(FIRST_VIRTUAL)}
    scratch = list(SCRATCH)
    for group in groups:
        taken = {colours.get(other) for virtual in group for other in conflicts[virtual]}
        colour = next((n for n in (*scratch, *range(FILE_SIZE)) if n not in taken), None)
        if colour is None:
            return None
        if colour in scratch:  # Taking them in turn leaves the scheduler more freedom.
            scratch.remove(colour)
            scratch.append(colour)
        colours.update(dict.fromkeys(group, colour))
    return colours


def _renamed(operation: Operation, colours: dict[int, int]) -> Operation:
    destination = operation.destination
    return evolve(
        operation,
        destination=colours[destination] if isinstance(destination, int) else destination,
        sources=tuple(colours[s] if isinstance(s, int) else s for s in operation.sources),
    )
