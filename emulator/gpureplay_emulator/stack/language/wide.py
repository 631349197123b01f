"""64-bit integers. Neither GPU has them, so each is a pair of words."""

from __future__ import annotations

import numbers
from typing import Self

from gpureplay_emulator.stack.language.program import KernelError
from gpureplay_emulator.stack.language.trace import Trace
from gpureplay_emulator.stack.language.values import INT_MIN, Bool, Float, Int, Value, Variable

_WORD = (1 << 32) - 1


def _below(a: Int, b: Int) -> Bool:
    """Compares words as unsigned."""
    return a ^ INT_MIN < b ^ INT_MIN


def _shift_in_zeros(word: Int, distance: Int | int) -> Int:
    return word >> distance & ~(word._like(INT_MIN) >> distance << 1)


def _high_product(a: Int, b: Int) -> Int:
    """The upper word of the product of two unsigned ones."""
    (a0, a1), (b0, b1) = ((x & 0xFFFF, x >> 16 & 0xFFFF) for x in (a, b))
    first = a1 * b0 + (a0 * b0 >> 16 & 0xFFFF)
    second = a0 * b1 + (first & 0xFFFF)
    return a1 * b1 + (first >> 16 & 0xFFFF) + (second >> 16 & 0xFFFF)


class Long(Value):
    """A signed 64-bit integer that wraps around. An `Int` on its right is widened."""

    _LEAST, _GREATEST = -(1 << 63), (1 << 63) - 1

    def __init__(self, trace: Trace, low: int, high: int) -> None:
        super().__init__(trace, low)
        self._low, self._high = Int(trace, low), Int(trace, high)

    @classmethod
    def of(cls, value: Value) -> Self:
        """Another value as this type. A `Float` is rounded toward zero, and saturates."""
        if isinstance(value, Float):
            return cls._truncated(value)
        return cls._of(value._trace, value.to_int() if isinstance(value, Bool) else value)

    @classmethod
    def _of(cls, trace: Trace, value: object) -> Self:
        if isinstance(value, Long):
            return cls(trace, *value._names)
        if isinstance(value, Int):
            return cls._join(value, value >> 31)
        if not isinstance(value, numbers.Integral):
            raise KernelError(f"expected an integer, not {type(value).__name__}; see Long.of()")
        if not Long._LEAST <= int(value) < 1 << 64:
            raise KernelError(f"{value} does not fit 64 bits")
        return cls._join(Int._of(trace, int(value) & _WORD), int(value) >> 32)

    @classmethod
    def _join(cls, low: Int, high: Int | int) -> Self:
        return cls(low._trace, low._name, low._like(high)._name)

    @property
    def _names(self) -> tuple[int, ...]:
        return self._low._name, self._high._name

    def __add__(self, other: Long | Int | int) -> Self:
        b = self._like(other)
        low = self._low + b._low
        return self._join(low, self._high + b._high + _below(low, b._low).to_int())

    def __sub__(self, other: Long | Int | int) -> Self:
        b = self._like(other)
        borrow = _below(self._low, b._low).to_int()
        return self._join(self._low - b._low, self._high - b._high - borrow)

    def __rsub__(self, other: int) -> Self:
        return self._like(other) - self

    def __neg__(self) -> Self:
        return 0 - self

    def __abs__(self) -> Self:
        return self._negated_if(self < 0)

    def __invert__(self) -> Self:
        return self._join(~self._low, ~self._high)

    def __mul__(self, other: Long | Int | int) -> Self:
        b = self._like(other)
        crossed = self._low * b._high + self._high * b._low
        return self._join(self._low * b._low, _high_product(self._low, b._low) + crossed)

    def __divmod__(self, other: Long | Int | int) -> tuple[Self, Self]:
        """Rounds down, as Python does. The divisor may be negative, but not zero."""
        b = self._like(other)
        sizes = ULong.of(abs(self))._divide(ULong.of(abs(b)))
        quotient, remainder = map(self._like, sizes)
        opposed = (self < 0) ^ (b < 0)
        inexact = opposed & (remainder._low | remainder._high != 0)
        return (
            quotient._negated_if(opposed) - inexact.to_int(),
            remainder._negated_if(self < 0) + inexact.select(b, self._like(0)),
        )

    def __floordiv__(self, other: Long | Int | int) -> Self:
        return divmod(self, other)[0]

    def __mod__(self, other: Long | Int | int) -> Self:
        return divmod(self, other)[1]

    def __and__(self, other: Long | Int | int) -> Self:
        b = self._like(other)
        return self._join(self._low & b._low, self._high & b._high)

    def __or__(self, other: Long | Int | int) -> Self:
        b = self._like(other)
        return self._join(self._low | b._low, self._high | b._high)

    def __xor__(self, other: Long | Int | int) -> Self:
        b = self._like(other)
        return self._join(self._low ^ b._low, self._high ^ b._high)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __lshift__(self, distance: Int | int) -> Self:
        within, across = self._split(distance)
        low = self._low << within
        high = self._high << within | (self._low >> 1 & ~INT_MIN) >> 31 - within
        return self._join(across.select(0, low), across.select(low, high))

    def __rshift__(self, distance: Int | int) -> Self:
        within, across = self._split(distance)
        high = self._high >> within if self._LEAST else _shift_in_zeros(self._high, within)
        low = _shift_in_zeros(self._low, within) | self._high << 1 << 31 - within
        return self._join(across.select(high, low), across.select(-(self < 0).to_int(), high))

    def __gt__(self, other: Long | Int | int) -> Bool:
        b = self._like(other)
        above = self._high > b._high if self._LEAST else _below(b._high, self._high)
        return above | ((self._high == b._high) & _below(b._low, self._low))

    def __lt__(self, other: Long | Int | int) -> Bool:
        if isinstance(other, int) and other == 0:
            return self._high < 0 if self._LEAST else Bool._of(self._trace, False)
        return self._like(other) > self

    def __ge__(self, other: Long | Int | int) -> Bool:
        return ~(self < other)

    def __le__(self, other: Long | Int | int) -> Bool:
        return ~(self > other)

    def __eq__(self, other: Long | Int | int) -> Bool:  # type: ignore[override]
        difference = self ^ other
        return difference._low | difference._high == 0

    def __ne__(self, other: Long | Int | int) -> Bool:  # type: ignore[override]
        return ~(self == other)

    def minimum(self, other: Long | Int | int) -> Self:
        return (self > other).select(self._like(other), self)

    def maximum(self, other: Long | Int | int) -> Self:
        return (self > other).select(self, self._like(other))

    def to_int(self) -> Int:
        """Its low 32 bits."""
        return self._low

    def to_float(self) -> Float:
        """It is cut into two exact floats, so only their sum rounds."""
        size = ULong.of(abs(self))
        large = size._high & -0x1_0000 != 0
        sticky = (size._low & 0xFFFF != 0).to_int()
        kept = large.select(size >> 16 | sticky, size)
        total = (kept >> 24)._low.to_float() * 2.0**24 + (kept._low & 0xFF_FFFF).to_float()
        total *= large.select(2.0**16, 1.0)
        return (self < 0).select(-total, total)

    def _like(self, other: Long | Int | int) -> Self:
        return self._of(self._trace, other)

    def _negated_if(self, condition: Bool) -> Self:
        return condition.select(-self, self)

    def _split(self, distance: Int | int) -> tuple[Int, Bool]:
        """A shift's distance within a word, and whether it crosses to the other. 64 counts as 0."""
        if isinstance(distance, Int):
            return distance & 31, distance & 32 != 0
        return self._low._like(distance & 31), Bool._of(self._trace, bool(distance & 32))

    @classmethod
    def _truncated(cls, x: Float) -> Self:
        distance = (x.bits() >> 23 & 0xFF) - 150
        mantissa = cls.of(x.bits() & 0x7F_FFFF | 0x80_0000)
        size = (distance < 0).select(mantissa >> (-distance).minimum(63), mantissa << distance)
        result = size._negated_if(x < 0)
        for beyond, limit in ((x <= cls._LEAST, cls._LEAST), (x >= cls._GREATEST, cls._GREATEST)):
            result = beyond.select(result._like(limit), result)
        return (x == x).select(result, result._like(0))


class ULong(Long):
    """An unsigned one."""

    _LEAST, _GREATEST = 0, (1 << 64) - 1

    def _divide(self, divisor: ULong) -> tuple[ULong, ULong]:
        """Long division. The dividend leaves at the top of a variable as the quotient enters."""
        digits, rest = Variable(self), Variable(self._like(0))
        rounds = Variable(self._low._like(64))
        with self._trace.loop(lambda: (rounds.value > 0)._name):
            doubled = rest.value << 1 | (digits.value._high < 0).to_int()
            fits = (doubled >= divisor) | (rest.value._high < 0)
            rest.value = fits.select(doubled - divisor, doubled)
            digits.value = digits.value << 1 | fits.to_int()
            rounds.value -= 1
        return digits.value, rest.value
