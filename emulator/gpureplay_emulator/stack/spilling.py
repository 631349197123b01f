"""Keeps some values on a thread's stack, when its registers cannot hold them all."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import TypeVar

from attrs import evolve

from gpureplay_emulator.stack.language.program import (
    Access,
    If,
    Instruction,
    Loop,
    Op,
    Origin,
    OutOfRegistersError,
    Program,
    Space,
    instructions,
)

_MOST_KEPT = (56, 48, 32, 0)
"""How many values to leave in registers, try after try. Instructions need some of their own."""
_ON_STACK = Access(Space.STACK)

_Code = TypeVar("_Code")


def fit_registers(program: Program, build: Callable[[Program, int], _Code]) -> tuple[_Code, int]:
    """`build(program, stack_size)`, spilling more until it succeeds, and that size in bytes."""
    rewritten, size = program, 0
    for most in _MOST_KEPT:
        try:
            return build(rewritten, size), size
        except OutOfRegistersError:
            slots = {name: slot for slot, name in enumerate(_victims(program, most))}
            rewritten, size = _Rewriter(program, slots).rewrite(program), 4 * len(slots)
    return build(rewritten, size), size


def _victims(program: Program, most: int) -> Iterator[int]:
    """Wherever more than `most` values are live, those that stay so the longest."""
    live: list[tuple[int, int]] = []
    for name, (first, last) in _lives(program).items():
        live = sorted([*(entry for entry in live if entry[0] > first), (last, name)])
        if len(live) > most:
            yield live.pop()[1]


def _lives(program: Program) -> dict[int, tuple[int, int]]:
    """When each value that needs a register is made and last used, in order of the first."""
    lives: dict[int, tuple[int, int]] = {}
    clock = count()

    def use(names: tuple[int, ...] | set[int], now: int) -> None:
        lives.update({name: (lives[name][0], now) for name in names if name in lives})

    def walk(statements: Program) -> None:
        for statement in statements:
            now = next(clock)
            match statement:
                case If(condition, then, otherwise):
                    walk(then)
                    use({condition}, next(clock) if otherwise else now)
                    walk(otherwise)
                case Loop(condition, body):
                    earlier = set(lives)
                    walk(body)
                    again = {name for name in earlier if lives[name][1] > now}
                    use(again | {condition}, next(clock))  # The next round needs them too.
                case Instruction(op, results, sources) if op not in (Op.CONSTANT, Op.ARGUMENT):
                    use((*sources, *results), now)
                    lives.update({name: (now, now) for name in results if name not in lives})

    walk(program)
    return lives


class _Rewriter:
    """Each spilled value is stored when it is made, and loaded for each use."""

    def __init__(self, program: Program, slots: dict[int, int]) -> None:
        self._slots = slots
        self._names = count(1 + max(n for each in instructions(program) for n in each.results))

    def rewrite(self, program: Program) -> Program:
        done: Program = []
        for statement in program:
            match statement:
                case If(condition, then, otherwise):
                    test = self._load(condition, done, None)
                    done.append(If(test, self.rewrite(then), self.rewrite(otherwise)))
                case Loop(condition, body):
                    body = self.rewrite(body)
                    done.append(Loop(self._load(condition, body, None), body))
                case Instruction(_, results, sources, _, origin):
                    loaded = tuple(self._load(name, done, origin) for name in sources)
                    made = tuple(next(self._names) if n in self._slots else n for n in results)
                    done.append(evolve(statement, results=made, sources=loaded))
                    for name, brief in zip(results, made, strict=True):
                        if name in self._slots:
                            stored = self._index(name, done), brief
                            done.append(Instruction(Op.STORE, (), stored, 0, origin, _ON_STACK))
        return done

    def _load(self, name: int, program: Program, origin: Origin | None) -> int:
        if name not in self._slots:
            return name
        index, brief = self._index(name, program), next(self._names)
        program.append(Instruction(Op.LOAD, (brief,), (index,), 0, origin, _ON_STACK))
        return brief

    def _index(self, name: int, program: Program) -> int:
        program.append(
            Instruction(Op.CONSTANT, (index := next(self._names),), (), self._slots[name])
        )
        return index
