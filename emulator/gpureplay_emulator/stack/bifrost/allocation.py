"""Removes dead code and needless copies, and colours virtual registers with real ones."""

from attrs import define, evolve

from gpureplay_emulator.isa.bifrost.syntax import REGISTER_COUNT, Register
from gpureplay_emulator.stack.bifrost.machine import Block, Operation, registers_in, successors
from gpureplay_emulator.stack.language.program import OutOfRegistersError
from gpureplay_emulator.stack.liveness import Conflicts, find_conflicts


@define(eq=False)
class _Bundle:
    """Neighbouring registers, each with the virtual registers that will share it."""

    lanes: list[set[int]]


def allocate(blocks: list[Block]) -> list[Block]:
    """Give each virtual register a real one, or raise `OutOfRegistersError`."""
    following = [list(successors(blocks, index)) for index in range(len(blocks))]
    needed, conflicts = find_conflicts([block.operations for block in blocks], following)
    kept = [
        Block(operations, block.target) for operations, block in zip(needed, blocks, strict=True)
    ]
    bundles = _bundle([op for block in kept for op in block.operations], conflicts)
    # Spreading values out leaves the scheduler more freedom, but packing them fits more.
    colours = _colour(bundles, conflicts, spread=True) or _colour(bundles, conflicts, spread=False)
    if colours is None:
        raise OutOfRegistersError
    for block in kept:
        renamed = (_renamed(operation, colours) for operation in block.operations)
        block.operations = [op for op in renamed if op.results != (op.copied,)]
    return kept


def _bundle(operations: list[Operation], conflicts: Conflicts) -> list[_Bundle]:
    """Keep the words of a message together, and let both ends of a copy share a register."""
    homes: dict[int, tuple[_Bundle, int]] = {}
    for operation in sorted(operations, key=lambda operation: not operation.is_message):
        words = max(operation.stored, operation.results, key=len)
        if words and words[0] not in homes:
            bundle = _Bundle([{word} for word in words])
            homes.update({word: (bundle, lane) for lane, word in enumerate(words)})

    for operation in operations:
        if operation.copied not in homes:
            continue
        ends = homes[operation.results[0]], homes[operation.copied]
        (narrow, low), (wide, high) = sorted(ends, key=lambda end: len(end[0].lanes))
        if narrow is wide or (len(narrow.lanes) > 1 and low != high):
            continue
        pairs = list(enumerate(narrow.lanes, high - low))
        if all(conflicts[v].isdisjoint(wide.lanes[lane]) for lane, vs in pairs for v in vs):
            for lane, members in pairs:
                wide.lanes[lane] |= members
                homes.update(dict.fromkeys(members, (wide, lane)))
    bundles = dict.fromkeys(homes[virtual][0] for virtual in sorted(homes))
    return sorted(bundles, key=lambda bundle: -len(bundle.lanes))


def _colour(bundles: list[_Bundle], conflicts: Conflicts, *, spread: bool) -> dict[int, int] | None:
    colours = {real: real for real in range(REGISTER_COUNT)}
    start = 0
    for bundle in bundles:
        taken = {
            colours[other] - lane
            for lane, members in enumerate(bundle.lanes)
            for virtual in members
            for other in conflicts[virtual]
            if other in colours
        }
        alignment = 1 << (len(bundle.lanes) - 1).bit_length()
        choices = (*range(start, REGISTER_COUNT, alignment), *range(start))
        base = next((register for register in choices if register not in taken), None)
        if base is None:
            return None
        for register, members in enumerate(bundle.lanes, base):
            colours.update(dict.fromkeys(members, register))
        if spread and alignment == 1:  # These come last, so `start` never misaligns a vector.
            start = base + 1
    return colours


def _renamed(operation: Operation, colours: dict[int, int]) -> Operation:
    real = {Register(n): Register(colours[n]) for n in registers_in(operation.sources)}
    return evolve(
        operation,
        sources=tuple(real[s] if isinstance(s, Register) else s for s in operation.sources),
        results=tuple(colours[n] for n in operation.results),
        stored=tuple(colours[n] for n in operation.stored),
        partner=operation.partner and _renamed(operation.partner, colours),
    )
