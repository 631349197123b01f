"""A shader's machine code, lifted only when needed, and at most once on this computer."""

import hashlib
import marshal
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import astuple

from gpureplay_emulator.shader import cache, ir

if TYPE_CHECKING:
    from gpureplay_emulator.shader.compiler.executor import CompiledShader

_REMEMBERED_SHADERS = 1024
_EXITS = (ir.Jump, ir.Branch, ir.End, ir.Trap)
_OPS = {op.value: op for op in ir.Op}
_TYPES = {kind.value: kind for kind in ir.Type}


class Shader:
    """`lift` gives the program, and whether `identity` alone determines it."""

    def __init__(
        self,
        identity: bytes,
        lift: Callable[[], tuple[ir.Program, bool]],
        *,
        lockstep: bool = False,
    ) -> None:
        self.lockstep = lockstep
        self.key = hashlib.sha256(identity).hexdigest()
        self._lift: Callable[[], tuple[ir.Program, bool]] | None = lift
        self.reusable = True
        self.compiled: CompiledShader | None = None
        self.interpreted_seconds = 0.0

    @cached_property
    def program(self) -> ir.Program:
        lift, self._lift = self._lift, None  # It holds on to a whole GPU's memory.
        assert lift is not None
        if (cached := cache.read(f"{self.key}.ir")) is not None:
            return _from_plain(marshal.loads(cached))
        program, self.reusable = lift()
        if self.reusable:
            cache.write(f"{self.key}.ir", marshal.dumps(_to_plain(program)))
        return program

    @property
    def lifted(self) -> bool:
        return self._lift is None

    @cached_property
    def size(self) -> int:
        """In IR instructions."""
        return sum(len(block.code) for block in self.program.blocks.values())


_shaders: dict[bytes, Shader] = {}


def find_shader(
    identity: bytes, lift: Callable[[], tuple[ir.Program, bool]], *, lockstep: bool = False
) -> Shader:
    """The one that this process has lifted or compiled already, if any."""
    shader = _shaders.get(identity)
    if shader is None or not shader.reusable or not (shader.lifted or shader.compiled):
        if len(_shaders) >= _REMEMBERED_SHADERS:
            _shaders.clear()
        shader = _shaders[identity] = Shader(identity, lift, lockstep=lockstep)
    return shader


def _to_plain(program: ir.Program) -> list[Any]:
    return [
        (
            address,
            [(op.value, int(kind), args, int(imm)) for op, kind, args, imm in block.code],
            block.writes,
            (_EXITS.index(type(block.exit)), *map(int, astuple(block.exit))),
            (block.issues, block.instructions),
            program.live[address],
        )
        for address, block in program.blocks.items()
    ]


def _from_plain(rows: list[Any]) -> ir.Program:
    blocks, live = {}, {}
    for address, code, writes, (exit, *operands), counts, live[address] in rows:
        code = tuple(ir.Instruction(_OPS[op], _TYPES[t], args, imm) for op, t, args, imm in code)
        blocks[address] = ir.Block(code, writes, _EXITS[exit](*operands), *counts)
    return ir.Program(blocks, live)
