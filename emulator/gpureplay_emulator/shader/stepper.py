"""Runs one thread again by itself, to show the result of each machine instruction."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from gpureplay_emulator.shader.arithmetic import DTYPES, Lanes, function_for
from gpureplay_emulator.shader.ir import FROM_OTHERS, Block, Instruction, Op, System, Type
from gpureplay_emulator.shader.launch import Launch

_LOCKSTEP = (*FROM_OTHERS, Op.SCATTER, Op.FETCH, Op.REQUIRE)


class Effect(NamedTuple):
    """What one machine instruction does, in terms of its block's values."""

    results: tuple[tuple[int | None, int], ...]
    """The register, if any, and the value. A 64-bit value fills two registers."""
    accesses: bool = False


class Outcome(NamedTuple):
    results: tuple[tuple[int | None, int], ...]
    """The register, if any, and the word."""
    address: int | None = None
    stored: tuple[int, ...] = ()


@frozen
class LockstepBlock(Block):
    """With the way to its uniforms, which no job changes."""

    fetch: Callable[[int], int] = lambda address: 0


class Stepper:
    def __init__(self, launch: Launch, thread: int) -> None:
        self._launch = launch
        batch, lane = divmod(thread, launch.batch_groups * launch.group_size)
        self._first_group, self._lane = batch * launch.batch_groups, np.array([lane])
        self.registers: dict[int, int] = {}

    def run(self, block: Block, effects: Sequence[Effect], loaded: Lanes | None) -> list[Outcome]:
        """Memory has moved on since, so `loaded` holds the words that the block's load gave."""
        values: list[Any] = []
        access, given = Outcome(()), [] if loaded is None else loaded.tolist()[::-1]
        with np.errstate(all="ignore"):
            for instruction in block.code:
                op, kind, indices, imm = instruction
                args = [values[index] for index in indices]
                if op in (Op.LOAD, Op.STORE):
                    address, *stored = (int(arg[0]) for arg in args)
                    access = Outcome((), address, tuple(stored))
                    values.append((np.zeros(imm, np.uint32) if loaded is None else loaded)[:, None])
                elif isinstance(block, LockstepBlock) and op in _LOCKSTEP:
                    if op in (Op.GATHER, Op.SCATTER, Op.UPDATE) and args[1][0]:
                        words = args[2:] if op is Op.SCATTER else args[3:4]
                        access = Outcome((), int(args[0][0]), tuple(int(w[0]) for w in words))
                    values.append(_in_lockstep(block, instruction, args, given))
                elif args:
                    values.append(function_for(instruction)(*args))
                else:
                    values.append(self._source(op, kind, imm))
        self.registers |= {register: int(values[index][0]) for register, index in block.writes}
        return [
            (access if effect.accesses else Outcome(()))._replace(results=_words(effect, values))
            for effect in effects
        ]

    def _source(self, op: Op, kind: Type, imm: int) -> Lanes:
        if op is Op.SYSTEM:
            return self._launch.system_value(System(imm), self._first_group, self._lane)
        if op is Op.UNIFORM:
            imm = int(self._launch.uniforms[imm : imm + 1].sum())
        elif op is Op.REGISTER:
            imm = self.registers.get(imm, 0)
        return np.array([imm], DTYPES[kind])


def _in_lockstep(
    block: LockstepBlock, instruction: Instruction, args: list[Lanes], given: list[int]
) -> Lanes | None:
    """A block that faulted has no words `given`, and its thread stands in for the others."""
    op, kind, _, count = instruction
    if op is Op.FETCH:
        return np.array([block.fetch(int(args[0][0]))], np.uint32)
    if op is Op.GATHER:
        return np.array([[given.pop() if given else 0] for _ in range(count)], np.uint32)
    if op in FROM_OTHERS:
        return np.array([given.pop()], DTYPES[kind]) if given else args[0]
    return None


def _words(effect: Effect, values: list[Lanes]) -> tuple[tuple[int | None, int], ...]:
    return tuple(
        (None if register is None else register + half, word)
        for register, index in effect.results
        for half, word in enumerate(values[index].view(np.uint32).tolist())
    )
