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
from gpureplay_emulator.shader.source import Shader

if TYPE_CHECKING:
    from gpureplay_emulator.shader.compiler.executor import CompiledShader

# Rough costs in seconds, from benchmarks/. Only their ratios matter.
_LOAD_LLVM = 0.04
_COMPILE = 0.02
_COMPILE_INSTRUCTION = 50e-6
_INTERPRET_INSTRUCTION = 3e-9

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
        self.on_round: Callable[[Work], None] | None = None

    def compiled(self, shader: Shader, threads_left: int) -> "CompiledShader | None":
        """Compile once interpreting has cost, or is about to cost, as much as compiling would."""
        if self.executor is Executor.INTERPRETER or self.stop_inside_rounds:
            return None
        if shader.compiled is None:
            shader.compiled = self._obtain(shader, threads_left)
        return shader.compiled

    def _obtain(self, shader: Shader, threads_left: int) -> "CompiledShader | None":
        def worth(cost: float) -> bool:
            ahead = threads_left * shader.size * _INTERPRET_INSTRUCTION
            return self.executor is Executor.COMPILER or shader.interpreted_seconds + ahead > cost

        if "llvmlite.binding" not in sys.modules and not worth(_LOAD_LLVM):
            return None
        from gpureplay_emulator.shader.compiler import native

        if cached := native.load(shader):
            return cached
        if not worth(_COMPILE + _COMPILE_INSTRUCTION * shader.size) or not shader.reusable:
            return None
        with compile_watcher.get()():
            return native.build(shader)


def _default_threads() -> int:
    if text := os.environ.get("GPUREPLAY_THREADS", "").strip():
        if not text.isdecimal() or len(text) > 9:
            raise InputError(f"GPUREPLAY_THREADS must be a whole number, not '{text}'")
        return int(text)
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
