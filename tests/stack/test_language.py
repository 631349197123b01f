import math
import operator

import numpy as np
import pytest

from gpureplay_emulator.stack import Float, KernelError
from gpureplay_emulator.stack.library import arithmetic, formulas, functions
from gpureplay_emulator.stack.library.elementwise import apply

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, 3.0, math.inf, -math.inf, math.nan]


def spread(low, high, signed=False):
    random = np.random.default_rng(0)
    values = np.exp(random.uniform(np.log(low), np.log(high), 4000))
    return np.append(values * random.choice([1, -1 if signed else 1], 4000), SPECIAL).astype("f4")


@pytest.mark.parametrize(
    ("formula", "exact", "x", "tolerance"),
    [
        (Float.sqrt, np.sqrt, spread(1e-44, 1e38), 1.2e-7),
        (lambda x: 7 / x, lambda x: 7 / x, spread(1e-37, 1e38, signed=True), 2.4e-7),
        (Float.exp2, np.exp2, spread(1e-6, 125, signed=True), 2.4e-7),
        (Float.log2, np.log2, spread(1e-44, 1e38), 4e-7),
        (Float.log, np.log, spread(0.5, 2), 4e-7),
        (Float.exp, np.exp, spread(1e-6, 85, signed=True), 6e-6),
        (Float.floor, np.floor, spread(0.01, 1e9, signed=True), 0),
        (arithmetic.square_root, lambda x: np.sqrt(x).astype("f4"), spread(1e-29, 1e38), 0),
        (functions.sin, np.sin, spread(1e-9, 1e38, signed=True), 1e-6),
        (functions.cos, np.cos, spread(1e-9, 1e38, signed=True), 1e-6),
        (functions.tan, np.tan, spread(1e-9, 1e38, signed=True), 1e-6),
        (functions.asin, np.arcsin, spread(1e-9, 1.1, signed=True), 1e-6),
        (functions.acos, np.arccos, spread(1e-3, 1.1, signed=True), 1e-6),
        (functions.atan, np.arctan, spread(1e-9, 1e38, signed=True), 1e-6),
        (functions.asinh, np.arcsinh, spread(1e-9, 1e38, signed=True), 1e-6),
        (functions.acosh, np.arccosh, spread(0.9, 1e38), 1e-6),
        (functions.atanh, np.arctanh, spread(1e-9, 1.1, signed=True), 1e-6),
        (functions.log1p, np.log1p, spread(1e-9, 1e9, signed=True), 1e-6),
        (functions.expm1, np.expm1, spread(1e-9, 85, signed=True), 6e-6),
        (functions.sinh, np.sinh, spread(1e-9, 85, signed=True), 1e-5),
        (functions.cosh, np.cosh, spread(1e-9, 85, signed=True), 1e-5),
        (Float.round, np.rint, spread(0.01, 1e9, signed=True), 0),
        (formulas.tanh, np.tanh, spread(1e-9, 200, signed=True), 1e-6),
        (formulas.erf, np.vectorize(math.erf), spread(1e-9, 200, signed=True), 1e-6),
    ],
)
def test_float_functions_keep_their_documented_accuracy(gpu, formula, exact, x, tolerance):
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64))
    np.testing.assert_allclose(gpu.read(apply(gpu, formula, gpu.tensor(x))), expected, tolerance)


@pytest.mark.parametrize(
    ("formula", "exact"),
    [
        (operator.truediv, np.divide),
        (operator.sub, np.subtract),
        (Float.maximum, np.maximum),
        (Float.minimum, np.minimum),
        *(
            (lambda a, b, test=test: test(a, b).select(1.0, 0.0), test)
            for test in (operator.lt, operator.le, operator.gt, operator.eq, operator.ne)
        ),
    ],
)
def test_zeros_infinities_and_nans_behave_as_in_numpy(gpu, formula, exact):
    a, b = np.meshgrid(np.float32(SPECIAL), np.float32(SPECIAL))
    with np.errstate(all="ignore"):
        expected = exact(a, b).astype(np.float32)
    result = gpu.read(apply(gpu, formula, gpu.tensor(a), gpu.tensor(b)))
    np.testing.assert_allclose(result, expected, rtol=2.4e-7)


def test_powers_of_negative_numbers_and_of_zero(gpu):
    x, y = np.meshgrid(np.float32([-3, -1, 0, 0.5, 1, 7]), np.float32([-3, -0.5, 0, 1, 2, 2.5, 5]))
    with np.errstate(all="ignore"):
        expected = x**y
    result = gpu.read(apply(gpu, operator.pow, gpu.tensor(x), gpu.tensor(y)))
    np.testing.assert_allclose(result, expected, rtol=2e-6)


@pytest.mark.parametrize("divisor", [1, 3, 7, 49, 196, 1000, 12544])
@pytest.mark.parametrize("threads", [100, 5000, 70000])
def test_a_thread_id_divides_exactly(gpu, threads, divisor):
    def kernel(thread, out):
        out.store(2 * thread.x, [thread.x // divisor, thread.x % divisor])

    out = gpu.empty((threads, 2), "int32")
    gpu.launch(kernel, threads, out)
    np.testing.assert_array_equal(gpu.read(out).T, np.divmod(np.arange(threads), divisor))


@pytest.mark.parametrize("grid", [(1, 1, 1), (67, 1, 1), (3, 131, 2), (2, 3, 101), (128, 5, 7)])
def test_every_thread_of_the_grid_runs_once_and_no_other(gpu, grid):
    def kernel(thread, counts):
        counts[(thread.z * grid[1] + thread.y) * grid[0] + thread.x] += 1

    counts = gpu.tensor(np.zeros(math.prod(grid) + 300, int))
    gpu.launch(kernel, grid, counts)
    assert gpu.read(counts).tolist() == [1] * math.prod(grid) + [0] * 300


@pytest.mark.parametrize("bounds", [(0, 0, 1), (2, 3, 1), (1, 10, 4), (9, -3, -2), (5, 2, 1)])
def test_range_counts_as_pythons_does(gpu, bounds):
    def kernel(thread, out, start, stop):
        for n, limits in enumerate([(start, stop), bounds[:2]]):
            digits = thread.variable(0)
            for index in thread.range(*limits, bounds[2]):
                digits.value = digits.value * 16 + index + 3
            out[n] = digits.value

    out = gpu.empty(2, "int32")
    gpu.launch(kernel, 1, out, *bounds[:2])
    expected = int("0" + "".join(f"{index + 3:x}" for index in range(*bounds)), 16)
    assert gpu.read(out).tolist() == [expected, expected]


def test_constants_that_python_calls_equal_compile_apart(gpu):
    def kernel(thread, out, *, zero):
        out[0] = 1 / thread.variable(zero).value

    out = gpu.empty(1)
    for zero, expected in ((0.0, math.inf), (-0.0, -math.inf)):
        gpu.launch(kernel, 1, out, zero=zero)
        assert gpu.read(out)[0] == expected


@pytest.mark.parametrize(
    ("formula", "values"),
    [
        (lambda x: -100 // x, [1, 3, 7, 200]),
        (lambda x: 100 % x, [1, 3, 7, 200]),
        (lambda x: 3 << x, [0, 1, 7, 20]),
        (lambda x: -1000 >> x, [0, 1, 7, 20]),
        (abs, [-7, 0, 9, 1 - 2**31]),
        (operator.invert, [-7, 0, 9, 2**31 - 1]),
        (lambda x: 10**x, [-2.5, 0.0, 1.0, 3.25]),
    ],
)
def test_unary_operators_and_python_numbers_on_the_left(gpu, formula, values):
    def kernel(thread, x):
        x[thread.x] = formula(x[thread.x])

    x = gpu.tensor(values)
    gpu.launch(kernel, x.size, x)
    tolerance = 2e-6 if x.dtype == "float32" else 0
    np.testing.assert_allclose(gpu.read(x), list(map(formula, values)), tolerance)


def python_if(thread, x):
    if x[0] > 0:
        x[0] = 1


def leaks_from_loop(thread, x):
    total = 0.0
    for index in thread.range(4):
        total = total + x[index]
    x[0] = total


def breaks(thread, x):
    for _ in thread.range(4):
        break


def stray_otherwise(thread, x):
    with thread.otherwise():
        x[0] = 1


def mixes_types(thread, x):
    x[0] = thread.x


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (python_if, r"use when\(\) or select\(\)"),
        (leaks_from_loop, "outside the loop or branch"),
        (breaks, "break and return cannot leave"),
        (stray_otherwise, "straight after a when"),
        (mixes_types, "expected a float, not Int"),
        (lambda thread, x: x.load(0, 5), "1 to 4 elements"),
        (lambda thread, x: sum(x), "no end to iterate"),
        (lambda thread, x: thread.x // 0, "only by a positive"),
        (lambda thread, x, missing: None, "missing"),
    ],
)
def test_mistakes_name_the_kernel_and_the_way_out(gpu, kernel, message):
    with pytest.raises(KernelError, match=f"kernel '{kernel.__name__}': .*{message}"):
        gpu.launch(kernel, 4, gpu.empty(128))


@pytest.mark.parametrize("count", [60, 70])
def test_a_kernel_may_use_nearly_every_register_or_more(gpu, count):
    def reverse(thread, x):
        for n, value in enumerate([x[n] for n in range(count)][::-1]):
            x[n] = value

    x = gpu.tensor(np.arange(count, dtype=float))
    gpu.launch(reverse, 1, x)
    assert gpu.read(x).tolist() == list(range(count))[::-1]
