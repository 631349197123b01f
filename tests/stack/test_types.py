"""Elements of every width, and 64-bit arithmetic, against NumPy and Python's own integers."""

import operator

import numpy as np
import pytest

from gpureplay import InputError
from gpureplay_emulator.stack import Long, ULong
from gpureplay_emulator.stack.language.elements import ELEMENTS

THREADS = 37


def random_values(dtype, count):
    raw = np.random.default_rng(0).integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8)
    values = (raw & 1 if dtype == "bool" else raw).view(dtype)
    return np.nan_to_num(values, posinf=np.inf, neginf=-np.inf)


def reverse_runs(thread, x, y, *, stride, first):
    """Runs of one to four elements, each of which leaves its neighbours alone."""
    for count in range(1, 5):
        start = (thread.x * 4 + count - 1) * stride + first
        y.store(start, x.load(start, count)[::-1])


@pytest.mark.parametrize(("stride", "first"), [(4, 0), (5, 1)], ids=["aligned", "unaligned"])
@pytest.mark.parametrize("dtype", ELEMENTS)
def test_loads_and_stores_move_just_their_elements(gpu, dtype, stride, first):
    x, expected = random_values(dtype, 2 * THREADS * 20).reshape(2, -1).copy()
    source, target = (gpu.tensor(array, dtype=dtype) for array in (x, expected))
    gpu.launch(reverse_runs, THREADS, source, target, stride=stride, first=first)
    for run in range(THREADS * 4):
        span = slice(run * stride + first, run * stride + first + run % 4 + 1)
        expected[span] = x[span][::-1]
    assert target.nbytes == expected.nbytes
    assert gpu.read(target).tobytes() == expected.tobytes()


def convert(thread, x, y):
    y.store(2 * thread.x, x.load(2 * thread.x, 2))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *((narrow, "int64") for narrow in ("int8", "uint8", "int16", "uint16", "int32", "uint32")),
        *(("int32", narrow) for narrow in ("int8", "uint16", "uint32")),
        ("float16", "float32"),
        ("float32", "float16"),
    ],
)
def test_a_load_widens_and_a_store_narrows(gpu, source, target):
    x = random_values(source, 2000)
    if source == "float32":  # Halfway between two halves, and near the ends of their range.
        halves = np.sort(random_values("float16", 1001)).astype(np.float32)
        x[:1000] = np.nan_to_num((halves[:-1] + np.nextafter(halves[:-1].astype("f2"), 0)) / 2)
    y = gpu.empty(x.size, target)
    gpu.launch(convert, x.size // 2, gpu.tensor(x, dtype=source), y)
    with np.errstate(over="ignore"):
        assert gpu.read(y).tobytes() == x.astype(target).tobytes()


def test_tensor_keeps_its_old_types_unless_asked(gpu):
    given = [np.int64([1]), np.uint8([1]), np.float16([1]), [True]]
    assert [gpu.tensor(a).dtype for a in given] == ["int32", "int32", "float32", "float32"]
    assert gpu.tensor([1], dtype=np.int64).dtype == "int64"
    for unknown in ("float64", "nonsense"):
        with pytest.raises(InputError, match=f"not {unknown}"):
            gpu.empty(1, unknown)


def edges(dtype):
    """Around each power of two at which a word or a float gives out, and some at random."""
    near = [(1 << n) + d for n in (0, 16, 24, 25, 31, 32, 47, 48, 62, 63) for d in (-1, 0, 1)]
    near += [(1 << 62) + (1 << 38), (1 << 62) + (1 << 38) + 1, *random_values("int64", 8).tolist()]
    return np.array([sign * n % (1 << 64) for n in near for sign in (1, -1)], "u8").view(dtype)


ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
ARITHMETIC += [operator.and_, operator.or_, operator.xor]
TESTS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def every_operation(thread, a, b, results, *, size):
    x, y = a[thread.x], b[thread.x]
    distance = y.to_int() & 63
    values = [how(x, y) for how in ARITHMETIC] + [how(x, y).to_int() for how in TESTS]
    values += [x << distance, x >> distance, x.minimum(y), x.maximum(y), abs(x), ~x, 5 - x]
    for n, value in enumerate(values):
        results[n * size + thread.x] = value


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_long_arithmetic_is_pythons_wrapped_around(gpu, dtype):
    a, b = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)[edges(dtype) != 0]))
    x, y = a.astype(object), b.astype(object)
    expected = [how(x, y) for how in ARITHMETIC + TESTS]
    expected += [x << (y & 63), x >> (y & 63), np.minimum(x, y), np.maximum(x, y)]
    expected += [abs(x), ~x, 5 - x]
    results = gpu.empty((len(expected), a.size), dtype)
    operands = (gpu.tensor(array, dtype=dtype) for array in (a, b))
    gpu.launch(every_operation, a.size, *operands, results, size=a.size)
    wrapped = np.array(expected, object) % (1 << 64)
    np.testing.assert_array_equal(gpu.read(results).view("u8"), wrapped.astype("u8"))


@pytest.mark.parametrize(("dtype", "kind"), [("int64", Long), ("uint64", ULong)])
def test_longs_round_to_floats_and_floats_saturate_to_longs(gpu, dtype, kind):
    def both_ways(thread, whole, real):
        whole[thread.x], real[thread.x] = kind.of(real[thread.x]), whole[thread.x].to_float()

    integers, limits = edges(dtype), np.iinfo(dtype)
    floats = edges("int64").astype(np.float32) * np.float32(1.25)
    floats[:8] = 0.99, -0.99, -2.5, 1e-30, 1e30, -np.inf, np.nan, 2.0**63
    whole, real = gpu.tensor(integers, dtype=dtype), gpu.tensor(floats)
    gpu.launch(both_ways, whole.size, whole, real)
    np.testing.assert_array_equal(gpu.read(real), integers.astype(np.float32))
    expected = [min(max(int(x), limits.min), limits.max) for x in np.nan_to_num(floats).tolist()]
    assert gpu.read(whole).tolist() == expected
