"""Shaders that have been lifted or compiled, in memory and on disk, and when to compile one."""

import hashlib
import os
import struct
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from attrs import define

from gpureplay_emulator.disk_cache import DiskCache
from gpureplay_emulator.shader.ir import Program
from gpureplay_emulator.shader.source import Origin, Shader
from gpureplay_emulator.shader.tiers import (
    COSTS,
    LARGEST_DRAFT,
    START_GENERATOR,
    START_LINKER,
    Tier,
)

if TYPE_CHECKING:
    from gpureplay_emulator.shader.compiler.executor import Code, CompiledShader
    from gpureplay_emulator.shader.compiler.native import Compiler

_SECONDS = struct.Struct("d")
_LEAST_NOTED = 0.001
_MOST_SHADERS = 1024

compile_watcher: ContextVar[Callable[[], AbstractContextManager[object]]] = ContextVar(
    "compile_watcher", default=nullcontext
)
"""Gives the context in which each shader is compiled, for a front end to show progress."""


@define
class _Standing:
    """How far a shader has come."""

    stored: Tier
    """The best code that the disk had for it."""
    earlier: float
    """The seconds that other processes have spent on running that."""
    tier: Tier = Tier.INTERPRETED
    code: "CompiledShader | None" = None
    seconds: float = 0.0
    """Spent in `tier`."""
    noted: float = _LEAST_NOTED


class ShaderCache:
    """Each GPU has one. Several GPUs that run one at a time may share it, and so start sooner.

    `cpu` is the x86-64 level to compile for, such as "x86-64-v3"; by default, this very host.
    """

    _highest = Tier.GANGS

    def __init__(self, cpu: str | None = None) -> None:
        self._cpu = (cpu or os.environ.get("GPUREPLAY_CPU", "")).strip().lower() or "host"
        self._shaders: dict[tuple[Origin, bytes], Shader] = {}
        self._standings = WeakKeyDictionary[Shader, _Standing]()
        self._to_link, self._to_generate = START_LINKER, START_GENERATOR
        """What is left to pay for starting LLVM. All shaders' time goes toward it."""

    def find(
        self, origin: Origin, identity: bytes, lift: Callable[[], tuple[Program, bool]]
    ) -> Shader:
        """The shader with that identity. `lift` gives its program, and if that may be cached."""
        if shader := self._shaders.get((origin, identity)):
            return shader
        source = b"".join(_digest(Path(package.__path__[0])) for package in origin.packages)
        key = hashlib.sha256(origin.name.encode() + source + identity).hexdigest()
        if (data := self._disk.read(f"{key}.ir")) is not None:
            shader = Shader.from_bytes(data, key)
        else:
            program, reusable = lift()
            shader = Shader.of(program, key if reusable else None)
            if not reusable:
                return shader
            self._disk.write(f"{key}.ir", shader.to_bytes())
        if len(self._shaders) == _MOST_SHADERS:
            self._shaders.clear()
        self._shaders[origin, identity] = shader
        return shader

    def code_for(self, shader: Shader, threads_left: int | None) -> "CompiledShader | None":
        """Take a shader up a tier once it has cost, or is about to cost, as much as that would.

        Without `threads_left`, take it to the top whatever that costs.
        """
        standing = self._standings.get(shader) or self._look_up(shader)
        best = min(shader.best_tier, self._highest)
        while standing.tier < best:
            tier = best
            if threads_left is not None:
                tier = max(Tier(standing.tier + 1), min(standing.stored, best))
                tier = Tier.WARPS if tier is Tier.DRAFT and shader.size > LARGEST_DRAFT else tier
                ahead = threads_left * shader.size * COSTS[standing.tier].to_run_instruction
                if self._spent(standing) + ahead < self._cost(shader, standing, tier):
                    break
            self._raise(shader, standing, tier)
        return standing.code

    def note_time(self, shader: Shader, seconds: float) -> None:
        """Of a round. It is kept for later processes too, so that many short runs add up."""
        standing = self._standings.get(shader)
        if standing is None or standing.tier is shader.best_tier:
            return
        standing.seconds += seconds
        if self._to_generate:
            self._to_link -= (for_linker := min(self._to_link, seconds))
            self._to_generate = max(0.0, self._to_generate - seconds + for_linker)
        if shader.key and standing.seconds > standing.noted and standing.tier >= standing.stored:
            standing.noted = 2 * standing.seconds
            name = self._file_name(shader, standing.tier, "time")
            self._disk.write(name, _SECONDS.pack(self._spent(standing)))

    def _look_up(self, shader: Shader) -> _Standing:
        stored, earlier = Tier.INTERPRETED, None
        if shader.key:
            names = ((tier, self._file_name(shader, tier)) for tier in reversed(Tier))
            stored = next((tier for tier, name in names if self._disk.has(name)), stored)
            earlier = self._disk.read(self._file_name(shader, stored, "time"))
        self._standings[shader] = _Standing(stored, _SECONDS.unpack(earlier)[0] if earlier else 0)
        return self._standings[shader]

    def _spent(self, standing: _Standing) -> float:
        return standing.seconds + (standing.earlier if standing.tier is standing.stored else 0)

    def _cost(self, shader: Shader, standing: _Standing, tier: Tier) -> float:
        if tier <= standing.stored:
            return self._to_link
        fixed, each, _ = COSTS[tier]
        return self._to_link + self._to_generate + fixed + each * shader.size

    def _raise(self, shader: Shader, standing: _Standing, tier: Tier) -> None:
        from gpureplay_emulator.shader.compiler.executor import CompiledShader

        if standing.tier < (below_gangs := min(tier, Tier.WARPS)):
            standing.code = CompiledShader(self._obtain(shader, below_gangs))
        if standing.code and tier is Tier.GANGS:
            standing.code.gangs = self._obtain(shader, tier)
        standing.tier, standing.seconds, standing.noted = tier, 0.0, _LEAST_NOTED

    def _obtain(self, shader: Shader, tier: Tier) -> "Code":
        self._to_link, name = 0.0, self._file_name(shader, tier)
        stored = self._disk.read(name) if shader.key else None
        if code := stored and self._compiler.link(stored, tier):
            return code
        self._to_generate = 0.0
        with compile_watcher.get()():
            compiled = self._compiler.compile(shader.program, tier)
            if shader.key:
                self._disk.write(name, compiled)
            code = self._compiler.link(compiled, tier)
        assert code is not None
        return code

    def _file_name(self, shader: Shader, tier: Tier, suffix: str = "o") -> str:
        cpu = hashlib.sha256(self._cpu.encode()).hexdigest()[:8]
        return f"{shader.key}-{cpu}-{tier.name.lower()}.{suffix}"

    @cached_property
    def _disk(self) -> DiskCache:
        python = repr(sys.version_info[:2]).encode()  # The IR is marshalled.
        return DiskCache("shaders", python + _digest(Path(__file__).parent))

    @cached_property
    def _compiler(self) -> "Compiler":
        from gpureplay_emulator.shader.compiler.native import Compiler

        return Compiler(self._cpu, self._disk)


@cache
def _digest(folder: Path) -> bytes:
    """Changes with every line of source in a folder, so that nobody has to bump a version."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".ll"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()
