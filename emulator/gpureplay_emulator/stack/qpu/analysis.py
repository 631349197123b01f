"""What can be told about a program's values before it runs on 16 lanes at once."""

from collections.abc import Iterator

from gpureplay_emulator.stack.language.program import (
    ACCESSES,
    If,
    Instruction,
    Loop,
    Op,
    Program,
    instructions,
)

VECTOR_BITS = 2
"""An access to several words must stay inside an aligned four."""


def find_varying(program: Program) -> set[int]:
    """The names whose value may differ from lane to lane."""
    varying: set[int] = set()
    while True:
        before = len(varying)
        for instruction, masked in with_masking(program, varying):
            differs = masked or instruction.op in (Op.THREAD_ID, Op.LOCAL_ID, *ACCESSES)
            if differs or not varying.isdisjoint(instruction.sources):
                varying.update(instruction.results)
        if len(varying) == before:
            return varying


def with_masking(program: Program, varying: set[int]) -> Iterator[tuple[Instruction, bool]]:
    """Each instruction, and whether it assigns a variable that idle lanes will go on to use."""
    depths: dict[int, int] = {}

    def walk(statements: Program, depth: int) -> Iterator[tuple[Instruction, bool]]:
        for statement in statements:
            match statement:
                case If(condition, then, otherwise):
                    yield from walk(then + otherwise, depth + 1 if condition in varying else depth)
                case Loop(condition, body):
                    yield from walk(body, depth + 1 if condition in varying else depth)
                case _:
                    firsts = [depths.setdefault(name, depth) for name in statement.results]
                    yield statement, any(first < depth for first in firsts)

    return walk(program, 0)


def find_alignments(program: Program) -> dict[int, int]:
    """For each name, how many of its lowest `VECTOR_BITS` bits are always zero."""
    zeros: dict[int, int] = {}
    constants = {i.results[0]: i.immediate for i in instructions(program) if i.op is Op.CONSTANT}

    def of(instruction: Instruction) -> int:
        known = [zeros[name] for name in instruction.sources]
        match instruction.op:
            case Op.CONSTANT:
                return (instruction.immediate & -instruction.immediate or 1 << 32).bit_length() - 1
            case Op.COPY | Op.IADD | Op.ISUB | Op.OR | Op.XOR:
                return min(known)
            case Op.SELECT:
                return min(known[1:])
            case Op.IMUL:
                return sum(known)
            case Op.AND:
                return max(known)
            case Op.SHL:
                return known[0] + constants.get(instruction.sources[1], 0) % 32
        return 0

    while True:
        before = dict(zeros)
        for instruction in instructions(program):
            for name in instruction.results:
                zeros[name] = min(zeros.get(name, VECTOR_BITS), of(instruction))
        if zeros == before:
            return zeros
