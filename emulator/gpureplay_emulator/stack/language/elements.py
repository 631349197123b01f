"""How each type of element lies in memory, and which kind of value a kernel sees it as."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from gpureplay_emulator.stack.language.program import Op
from gpureplay_emulator.stack.language.values import Bool, Float, Int, Value
from gpureplay_emulator.stack.language.wide import Long, ULong


class Element(NamedTuple):
    kind: type[Value]
    size: int
    signed: bool = False

    def unpack(self, words: Sequence[Int], count: int) -> list[Value]:
        trace, bits = words[0]._trace, 8 * self.size
        if self.size >= 4:
            names = [word._name for word in words]
            if self.size == 4 and self.kind is Long:
                return [Long._join(word, 0) for word in words]
            step = self.size // 4
            return [self.kind._named(trace, names[n * step :][:step]) for n in range(count)]
        places = (divmod(n * bits, 32) for n in range(count))
        return [self._field(words[word], low) for word, low in places]

    def pack(self, values: Sequence[Value]) -> list[int]:
        """The names of the words. Integers lose their upper bits."""
        if self.size >= 4:
            return [name for value in values for name in value._names[: self.size // 4]]
        share = 4 // self.size
        return [self._word(values[n : n + share]) for n in range(0, len(values), share)]

    def _field(self, word: Int, low: int) -> Value:
        bits = 8 * self.size
        if self.kind is Float:
            return Float(word._trace, (word >> low)._emit(Op.WIDEN))
        if self.signed:
            return (word << 32 - bits - low if bits + low < 32 else word) >> 32 - bits
        field = word >> low & (1 << bits) - 1
        return field != 0 if self.kind is Bool else field

    def _word(self, values: Sequence[Value]) -> int:
        if self.kind is Float:
            return values[0]._emit(Op.NARROW, values[-1])
        bits = 8 * self.size
        first, *rest = (Int(value._trace, value._name) & (1 << bits) - 1 for value in values)
        return reduce(or_, (field << bits * n for n, field in enumerate(rest, 1)), first)._name


ELEMENTS = {
    "bool": Element(Bool, 1),
    "int8": Element(Int, 1, signed=True),
    "uint8": Element(Int, 1),
    "int16": Element(Int, 2, signed=True),
    "uint16": Element(Int, 2),
    "int32": Element(Int, 4, signed=True),
    "uint32": Element(Long, 4),
    "int64": Element(Long, 8, signed=True),
    "uint64": Element(ULong, 8),
    "float16": Element(Float, 2),
    "float32": Element(Float, 4),
}
