"""A kernel's way into memory: loads, stores and atomics."""

from collections.abc import Iterator, Sequence
from typing import Generic, cast

from attrs import frozen

from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.language.program import (
    MAX_VECTOR,
    Access,
    KernelError,
    Op,
    Space,
    Update,
)
from gpureplay_emulator.stack.language.trace import Trace
from gpureplay_emulator.stack.language.values import Int, V


@frozen
class Place:
    space: Space
    argument: int = 0
    start: int = 0
    """In bytes."""


class Pointer(Generic[V]):
    """A tensor's elements in row-major order. Indices are not checked against its size."""

    def __init__(self, trace: Trace, place: Place, dtype: str) -> None:
        self._trace = trace
        self._place = place
        self._element = ELEMENTS[dtype]
        self.dtype = dtype

    def __getitem__(self, index: Int | int) -> V:
        return self.load(index, 1)[0]

    def __setitem__(self, index: Int | int, value: V | float) -> None:
        self.store(index, [value])

    def __iter__(self) -> Iterator[V]:
        raise KernelError("a pointer has no end to iterate to; index it in a range()")

    def load(self, index: Int | int, count: int) -> list[V]:
        """Read up to four neighbours, in as few instructions as their size allows."""
        values = []
        for piece in self._pieces(count):
            size = len(piece) * self._element.size
            names = self._access(Op.LOAD, index + piece.start, (), size, -(-size // 4))
            values += self._element.unpack([Int(self._trace, name) for name in names], len(piece))
        return cast(list[V], values)

    def store(self, index: Int | int, values: Sequence[V | float]) -> None:
        """Write up to four neighbours, likewise."""
        for piece in self._pieces(len(values)):
            words = self._element.pack(
                [self._element.kind._of(self._trace, values[n]) for n in piece]
            )
            self._access(Op.STORE, index + piece.start, words, len(piece) * self._element.size, 0)

    def atomic(
        self, update: str, index: Int | int, value: Int | int, expected: Int | int | None = None
    ) -> Int:
        """Change an int32 so that no other thread comes between, and return what it was.

        `update` is add, min, max, and, or, xor or exchange. With `expected`, an exchange happens
        only if that was there.
        """
        ways = {way.name.lower(): way for way in Update if way is not Update.COMPARE_EXCHANGE}
        if self.dtype != "int32":
            raise KernelError(f"atomics work on int32, not on {self.dtype}")
        if update not in ways:
            raise KernelError(f"an atomic is one of {', '.join(ways)}, not {update!r}")
        if expected is not None and ways[update] is not Update.EXCHANGE:
            raise KernelError("only an exchange can expect a value")
        words = [Int._of(self._trace, word)._name for word in (value, expected) if word is not None]
        way = ways[update] if expected is None else Update.COMPARE_EXCHANGE
        return Int(self._trace, *self._access(Op.ATOMIC, index, words, 4, 1, way))

    def _pieces(self, count: int) -> Iterator[range]:
        """Cuts elements into runs that one instruction can move."""
        if not 1 <= count <= MAX_VECTOR:
            raise KernelError(f"a load or store moves 1 to {MAX_VECTOR} elements, not {count}")
        size = self._element.size
        step = 2 if size == 8 or (size < 4 and count == 3) else MAX_VECTOR
        return (range(n, min(n + step, count)) for n in range(0, count, step))

    def _access(
        self,
        op: Op,
        index: Int | int,
        words: Sequence[int],
        size: int,
        results: int,
        update: Update | None = None,
    ) -> tuple[int, ...]:
        place, unit = self._place, min(self._element.size, 4)
        start = Int._of(self._trace, index) * (self._element.size // unit) + place.start // unit
        access = Access(place.space, unit, size, update)
        return self._trace.perform(
            op, start._name, *words, immediate=place.argument, results=results, access=access
        )
