"""Chooses between the interpreter and compiled code. They differ in nothing but speed."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from enum import StrEnum
from typing import TYPE_CHECKING

from gpureplay.errors import InputError
from gpureplay.text import suggest
from gpureplay_emulator.shader.batch import Work
from gpureplay_emulator.shader.observer import Observer
from gpureplay_emulator.shader.source import Shader

if TYPE_CHECKING:
    from gpureplay_emulator.shader.compiler.executor import CompiledShader

# Rough costs in seconds. Only their ratios matter.
_LOAD_LLVM = 0.025
_LOAD_COMPILER = 0.2
_COMPILE = 0.02
_COMPILE_INSTRUCTION = 100e-6
_INTERPRET_INSTRUCTION = 4e-9

_MUCH_MEMORY = 16 << 20
"""A workload that holds this much will soon have repaid loading LLVM, to look in the cache."""

_CODEGEN = "gpureplay_emulator.shader.compiler.codegen"
_MOST_THREADS = 1024

compile_watcher: ContextVar[Callable[[], AbstractContextManager[object]]] = ContextVar(
    "compile_watcher", default=nullcontext
)
"""Gives the context in which each shader is compiled, for a front end to show progress."""


class Executor(StrEnum):
    AUTO = "auto"
    INTERPRETER = "interpreter"
    COMPILER = "compiler"


class Engine:
    _interpreted_seconds = 0.0
    """By all GPUs together, since a process loads LLVM only once."""

    def __init__(self, executor: str | None = None, threads: int | None = None) -> None:
        name = (executor or os.environ.get("GPUREPLAY_EXECUTOR") or Executor.AUTO).strip().lower()
        if name not in list(Executor):
            raise InputError(f"unknown executor '{name}'; {suggest(name, Executor)}")
        self.executor = Executor(name)
        self.threads = _default_threads() if threads is None else threads
        if not 1 <= self.threads <= _MOST_THREADS:
            raise InputError(f"host threads number from 1 to {_MOST_THREADS}, not {self.threads}")
        self.stop_inside_rounds = False
        """Interpret, and stop at the very block that the clock has reached."""
        self.observer = Observer()
        self._savings = 0.0
        self._passed_over: dict[str, Shader] = {}

    def compiled(
        self, shader: Shader, threads_left: int, memory_in_use: int
    ) -> "CompiledShader | None":
        """Compile once interpreting has cost, or is about to cost, as much as compiling would."""
        if self.executor is Executor.INTERPRETER or self.stop_inside_rounds:
            return None
        if shader.compiled is None:
            self._obtain(shader, threads_left, memory_in_use >= _MUCH_MEMORY)
        return shader.compiled

    def note_interpreted(self, shader: Shader, seconds: float) -> None:
        Engine._interpreted_seconds += seconds
        shader.interpreted_seconds += seconds
        if shader.reusable:
            self._passed_over[shader.key] = shader
        self._spend_savings()

    def note_compiled(self, work: Work) -> None:
        self._savings += work.instructions * _INTERPRET_INSTRUCTION
        self._spend_savings()

    def _spend_savings(self) -> None:
        """What compiled code has saved pays for the shaders passed over, for later runs' sake."""
        if self._passed_over and self._savings > _COMPILE and not self.stop_inside_rounds:
            shader = max(self._passed_over.values(), key=lambda s: s.interpreted_seconds)
            if shader.compiled or self._savings > _compile_cost(shader):
                del self._passed_over[shader.key]
                if not shader.compiled and not _load(shader):
                    self._build(shader)

    def _obtain(self, shader: Shader, threads_left: int, is_large: bool) -> None:
        def worth(cost: float, spent: float) -> bool:
            ahead = threads_left * shader.size * _INTERPRET_INSTRUCTION
            return self.executor is Executor.COMPILER or spent + ahead > cost

        spent = self._interpreted_seconds
        may_look = is_large or "llvmlite.binding" in sys.modules or worth(_LOAD_LLVM, spent)
        if may_look and not _load(shader) and shader.reusable:
            may_build = is_large or _CODEGEN in sys.modules or worth(_LOAD_COMPILER, spent)
            if may_build and worth(_compile_cost(shader), shader.interpreted_seconds):
                self._build(shader)

    def _build(self, shader: Shader) -> None:
        from gpureplay_emulator.shader.compiler import native

        self._savings -= _compile_cost(shader)
        with compile_watcher.get()():
            shader.compiled = native.build(shader)


def _load(shader: Shader) -> bool:
    from gpureplay_emulator.shader.compiler import native

    shader.compiled = native.load(shader)
    return shader.compiled is not None


def _compile_cost(shader: Shader) -> float:
    return _COMPILE + _COMPILE_INSTRUCTION * shader.size


def _default_threads() -> int:
    if text := os.environ.get("GPUREPLAY_THREADS", "").strip():
        if not text.isdecimal() or len(text) > 9:
            raise InputError(f"GPUREPLAY_THREADS must be a whole number, not '{text}'")
        return int(text)
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
