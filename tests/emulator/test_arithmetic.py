"""The IR's float results against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from gpureplay_emulator.shader.arithmetic import function_for
from gpureplay_emulator.shader.ir import CANONICAL_NAN, Instruction, Op, Rounding, Type
from support.floats import SPECIALS, bits, floats, fma_corners


def compute(op, *operands, imm=0):
    with np.errstate(all="ignore"):
        return function_for(Instruction(op, Type.I32, imm=imm))(*operands)


def rounded(exact, toward_zero=False):
    """A non-zero rational as binary32 bits."""
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent = max(-126, exponent - (size < Fraction(2) ** exponent))
    steps = size / Fraction(2) ** (exponent - 23)
    magnitude = (exponent + 126 << 23) + (int(steps) if toward_zero else round(steps))
    return min(magnitude, 0x7F80_0000 - toward_zero) | (exact < 0) << 31


def exact_results(a, b, c, scales=None, toward_zero=False):
    rows = zip(*(floats(x).tolist() for x in (a, b, c)), strict=True)
    sums = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in rows]
    scales = [0] * len(sums) if scales is None else scales.tolist()
    pairs = zip(sums, scales, strict=True)
    return [rounded(total * Fraction(2) ** n, toward_zero) if total else 0 for total, n in pairs]


@pytest.mark.parametrize("subnormal", [False, True])
def test_fma_rounds_once_where_binary64_would_round_twice(subnormal):
    a, b, c = fma_corners(np.random.default_rng(0), 500, subnormal=subnormal)
    expected = exact_results(a, b, c)
    twice = bits(floats(a).astype(np.float64) * floats(b) + floats(c))
    assert np.count_nonzero(twice != expected) > 100
    assert compute(Op.FMA, a, b, c).tolist() == expected


@pytest.mark.parametrize("rounding", [Rounding.NEAREST, Rounding.ZERO])
def test_a_scaled_fma_rounds_once_into_subnormals_and_overflow(rounding):
    rng = np.random.default_rng(1)
    a, b, c = (bits(rng.standard_normal(2000)) for _ in range(3))
    scales = rng.choice([0, 1, -126, -130, -140, -149, -151, 127, 128, 700, -700], 2000)
    got = compute(Op.FMA_SCALED, a, b, c, scales.astype(np.uint32), imm=rounding)
    assert got.tolist() == exact_results(a, b, c, scales, rounding is Rounding.ZERO)


@pytest.mark.parametrize("op", [Op.FADD, Op.FMUL, Op.FDIV, Op.FMIN, Op.FMAX])
def test_every_nan_is_the_canonical_one(op):
    result = compute(op, *(grid.ravel() for grid in np.meshgrid(SPECIALS, SPECIALS)))
    assert set(result[np.isnan(floats(result))].tolist()) == {CANONICAL_NAN}


def test_min_and_max_prefer_numbers_and_order_the_zeros():
    a, b = bits([np.nan, 1, 0.0, -0.0]), bits([2, np.nan, -0.0, 0.0])
    assert compute(Op.FMIN, a, b).tolist() == bits([2, 1, -0.0, -0.0]).tolist()
    assert compute(Op.FMAX, a, b).tolist() == bits([2, 1, 0.0, 0.0]).tolist()


def test_conversions_saturate():
    values = bits([np.nan, -np.inf, 3e9, 5e9, -1.9, 1.9])
    assert compute(Op.F_TO_S, values).view(np.int32).tolist() == [
        *(0, -(2**31), 2**31 - 1, 2**31 - 1, -1, 1)
    ]
    assert compute(Op.F_TO_U, values).tolist() == [0, 0, 3_000_000_000, 2**32 - 1, 0, 1]
