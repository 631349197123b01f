"""The passes from a kernel program to QPU code and its stream of uniforms, in order."""

from gpureplay_emulator.isa.qpu.encoder import encode_program
from gpureplay_emulator.isa.qpu.syntax import (
    BRANCH_ORIGIN,
    DELAY_SLOTS,
    INSTRUCTION_SIZE,
    Alu,
    Branch,
    Instruction,
)
from gpureplay_emulator.stack.language.program import Origin, Origins, Program
from gpureplay_emulator.stack.qpu.allocation import allocate
from gpureplay_emulator.stack.qpu.machine import Layout, Uniform
from gpureplay_emulator.stack.qpu.scheduling import schedule
from gpureplay_emulator.stack.qpu.selection import select

_NOP, _SWITCH = Alu(), Alu(signals=frozenset({"thrsw"}))
_ENDING = (_SWITCH, _SWITCH, _NOP, _NOP, _SWITCH, _NOP, _NOP)


def compile_program(program: Program, layout: Layout) -> tuple[bytes, tuple[Uniform, ...], Origins]:
    """The machine code, its stream of uniforms, and where its instructions come from.

    A branch takes a uniform too, which says how far the stream must move with it.
    """
    code: list[Instruction] = []
    stream: list[Uniform] = []
    origins: dict[int, Origin] = {}
    starts, branches = [], []
    for block in allocate(select(program, layout)):
        starts.append((len(code), len(stream)))
        for slot in schedule([op for op in block.operations if op.name not in ("b", "end")]):
            if origin := slot.origin:
                origins[INSTRUCTION_SIZE * len(code)] = origin
            code.append(slot.alu)
            stream += filter(None, [slot.uniform])
        if block.target is not None:
            branches.append((len(code), len(stream), block.condition, block.target))
            code += [_NOP] * (1 + DELAY_SLOTS)
            stream.append(Uniform())
    for at, in_stream, condition, target in branches:
        offset = (starts[target][0] - at) * INSTRUCTION_SIZE - BRANCH_ORIGIN
        code[at] = Branch(offset=offset, condition=condition, uniforms="relative")
        stream[in_stream] = Uniform(4 * (starts[target][1] - in_stream - 1) % (1 << 32))
    return encode_program([*code, *_ENDING]), tuple(stream), origins
