"""Cuts a block's tuples into clauses, inside which results pass from unit to unit."""

from collections.abc import Iterator, Mapping

from attrs import evolve

from gpureplay_emulator.isa.bifrost.encoder import encode_clause
from gpureplay_emulator.isa.bifrost.opcodes import Kind
from gpureplay_emulator.isa.bifrost.syntax import (
    MAX_TUPLES,
    Clause,
    EncodingError,
    Instruction,
    Register,
    Result,
    Tuple,
)
from gpureplay_emulator.stack.bifrost.machine import registers_in


def accesses(*tuples: Tuple) -> tuple[set[int], set[int]]:
    """The registers that some tuples read, and those that they write."""
    reads: set[int] = set()
    writes: set[int] = set()
    for pair in tuples:
        sent, filled = pair.staging()
        reads.update(sent, *(registers_in(half.sources) for half in pair))
        writes.update(filled, (half.destination for half in pair if half.destination is not None))
    return reads, writes


def form_clauses(tuples: list[Tuple]) -> Iterator[Clause]:
    start = 0
    while start < len(tuples):
        if tuples[start] == Tuple():  # A new clause frees the ports just as well.
            start += 1
            continue
        clause, length = _longest_clause(_until_hazard(tuples[start : start + MAX_TUPLES]))
        yield clause
        start += length


def _until_hazard(tuples: list[Tuple]) -> list[Tuple]:
    """The leading tuples that may share a clause.

    A load or a store works on its registers in its own time, so only a later clause may use them.
    """
    message: Tuple | None = None
    for index, pair in enumerate(tuples):
        is_barrier = pair.add.opcode.kind is Kind.BARRIER
        if message is not None:
            (reads, writes), (sent, filled) = accesses(pair), message.staging()
            clash = writes.intersection(sent) or (reads | writes).intersection(filled)
            if clash or is_barrier or pair.add.opcode.has_staging:
                return tuples[:index]
        if is_barrier:
            return tuples[: index + 1]
        if pair.add.opcode.has_staging:
            message = pair
    return tuples


def _longest_clause(tuples: list[Tuple]) -> tuple[Clause, int]:
    """A clause of as many leading tuples as can be encoded together, and their number."""
    forwarded = [
        _forward_results(pair, before)
        for before, pair in zip([Tuple(), *tuples], tuples, strict=False)
    ]
    for length in range(len(forwarded), 0, -1):
        # The last tuple can write only one register, so an empty one may have to follow it.
        for padding in ((), (Tuple(),)):
            clause = Clause((*forwarded[:length], *padding))
            try:
                encode_clause(clause)
            except EncodingError:
                continue
            return clause, length
    raise AssertionError(f"no clause can hold {tuples[0]}")


def _forward_results(pair: Tuple, before: Tuple) -> Tuple:
    """Make a tuple read recent results from their units: they reach a register two tuples later."""
    recent = {before.fma.destination: Result.FMA_BEFORE, before.add.destination: Result.ADD_BEFORE}
    return Tuple(
        _with_forwarding(pair.fma, recent),
        _with_forwarding(pair.add, recent | {pair.fma.destination: Result.FMA_NOW}),
    )


def _with_forwarding(instruction: Instruction, recent: Mapping[int | None, Result]) -> Instruction:
    sources = (
        recent.get(source.number, source) if isinstance(source, Register) else source
        for source in instruction.sources
    )
    return evolve(instruction, sources=tuple(sources))
