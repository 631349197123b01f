"""Circular and hyperbolic functions, and those near to exp and log, within a few last bits."""

import math

from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.language.wide import Long, ULong
from gpureplay_emulator.stack.library.arithmetic import with_sign_of
from gpureplay_emulator.stack.library.formulas import polynomial, tanh

_TURNS_PER_RADIAN = (0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410)
"""1 / 2 pi in words of 32 bits. The first lies before the binary point."""
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(5))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(6))
_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in range(9))
_EXPM1 = tuple(1 / math.factorial(n + 1) for n in range(8))
_HUGE = 2.0**12
"""Beyond it, 1 is nothing beside a square."""


def _in_quarter_turns(size: Float) -> tuple[Int, Float]:
    """The nearest number of right angles, and the radians left over, for any size of angle.

    The bits of 1 / 2 pi that give whole turns are skipped, as in Payne and Hanek's method.
    """
    skipped = (size.bits() >> 23) - 150 + 32
    words = [skipped * 0] * 3
    for first in range(len(_TURNS_PER_RADIAN) - 2):
        here = skipped >> 5 == first
        words = [here.select(_TURNS_PER_RADIAN[first + n], w) for n, w in enumerate(words)]
    low, high = (
        (ULong._join(words[n + 1], words[n]) >> 32 - (skipped & 31)).to_int() for n in (1, 0)
    )
    turns = ULong._join(low, high) * (size.bits() & 0x7F_FFFF | 0x80_0000) + (1 << 61)
    rest = Long.of(turns & (1 << 62) - 1) - (1 << 61)
    small = size < math.pi / 4
    radians = (size < math.inf).select(rest.to_float() * (2 * math.pi / 2**64), math.nan)
    return small.select(0, (turns >> 62).to_int()), small.select(size, radians)


def _sine_at(quarters: Int, rest: Float) -> Float:
    sine, cosine = rest * polynomial(rest * rest, _SINE), polynomial(rest * rest, _COSINE)
    value = (quarters & 1 == 0).select(sine, cosine)
    return (quarters & 2 == 0).select(value, -value)


def _odd(value: Float, x: Float) -> Float:
    """An odd function of x, from its value for x's size."""
    return (value.bits() ^ x.bits() & -(1 << 31)).as_float()


def sin(x: Float) -> Float:
    return _odd(_sine_at(*_in_quarter_turns(abs(x))), x)


def cos(x: Float) -> Float:
    quarters, rest = _in_quarter_turns(abs(x))
    return _sine_at(quarters + 1, rest)


def tan(x: Float) -> Float:
    return sin(x) / cos(x)


def _angle(rise: Float, run: Float) -> Float:
    """Of a point in the first quadrant."""
    slope = rise.minimum(run) / rise.maximum(run)
    far = slope > math.tan(math.pi / 8)
    t = far.select((slope - 1) / (slope + 1), slope)
    angle = t * polynomial(t * t, _ARCTANGENT) + far.select(math.pi / 4, 0.0)
    return (rise > run).select(math.pi / 2 - angle, angle)


def atan(x: Float) -> Float:
    return _odd(_angle(abs(x), x._of(x._trace, 1.0)), x)


def asin(x: Float) -> Float:
    return _odd(_angle(abs(x), ((1 - x) * (1 + x)).sqrt()), x)


def acos(x: Float) -> Float:
    angle = _angle(((1 - x) * (1 + x)).sqrt(), abs(x))
    return (x < 0).select(math.pi - angle, angle)


def expm1(x: Float) -> Float:
    return (abs(x) < 0.5).select(x * polynomial(x, _EXPM1), x.exp() - 1)


def log1p(x: Float) -> Float:
    t = x / (x + 2)
    near = (t + t) * polynomial(-(t * t), _ARCTANGENT[:6])
    return (abs(x) < 2.0**-24).select(x, (abs(x) < 0.4).select(near, (x + 1).log()))


def cosh(x: Float) -> Float:
    half = (abs(x) - math.log(2)).exp()
    return half + 0.25 / half


def sinh(x: Float) -> Float:
    return cosh(x) * tanh(x)


def asinh(x: Float) -> Float:
    size = abs(x)
    near = log1p(size + size * size / (1 + (size * size + 1).sqrt()))
    return with_sign_of((size < _HUGE).select(near, size.log() + math.log(2)), x)


def acosh(x: Float) -> Float:
    near = (x < 1).select(math.nan, log1p(x - 1 + ((x - 1) * (x + 1)).sqrt()))
    return (x < _HUGE).select(near, x.log() + math.log(2))


def atanh(x: Float) -> Float:
    return _odd(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)


def softplus(x: Float) -> Float:
    return x.maximum(0) + log1p((-abs(x)).exp())


def elu(x: Float, alpha: float, gamma: float = 1.0) -> Float:
    return (x < 0).select(expm1(x) * alpha, x) * gamma
