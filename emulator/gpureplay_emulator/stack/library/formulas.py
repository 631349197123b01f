"""What elementwise kernels compute. Each takes one element of each tensor, then its settings."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from gpureplay_emulator.stack.language.values import Bool, Float
from gpureplay_emulator.stack.library.access import Element

_TANH_SERIES = (1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835)
_ERF_SERIES = tuple(
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6)
)
# Abramowitz and Stegun, formula 7.1.26.
_ERF_SCALE = 0.3275911
_ERF_TAIL = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def polynomial(x: Float, coefficients: Sequence[float]) -> Float:
    """Evaluate a polynomial whose coefficients start with the constant term."""
    *lower, second, highest = coefficients
    return reduce(lambda total, term: total * x + term, reversed(lower), x * highest + second)


def identity(x: Element) -> Element:
    return x


def total(*terms: Float) -> Float:
    return reduce(operator.add, terms)


def product(*factors: Element) -> Element:
    return reduce(operator.mul, factors)


def largest(*values: Element) -> Element:
    return reduce(lambda a, b: a.maximum(b), values)


def smallest(*values: Element) -> Element:
    return reduce(lambda a, b: a.minimum(b), values)


def choose(condition: Bool, if_true: Element, if_false: Element) -> Element:
    return condition.select(if_true, if_false)


def sign(x: Element) -> Element:
    return (x > 0).select(1, (x < 0).select(-1, x))


def is_infinite(x: Float, negative: int, positive: int) -> Bool:
    return ((x == -math.inf) & bool(negative)) | ((x == math.inf) & bool(positive))


def clamp(x: Float, low: float, high: float) -> Float:
    if low != -math.inf:
        x = x.maximum(low)
    return x if high == math.inf else x.minimum(high)


def add_scaled(x: Element, addend: Element, factor: float) -> Element:
    return x + addend * factor


def square(x: Element) -> Element:
    return x * x


def reciprocal(x: Float) -> Float:
    return 1 / x


def clip(x: Float, low: Float, high: Float) -> Float:
    """Unlike `minimum` and `maximum`, it keeps a zero's sign and ignores a bound that is NaN."""
    raised = (x < low).select(low, x)
    return (raised > high).select(high, raised)


def relu(x: Element) -> Element:
    return (x < 0).select(0, x)


def leaky_relu(x: Float, slope: Float | float) -> Float:
    return (x < 0).select(x * slope, x)


def sigmoid(x: Float) -> Float:
    return 1 / (1 + (-x).exp())


def swish(x: Float, alpha: float) -> Float:
    return x * sigmoid(x * alpha)


def hard_sigmoid(x: Float, alpha: float, beta: float) -> Float:
    return (x * alpha + beta).maximum(0).minimum(1)


def hard_swish(x: Float) -> Float:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


def tanh(x: Float) -> Float:
    # Near zero the closed form cancels, so a series takes over.
    far = 1 + -2 * reciprocal((2 * x).exp() + 1)
    return (abs(x) < 0.3).select(x * polynomial(x * x, _TANH_SERIES), far)


def _erfc(size: Float) -> Float:
    t = 1 / (1 + _ERF_SCALE * size)
    return t * polynomial(t, _ERF_TAIL) * (-size * size).exp()


def erf(x: Float) -> Float:
    far = 1 - _erfc(abs(x))
    return (abs(x) < 0.5).select(x * polynomial(x * x, _ERF_SERIES), (x < 0).select(-far, far))


def gelu(x: Float) -> Float:
    tail = 0.5 * _erfc(abs(x) * math.sqrt(0.5))
    return x * (x < 0).select(tail, 1 - tail)


def gelu_tanh(x: Float) -> Float:
    return x * sigmoid(2 * math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))


def batch_norm(
    x: Float, scale: Float, bias: Float, mean: Float, variance: Float, epsilon: float
) -> Float:
    return (x - mean) * (scale / (variance + epsilon).sqrt()) + bias


def squared_distance(x: Float, mean: Float) -> Element:
    return square(x - mean)


def inverse_deviation(variance: Float, epsilon: float) -> Float:
    return 1 / (variance + epsilon).sqrt()


def layer_norm(x: Float, mean: Float, inverse: Float, scale: Float, *bias: Float) -> Float:
    return total((x - mean) * inverse * scale, *bias)


def response_norm(x: Float, squares: Float, bias: float, alpha: float, beta: float) -> Float:
    base = squares * alpha + bias
    if min(bias, alpha, beta) > 0:  # Then none of the special cases of a power arises.
        return x * (base.log2() * -beta).exp2()
    return x * base**-beta


def shifted_exp(x: Float, peak: Float) -> Float:
    return (x - peak).exp()


def softmax(x: Float, peak: Float, exponentials: Float) -> Float:
    return shifted_exp(x, peak) * reciprocal(exponentials)


def log_softmax(x: Float, peak: Float, exponentials: Float) -> Float:
    return x - peak - exponentials.log()


def plus_log(x: Float, y: Float) -> Float:
    return x + y.log()


def finite_or_zero(x: Float) -> Float:
    return (abs(x) < math.inf).select(x, 0.0)


def unit_length(x: Float, total: Float, order: int) -> Float:
    """A vector of zeros stays so."""
    return (total == 0).select(0.0, x / (total if order == 1 else total.sqrt()))


def size_to_the(x: Float, exponent: float) -> Float:
    return abs(x) ** exponent
