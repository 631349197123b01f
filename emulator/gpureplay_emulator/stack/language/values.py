"""The numbers that a kernel computes with. Each operator appends to the trace."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Generic, NoReturn, Self, TypeVar, overload

from gpureplay_emulator.stack.language.program import KernelError, Op, bits_of
from gpureplay_emulator.stack.language.trace import Trace

INT_MIN, INT_MAX = -(1 << 31), (1 << 31) - 1

_LARGEST_UNROLLED_POWER = 16
# Keeps an estimate of a quotient below the truth, whichever way its steps round.
_UNDERESTIMATE = 1 - 2.0**-21


class Value:
    __array_ufunc__ = None  # So that a NumPy scalar on the left hands the operator over.

    def __init__(self, trace: Trace, name: int) -> None:
        self._trace = trace
        self._name = name

    def __bool__(self) -> NoReturn:
        raise KernelError(
            "Python cannot branch on a value that only the GPU knows; "
            "use when() or select(), and & | ~ for and, or, not"
        )

    @classmethod
    def _of(cls, trace: Trace, value: object) -> Self:
        raise NotImplementedError

    @property
    def _names(self) -> tuple[int, ...]:
        """One for each of its words."""
        return (self._name,)

    @classmethod
    def _named(cls, trace: Trace, names: Sequence[int]) -> Self:
        return cls(trace, *names)

    def _emit(self, op: Op, *operands: object) -> int:
        """Append `op(self, *operands)` and return its result's name. All must be of one type."""
        names = (self._of(self._trace, operand)._name for operand in operands)
        return self._trace.compute(op, self._name, *names)


V = TypeVar("V", bound=Value)


class Variable(Generic[V]):
    """Carries a value out of a branch, or from one round of a loop to the next."""

    def __init__(self, initial: V) -> None:
        self._trace = trace = initial._trace
        self._type = type(initial)
        self._names = [trace.perform(Op.COPY, name, results=1)[0] for name in initial._names]

    @property
    def value(self) -> V:
        return self._type._named(self._trace, [self._trace.read(name) for name in self._names])

    @value.setter
    def value(self, value: V | float) -> None:
        for ours, name in zip(self._names, self._type._of(self._trace, value)._names, strict=True):
            self._trace.assign(ours, name)


class Bool(Value):
    """The result of a comparison."""

    def __init__(self, trace: Trace, name: int, known: bool | None = None) -> None:
        super().__init__(trace, name)
        self._known = known

    @classmethod
    def _of(cls, trace: Trace, value: object) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, bool):
            raise KernelError(f"expected a comparison, not {type(value).__name__}")
        return cls(trace, trace.compute(Op.CONSTANT, immediate=int(value)), value)

    def __and__(self, other: Bool | bool) -> Bool:
        return self._combine(Op.AND, other, neutral=True)

    def __or__(self, other: Bool | bool) -> Bool:
        return self._combine(Op.OR, other, neutral=False)

    def __xor__(self, other: Bool | bool) -> Bool:
        return Bool(self._trace, self._emit(Op.XOR, other))

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Bool:
        if self._known is not None:
            return Bool._of(self._trace, not self._known)
        return Bool(self._trace, self._emit(Op.XOR, True))

    @overload
    def select(self, if_true: Int | int, if_false: Int | int) -> Int: ...

    @overload
    def select(self, if_true: Float | float, if_false: Float | float) -> Float: ...

    @overload
    def select(self, if_true: V | float, if_false: V | float) -> V: ...

    def select(self, if_true: object, if_false: object) -> Value:
        both = if_true, if_false
        others = [type(v) for v in both if isinstance(v, Value) and not isinstance(v, Int)]
        kind = Float if Float in map(type_of, both) else others[0] if others else Int
        a, b = (kind._of(self._trace, value) for value in both)
        if self._known is not None:
            return a if self._known else b
        pairs = zip(a._names, b._names, strict=True)
        names = [self._trace.compute(Op.SELECT, self._name, *pair) for pair in pairs]
        if isinstance(a, Int) and isinstance(b, Int):
            return a._within(names[0], (*a._bounds, *b._bounds))
        return kind._named(self._trace, names)

    def to_int(self) -> Int:
        if self._known is not None:
            return Int._of(self._trace, self._known)
        return Int(self._trace, self._name, 0, 1)

    def _combine(self, op: Op, other: Bool | bool, *, neutral: bool) -> Bool:
        other = Bool._of(self._trace, other)
        for a, b in ((self, other), (other, self)):
            if a._known is not None:
                return b if a._known is neutral else a
        return Bool(self._trace, self._emit(op, other))


class Int(Value):
    """A signed 32-bit integer that wraps around.

    Each knows bounds on its value. They make constants fold, divisions cheap, and comparisons
    that the size of the launch decides disappear.
    """

    def __init__(self, trace: Trace, name: int, low: int = INT_MIN, high: int = INT_MAX) -> None:
        super().__init__(trace, name)
        self._bounds = self._low, self._high = low, high
        self._known = low if low == high else None

    @classmethod
    def _of(cls, trace: Trace, value: object) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, numbers.Integral):
            raise KernelError(f"expected an integer, not {type(value).__name__}; see to_int()")
        if not INT_MIN <= int(value) < 1 << 32:
            raise KernelError(f"{value} does not fit 32 bits")
        number = (int(value) - INT_MIN) % (1 << 32) + INT_MIN
        return cls(trace, trace.compute(Op.CONSTANT, immediate=number % (1 << 32)), number, number)

    def __add__(self, other: Int | int) -> Int:
        b = self._like(other)
        if 0 in (self._known, b._known):
            return b if self._known == 0 else self
        return self._within(self._emit(Op.IADD, b), (self._low + b._low, self._high + b._high))

    def __sub__(self, other: Int | int) -> Int:
        b = self._like(other)
        if b._known == 0:
            return self
        return self._within(self._emit(Op.ISUB, b), (self._low - b._high, self._high - b._low))

    def __rsub__(self, other: int) -> Int:
        return self._like(other) - self

    def __neg__(self) -> Int:
        return 0 - self

    def __abs__(self) -> Int:
        return self.maximum(-self)

    def __invert__(self) -> Int:
        return -1 - self

    def __mul__(self, other: Int | int) -> Int:
        b = self._like(other)
        if 1 in (self._known, b._known):
            return b if self._known == 1 else self
        products = (x * y for x in self._bounds for y in b._bounds)
        return self._within(self._emit(Op.IMUL, b), products)

    def __floordiv__(self, other: Int | int) -> Int:
        """Rounds down, as Python does. The divisor must be positive."""
        b = self._like(other)
        if b._high <= 0:
            raise KernelError("an integer can be divided only by a positive one")
        if b._known is not None and b._known.bit_count() == 1:
            return self >> b._known.bit_length() - 1
        sign = self >> 31  # For negative x, x // d is ~(~x // d).
        quotient = (self ^ sign)._divide(b) ^ sign
        if b._known is None:
            return quotient
        return self._within(quotient._name, (bound // b._known for bound in self._bounds))

    def __mod__(self, other: Int | int) -> Int:
        b = self._like(other)
        if self._low >= 0 and self._high < b._low:
            return self
        return self._within((self - self // b * b)._name, (0, b._high - 1))

    def __and__(self, other: Int | int) -> Int:
        b = self._like(other)
        highs = [x._high for x in (self, b) if x._low >= 0]
        return self._within(self._emit(Op.AND, b), (0, min(highs)) if highs else ())

    def __or__(self, other: Int | int) -> Int:
        return Int(self._trace, self._emit(Op.OR, other))

    def __xor__(self, other: Int | int) -> Int:
        b = self._like(other)
        return self if b._known == 0 else Int(self._trace, self._emit(Op.XOR, b))

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __lshift__(self, distance: Int | int) -> Int:
        return Int(self._trace, self._emit(Op.SHL, distance))

    def __rshift__(self, distance: Int | int) -> Int:
        b = self._like(distance)
        if b._known == 0:
            return self
        bounds = () if b._known is None else (bound >> b._known % 32 for bound in self._bounds)
        return self._within(self._emit(Op.SHR, b), bounds)

    def __rfloordiv__(self, other: int) -> Int:
        return self._like(other) // self

    def __rmod__(self, other: int) -> Int:
        return self._like(other) % self

    def __rlshift__(self, other: int) -> Int:
        return self._like(other) << self

    def __rrshift__(self, other: int) -> Int:
        return self._like(other) >> self

    def __gt__(self, other: Int | int) -> Bool:
        b = self._like(other)
        return self._compare(Op.IGT, b, self._low > b._high, self._high <= b._low)

    def __ge__(self, other: Int | int) -> Bool:
        b = self._like(other)
        return self._compare(Op.IGE, b, self._low >= b._high, self._high < b._low)

    def __lt__(self, other: Int | int) -> Bool:
        return self._like(other) > self

    def __le__(self, other: Int | int) -> Bool:
        return self._like(other) >= self

    def __eq__(self, other: Int | int) -> Bool:  # type: ignore[override]
        return Bool(self._trace, self._emit(Op.IEQ, other))

    def __ne__(self, other: Int | int) -> Bool:  # type: ignore[override]
        return Bool(self._trace, self._emit(Op.INE, other))

    def minimum(self, other: Int | int) -> Int:
        b = self._like(other)
        return self._within((self <= b).select(self, b)._name, map(min, self._bounds, b._bounds))

    def maximum(self, other: Int | int) -> Int:
        b = self._like(other)
        return self._within((self >= b).select(self, b)._name, map(max, self._bounds, b._bounds))

    def to_float(self) -> Float:
        if self._known is not None:
            return Float._of(self._trace, self._known)
        return Float(self._trace, self._emit(Op.TO_FLOAT))

    def as_float(self) -> Float:
        """The float that has these bits."""
        return Float(self._trace, self._name)

    def _like(self, other: Int | int) -> Int:
        return Int._of(self._trace, other)

    def _within(self, name: int, extremes: Iterable[int]) -> Int:
        values = list(extremes)
        low, high = min(values, default=INT_MIN), max(values, default=INT_MAX)
        if low < INT_MIN or high > INT_MAX:
            return Int(self._trace, name)
        return self._like(low) if low == high else Int(self._trace, name, low, high)

    def _compare(self, op: Op, other: Int, always: bool, never: bool) -> Bool:
        if always or never:
            return Bool._of(self._trace, always)
        return Bool(self._trace, self._emit(op, other))

    def _divide(self, divisor: Int) -> Int:
        """The quotient of a value that is not negative. GPUs have no instruction for it."""
        if divisor._known is not None and self._low >= 0:
            shift = (self._high * divisor._known).bit_length()
            factor = -(-(1 << shift) // divisor._known)
            if shift < 32 and self._high * factor <= INT_MAX:
                return self * factor >> shift
        inverse = _UNDERESTIMATE / (divisor._known or divisor.to_float())
        quotient = (self.to_float() * inverse).to_int()
        quotient += ((self - quotient * divisor).to_float() * inverse).to_int()
        return quotient + (self - quotient * divisor >= divisor).select(1, 0)


class Float(Value):
    """A float32. A product that is added to something is fused with the sum, and rounds once."""

    @classmethod
    def _of(cls, trace: Trace, value: object) -> Self:
        if isinstance(value, cls):
            return value
        if not isinstance(value, numbers.Real):
            raise KernelError(f"expected a float, not {type(value).__name__}; see to_float()")
        return cls(trace, trace.compute(Op.CONSTANT, immediate=bits_of(float(value))))

    def __add__(self, other: Float | float) -> Float:
        b = Float._of(self._trace, other)
        for product, addend in ((b, self), (self, b)):
            definition = self._trace.definitions[product._name]
            if definition.op is Op.FMUL:
                self._trace.require(product._name)
                fused = self._trace.compute(Op.FMA, *definition.sources, addend._name)
                return Float(self._trace, fused)
        return self._apply(Op.FADD, b)

    def __mul__(self, other: Float | float) -> Float:
        return (
            self if isinstance(other, int | float) and other == 1 else self._apply(Op.FMUL, other)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Float | float) -> Float:
        return self + -Float._of(self._trace, other)

    def __rsub__(self, other: float) -> Float:
        return -self + other

    def __truediv__(self, other: Float | float) -> Float:
        return self._apply(Op.FDIV, other)

    def __rtruediv__(self, other: float) -> Float:
        return Float._of(self._trace, other) / self

    def __pow__(self, exponent: Float | float) -> Float:
        if not isinstance(exponent, Float) and exponent in range(1, _LARGEST_UNROLLED_POWER + 1):
            half = self ** (exponent // 2) if exponent > 1 else None
            return self if half is None else half * half * (self if exponent % 2 else 1)
        y = Float._of(self._trace, exponent)
        size = ((abs(self) == 1) | (y == 0)).select(1.0, (abs(self).log2() * y).exp2())
        fractional = y.floor() != y
        odd = ~fractional & ((y * 0.5).floor() * 2 != y)
        negative = (self < 0) | (1 / self < 0)  # Only its reciprocal tells -0 from 0.
        undefined = fractional & (self < 0) & (self > -math.inf)
        power = undefined.select(math.nan, (negative & odd).select(-size, size))
        return (y == 1).select(self, power)  # The largest float's logarithm rounds up to 128.

    def __rpow__(self, base: float) -> Float:
        return Float._of(self._trace, base) ** self

    def __neg__(self) -> Float:
        return self._apply(Op.FNEG)

    def __abs__(self) -> Float:
        return self._apply(Op.FABS)

    def __gt__(self, other: Float | float) -> Bool:
        return Bool(self._trace, self._emit(Op.FGT, other))

    def __ge__(self, other: Float | float) -> Bool:
        return Bool(self._trace, self._emit(Op.FGE, other))

    def __lt__(self, other: Float | float) -> Bool:
        return Float._of(self._trace, other) > self

    def __le__(self, other: Float | float) -> Bool:
        return Float._of(self._trace, other) >= self

    def __eq__(self, other: Float | float) -> Bool:  # type: ignore[override]
        return Bool(self._trace, self._emit(Op.FEQ, other))

    def __ne__(self, other: Float | float) -> Bool:  # type: ignore[override]
        return Bool(self._trace, self._emit(Op.FNE, other))

    def minimum(self, other: Float | float) -> Float:
        return self._apply(Op.FMIN, other)

    def maximum(self, other: Float | float) -> Float:
        return self._apply(Op.FMAX, other)

    def floor(self) -> Float:
        return self._apply(Op.FLOOR)

    def round(self) -> Float:
        """To the nearest whole number, or the even one of two."""
        return self._apply(Op.ROUND)

    def sqrt(self) -> Float:
        return self._apply(Op.SQRT)

    def exp2(self) -> Float:
        return self._apply(Op.EXP2)

    def log2(self) -> Float:
        return self._apply(Op.LOG2)

    def exp(self) -> Float:
        return (self * math.log2(math.e)).exp2()

    def log(self) -> Float:
        return self.log2() * math.log(2)

    def to_int(self) -> Int:
        """Rounds toward zero, and saturates."""
        return Int(self._trace, self._emit(Op.TO_INT))

    def bits(self) -> Int:
        return Int(self._trace, self._name)

    def _apply(self, op: Op, *operands: Float | float) -> Float:
        return Float(self._trace, self._emit(op, *operands))


def type_of(value: object) -> type[Value]:
    if isinstance(value, Value):
        return type(value)
    if isinstance(value, bool):
        return Bool
    return Int if isinstance(value, numbers.Integral) else Float
