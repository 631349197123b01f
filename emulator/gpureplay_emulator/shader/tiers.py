"""The ways to run a shader, from the slowest to the fastest, and what each costs to reach."""

from enum import IntEnum
from typing import NamedTuple

from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.ir import Op


class Tier(IntEnum):
    INTERPRETED = 0
    DRAFT = 1
    """A warp at a time, in code that LLVM has not optimised."""
    WARPS = 2
    GANGS = 3
    """Several threads at a time, with `WARPS` for those that part ways."""


class Costs(NamedTuple):
    """Rough seconds. Only their ratios matter."""

    to_compile: float
    to_compile_instruction: float
    to_run_instruction: float


COSTS = {
    Tier.INTERPRETED: Costs(0, 0, 2e-9),
    Tier.DRAFT: Costs(0.008, 35e-6, 0.2e-9),
    Tier.WARPS: Costs(0.05, 120e-6, 0.02e-9),
    Tier.GANGS: Costs(0.05, 200e-6, 0),
}
START_LINKER = 0.05
START_GENERATOR = 0.15

LARGEST_DRAFT = 20_000
"""In IR instructions. A draft keeps most of its values on the host's stack."""


def best_tier(program: ir.Program) -> Tier:
    """Gangs are for threads that need nothing but their own plain loads and stores."""
    machine = program.machine
    if (machine.warp, machine.wraps, machine.counter) != (1, False, None):
        return Tier.WARPS
    for block in program.blocks.values():
        for op, _, args, _ in block.code:
            if op in (Op.ATOMIC, Op.FETCH, Op.SHUFFLE, Op.ANY):
                return Tier.WARPS
            if op in (Op.LOAD, Op.STORE):
                address, wanted = (block.code[index] for index in args[:2])
                if (address.type, wanted.op, wanted.imm) != (ir.Type.I64, Op.CONSTANT, 1):
                    return Tier.WARPS
    return Tier.GANGS
