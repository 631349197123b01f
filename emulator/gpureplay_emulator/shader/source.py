"""A lifted shader, and the form in which it is kept on disk."""

import marshal
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, Self

from attrs import astuple

from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.tiers import Tier, best_tier

_EXITS = (ir.Jump, ir.Branch, ir.Switch, ir.End, ir.Trap)
_OPS = {op.value: op for op in ir.Op}
_TYPES = {kind.value: kind for kind in ir.Type}


class Origin(NamedTuple):
    """The lifter that a shader comes from. Another, or another version, never gets its shaders."""

    name: str
    packages: tuple[ModuleType, ...]
    """They hold all that decides what it makes of machine code."""


class Shader:
    """A program with its key in the cache. It holds nothing of the GPU that it was read from."""

    def __init__(
        self, key: str | None, machine: ir.Machine, size: int, best: Tier, blocks: bytes
    ) -> None:
        self.key = key
        """None if it depends on more than its own code, so that it cannot be used again."""
        self.machine = machine
        self.size = size
        """In IR instructions."""
        self.best_tier = best
        self._blocks = blocks

    @classmethod
    def of(cls, program: ir.Program, key: str | None) -> Self:
        size = sum(len(block.code) for block in program.blocks.values())
        blocks = b"" if key is None else _encode(program)
        shader = cls(key, program.machine, size, best_tier(program), blocks)
        shader.program = program
        return shader

    @classmethod
    def from_bytes(cls, data: bytes, key: str) -> Self:
        machine, size, best, blocks = marshal.loads(data)
        return cls(key, ir.Machine(*machine), size, Tier(best), blocks)

    def to_bytes(self) -> bytes:
        return marshal.dumps((tuple(self.machine), self.size, int(self.best_tier), self._blocks))

    @cached_property
    def program(self) -> ir.Program:
        """The IR, which is decoded on demand since compiled code has no use for it."""
        blocks, live = {}, {}
        for address, rows, writes, (exit, *operands), cost, read in marshal.loads(self._blocks):
            code = tuple(
                ir.Instruction(_OPS[op], _TYPES[t], args, imm) for op, t, args, imm in rows
            )
            blocks[address] = ir.Block(code, writes, _EXITS[exit](*operands), ir.Cost(*cost))
            live[address] = read
        return ir.Program(self.machine, blocks, live)


def _encode(program: ir.Program) -> bytes:
    def plain(value: Any) -> Any:
        return int(value) if isinstance(value, int) else value

    rows = [
        (
            address,
            [(op.value, int(kind), args, int(imm)) for op, kind, args, imm in block.code],
            block.writes,
            (_EXITS.index(type(block.exit)), *map(plain, astuple(block.exit, recurse=False))),
            tuple(block.cost),
            program.live[address],
        )
        for address, block in program.blocks.items()
    ]
    return marshal.dumps(rows)
