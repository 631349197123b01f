"""Formulas whose last bit matters, since a cast, a rounding or a comparison may come next."""

import math

from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.language.values import Bool, Float, Int, Variable
from gpureplay_emulator.stack.language.wide import Long
from gpureplay_emulator.stack.library.access import Element

_TINY = 1e-30
"""Below it, the parts of a product would underflow."""


def convert(x: Element, dtype: str) -> Element:
    """To the kind of value that such a tensor takes. A float is rounded toward zero."""
    kind = ELEMENTS[dtype].kind
    if type(x) is kind:
        return x
    if kind is Bool:
        return x != 0
    if issubclass(kind, Long):
        return kind.of(x)
    if kind is Int:
        return x.to_int()
    return (x.to_int() if isinstance(x, Bool) else x).to_float()


def _minus_product(total: Float, a: Float, b: Float) -> Float:
    """Exact if the product is close to the total, whether or not the GPU fuses the two."""
    (a1, a0), (b1, b0) = ((high, x - high) for x in (a, b) for high in [_upper_half(x)])
    for left, right in ((a1, b1), (a1, b0), (a0, b1), (a0, b0)):
        total += -left * right
    return total


def _upper_half(x: Float) -> Float:
    return (x.bits() & -0x1000).as_float()


def _corrected(estimate: Float, correction: Float, operand: Float) -> Float:
    usable = (abs(correction) < math.inf) & (abs(operand) > _TINY)
    return usable.select(estimate + correction, estimate)


def divide(a: Element, b: Element) -> Element:
    """Floats round to nearest, so that 9 / 3 is 3. Integers round toward zero."""
    if isinstance(a, Float):
        estimate = a / b
        return _corrected(estimate, _minus_product(a, estimate, b) / b, a)
    quotient, rest = divmod(_widened(a), b)
    return _like(a, quotient + ((quotient < 0) & (rest != 0)).to_int())


def square_root(x: Float) -> Float:
    estimate = x.sqrt()
    return _corrected(estimate, _minus_product(x, estimate, estimate) / (estimate + estimate), x)


def remainder(a: Element, b: Element, like_c: int) -> Element:
    """With the sign of the divisor, as in Python, or else of the dividend."""
    if not isinstance(a, Float):
        return a - divide(a, b) * b if like_c else _like(a, _widened(a) % b)
    size = _float_remainder(abs(a), abs(b))
    if like_c:
        return with_sign_of(size, a)
    opposed = (size > 0) & ((a < 0) ^ (b < 0))
    return with_sign_of(opposed.select(abs(b) - size, size), b)


def with_sign_of(size: Float, model: Float) -> Float:
    return (size.bits() | model.bits() & -(1 << 31)).as_float()


def _float_remainder(a: Float, b: Float) -> Float:
    """Long division, in which every step is exact."""
    defined = (a < math.inf) & (b > 0)
    usable = defined & (a >= b)
    rest, least = Variable(usable.select(a, 1.0)), usable.select(b, 1.0)
    step, trace = Variable(least), a._trace
    with trace.loop(lambda: (step.value + step.value <= rest.value)._name):
        doubled = step.value + step.value
        step.value = (doubled <= rest.value).select(doubled, step.value)
    with trace.loop(lambda: (rest.value >= least)._name):
        rest.value = (rest.value >= step.value).select(rest.value - step.value, rest.value)
        step.value *= 0.5
    return defined.select(usable.select(rest.value, a), math.nan)


def power(base: Element, exponent: Element) -> Element:
    """Of the base's kind. An integer's whole powers are exact."""
    real = convert(exponent, "float32")
    if isinstance(base, Float):
        return base**real
    whole = convert(exponent, "int64")
    # Beyond 63, only 0, 1 and -1 do not overflow, and for them just the parity counts.
    count = (abs(whole) > 63).select(62 + (whole & 1), abs(whole)).to_int()
    result, factor = _widened(base) * 0 + 1, _widened(base)
    for bit in range(6):
        result, factor = (count & 1 << bit != 0).select(result * factor, result), factor * factor
    result = ((whole < 0) & (abs(base) != 1)).select(0, result)
    rough = type(result).of(base.to_float() ** real)
    return _like(base, (real.floor() == real).select(result, rough))


def shift(x: Element, distance: Element, leftwards: bool, width: int) -> Element:
    """A distance outside the type's width moves every bit out."""
    inside, by = (distance >= 0) & (distance < width), convert(distance, "int32")
    if leftwards:
        return inside.select(x << by, 0)
    return inside.select(x >> by, -(x < 0).to_int())


def _widened(x: Int | Long) -> Long:
    return x if isinstance(x, Long) else Long.of(x)


def _like(model: Int | Long, x: Long) -> Int | Long:
    return x if isinstance(model, Long) else x.to_int()
