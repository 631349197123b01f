"""Float bit patterns that networks never produce."""

import numpy as np

SPECIALS = np.array(
    [
        *(0, 1, 0x7F_FFFF, 0x80_0000, 0x3F00_0000, 0x3F80_0000, 0x3FC0_0000, 0x4020_0000),
        *(0x4F00_0000, 0x4F80_0000, 0x7F7F_FFFF, 0x7F80_0000, 0x7F80_0001, 0x7FC1_2345),
    ],
    np.uint32,
)
SPECIALS = np.concatenate([SPECIALS, SPECIALS | 0x8000_0000])


def bits(values):
    return np.asarray(values, np.float64).astype(np.float32).view(np.uint32)


def floats(words):
    return np.ascontiguousarray(words).view(np.float32)


def fma_corners(rng, count, *, subnormal=False):
    """a, b, c where a * b is a hair under half a unit in the last place of c."""
    step = rng.integers(1, 200, count) * 2.0**-23
    scale = 2.0**-75 if subnormal else 2.0**-12
    signs = rng.choice([-1, 1], count)
    c = rng.integers(1 << 20, 1 << 23, count) | (0 if subnormal else 0x3F80_0000)
    return bits(signs * (1 + step) * scale), bits((1 - step) * scale), c.astype(np.uint32)
