"""Collects a kernel's instructions while its Python function runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from types import FrameType

from attrs import Factory, define

from gpureplay_emulator.stack.language.program import (
    Access,
    Instruction,
    KernelError,
    Loop,
    Op,
    Origin,
    Program,
)

_NOT_THE_KERNELS = (f"{__package__}.", "contextlib")


@define
class _Scope:
    statements: Program
    computed: dict[tuple[Op, tuple[int, ...], int], int] = Factory(dict)
    names: set[int] = Factory(set)


class Trace:
    """A program being built. An expression that an enclosing scope has computed is reused."""

    def __init__(self) -> None:
        self.definitions: dict[int, Instruction] = {}
        self.shared_size = 0
        """The bytes of workgroup memory that it has asked for."""
        self._scopes = [_Scope([])]
        self._visible: set[int] = set()
        self._names = count()
        self._read: dict[int, int] = {}

    @property
    def statements(self) -> Program:
        """The statements of the innermost scope."""
        return self._scopes[-1].statements

    def compute(self, op: Op, *sources: int, immediate: int = 0) -> int:
        self.require(*sources)
        key = op, sources, immediate
        for scope in self._scopes:
            if key in scope.computed:
                return scope.computed[key]
        (name,) = self.perform(op, *sources, immediate=immediate, results=1)
        self._scopes[-1].computed[key] = name
        return name

    def perform(
        self, op: Op, *sources: int, immediate: int = 0, results: int, access: Access | None = None
    ) -> tuple[int, ...]:
        """Append an instruction that must not be merged with an equal one."""
        self.require(*sources)
        names = tuple(next(self._names) for _ in range(results))
        instruction = Instruction(op, names, sources, immediate, _origin(), access or Access())
        self.statements.append(instruction)
        self.definitions.update(dict.fromkeys(names, instruction))
        self._scopes[-1].names.update(names)
        self._visible.update(names)
        return names

    def read(self, variable: int) -> int:
        if variable not in self._read:
            (self._read[variable],) = self.perform(Op.COPY, variable, results=1)
        return self._read[variable]

    def assign(self, variable: int, value: int) -> None:
        self.require(variable, value)
        self.statements.append(Instruction(Op.COPY, (variable,), (value,), 0, _origin()))
        self._read.pop(variable, None)

    def require(self, *names: int) -> None:
        if not self._visible.issuperset(names):
            raise KernelError(
                "a value is used outside the loop or branch that computed it; "
                "keep it in a variable() made before"
            )

    @contextmanager
    def scope(self, statements: Program) -> Iterator[None]:
        depth = len(self._scopes)
        self._scopes.append(_Scope(statements))
        self._read.clear()
        yield
        self._check_depth(depth + 1)
        self._visible -= self._scopes.pop().names
        self._read.clear()

    @contextmanager
    def loop(self, again: Callable[[], int]) -> Iterator[None]:
        """Run the block once, and more for as long as the value that `again` names is true."""
        body: Program = []
        with self.scope(body):
            yield
            self.require(condition := again())
        self.statements.append(Loop(condition, body))

    def finish(self) -> Program:
        self._check_depth(1)
        return self.statements

    def _check_depth(self, depth: int) -> None:
        if len(self._scopes) != depth:
            raise KernelError("break and return cannot leave a range(); use repeat_while()")


def _origin() -> Origin | None:
    """The innermost line of the kernel that is being traced. Its preamble has none."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(_NOT_THE_KERNELS):
        if frame.f_code.co_qualname.startswith("Kernel."):
            return None
        frame = frame.f_back
    return frame and Origin(frame.f_code, frame.f_lineno)
