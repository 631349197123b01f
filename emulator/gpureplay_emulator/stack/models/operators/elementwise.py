"""Operators that work element by element."""

import operator
from collections.abc import Hashable, Mapping
from functools import cache, partial

import numpy as np
from attrs import evolve, frozen

from gpureplay_emulator.stack.language.values import Float, Variable
from gpureplay_emulator.stack.library import arithmetic, formulas, functions
from gpureplay_emulator.stack.library.access import Element, Launcher, constant
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Finish, Formula
from gpureplay_emulator.stack.library.reduction import limits_of
from gpureplay_emulator.stack.models.graph import Node, Tail, Value
from gpureplay_emulator.stack.models.operators.call import (
    OPERATORS,
    Call,
    implements,
    one_of,
    type_numbered,
)
from gpureplay_emulator.stack.tensor import Tensor

_TERMS_PER_KERNEL = 8

FORMULAS: dict[str, tuple[Formula, dict[str, Hashable]]] = {}
"""For each operator that keeps its type: its formula, and the attributes that follow its inputs."""


def _row(names: str, formula: Formula, **defaults: Hashable) -> None:
    FORMULAS.update(dict.fromkeys(names.split(), (formula, defaults)))


_row("Add", operator.add)
_row("Sub", operator.sub)
_row("Mul", operator.mul)
_row("Div", arithmetic.divide)
_row("Mod", arithmetic.remainder, fmod=0)
_row("Neg", operator.neg)
_row("Abs", abs)
_row("Sign", formulas.sign)
_row("Reciprocal", formulas.reciprocal)
_row("Sqrt", arithmetic.square_root)
_row("Floor", Float.floor)
_row("Ceil", lambda x: -(-x).floor())
_row("Round", Float.round)
_row("And BitwiseAnd", operator.and_)
_row("Or BitwiseOr", operator.or_)
_row("Xor BitwiseXor", operator.xor)
_row("Not BitwiseNot", operator.invert)
_row("Exp", Float.exp)
_row("Log", Float.log)
_row("Erf", formulas.erf)
_row("Tanh", formulas.tanh)
_FUNCTIONS = "Expm1 Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Softplus"
for _name in _FUNCTIONS.split():
    _row(_name, getattr(functions, _name.lower()))
_row("Relu", formulas.relu)
_row("LeakyRelu", formulas.leaky_relu, alpha=0.01)
_row("PRelu", formulas.leaky_relu)
_row("Elu", functions.elu, alpha=1.0)
_row("Selu", functions.elu, alpha=1.6732632, gamma=1.050701)
_row("Sigmoid", formulas.sigmoid)
_row("HardSigmoid", formulas.hard_sigmoid, alpha=0.2, beta=0.5)
_row("HardSwish", formulas.hard_swish)
_row("Swish", formulas.swish, alpha=1.0)
_row(
    "Gelu",
    lambda x, form: formulas.gelu_tanh(x) if form == "tanh" else formulas.gelu(x),
    approximate="none",
)
_row("Softsign", lambda x: x / (abs(x) + 1))
_row("Mish", lambda x: x * formulas.tanh(functions.softplus(x)))


def _settings(node: Node, defaults: Mapping[str, Hashable]) -> tuple[Hashable, ...]:
    return tuple(node.attributes.get(name, default) for name, default in defaults.items())


def _same_type(formula: Formula, defaults: Mapping[str, Hashable], call: Call) -> Tensor:
    first, *others = call.tensors()
    formula = _rounded(formula) if call.node.tail else formula
    finish = call.finished(AS_IT_IS.then(formula, *others, settings=_settings(call.node, defaults)))
    return call.apply(finish.chain, first, *finish.operands)


_ONLY_IN_A_TAIL: dict[tuple[str, int], Formula] = {
    ("Clip", 3): formulas.clip,
    ("Sum", 2): operator.add,
}
"""By their names, and how many inputs they are given."""


def can_be_in_a_tail(node: Node) -> bool:
    given = sum(map(bool, node.inputs))
    return node.operator in FORMULAS or (node.operator, given) in _ONLY_IN_A_TAIL


@cache
def _rounded(formula: Formula) -> Formula:
    """Its result is not fused with a later sum, or `x * x - x * x` could fall below zero."""
    return lambda *arguments: Variable(formula(*arguments)).value


@frozen
class _Steps:
    """A formula of several steps. Each takes operands and earlier results, by their numbers."""

    steps: tuple[tuple[Formula, tuple[int, ...], tuple[Hashable, ...]], ...]

    def __call__(self, *operands: Element) -> Element:
        values = list(operands)
        for formula, numbers, settings in self.steps:
            values.append(formula(*(values[n] for n in numbers), *settings))
        return values[-1]


def finish_of(gpu: Launcher, tail: Tail, values: Mapping[str, Value]) -> Finish:
    names, steps = [tail.source, *tail.operands], []
    for node in tail.nodes:
        formula, defaults = FORMULAS.get(node.operator) or (
            _ONLY_IN_A_TAIL[node.operator, len(node.inputs)],
            {},
        )
        formula = _rounded(formula) if node.operator in ("Mul", "Div") else formula
        steps.append((formula, tuple(map(names.index, node.inputs)), _settings(node, defaults)))
        names.append(node.outputs[0])
    reader = evolve(tail.nodes[0], inputs=tail.operands)
    operands = Call(gpu, reader, [values[name] for name in tail.operands]).tensors()
    return AS_IT_IS.then(_Steps(tuple(steps)), *operands)


def as_numbers(x: Tensor) -> Tensor:
    """Bools can be compared and ordered as the bytes that they are."""
    return evolve(x, dtype="uint8") if x.dtype == "bool" else x


def _test(formula: Formula, call: Call, **defaults: int) -> Tensor:
    settings = _settings(call.node, defaults)
    return call.apply(formula, *map(as_numbers, call.tensors()), settings=settings, dtype="bool")


def _any_number(formula: Formula, call: Call) -> Tensor:
    terms = call.tensors()
    while True:
        partial_result = call.apply(formula, *terms[:_TERMS_PER_KERNEL])
        terms = [*terms[_TERMS_PER_KERNEL:], partial_result]  # Last, so that they form a tree.
        if len(terms) == 1:
            return partial_result


OPERATORS.update({name: partial(_same_type, *row) for name, row in FORMULAS.items()})
OPERATORS.update(
    Equal=partial(_test, operator.eq),
    Less=partial(_test, operator.lt),
    LessOrEqual=partial(_test, operator.le),
    Greater=partial(_test, operator.gt),
    GreaterOrEqual=partial(_test, operator.ge),
    IsNaN=partial(_test, lambda x: x != x),
    IsInf=partial(_test, formulas.is_infinite, detect_negative=1, detect_positive=1),
    Sum=partial(_any_number, formulas.total),
    Max=partial(_any_number, formulas.largest),
    Min=partial(_any_number, formulas.smallest),
)


@implements("Mean")
def _mean(call: Call) -> Tensor:
    total = call.run("Sum", *call.inputs)
    return call.apply(operator.truediv, total, settings=(len(call.inputs),))


@implements("Where")
def _where(call: Call) -> Tensor:
    return call.apply(formulas.choose, *call.tensors(), dtype=call.tensor(1).dtype)


@implements("Cast")
def _cast(call: Call) -> Tensor:
    return converted(call, call.tensor(0), type_numbered(call.attribute("to")))


def converted(call: Call, x: Tensor, dtype: str) -> Tensor:
    if x.dtype == dtype:
        return x
    return call.apply(arithmetic.convert, x, settings=(dtype,), dtype=dtype)


@implements("BitCast")
def _bit_cast(call: Call) -> Tensor:
    x = call.tensor(0)
    result = evolve(x, dtype=type_numbered(call.attribute("to")))
    if result.nbytes != x.nbytes:
        raise ValueError(f"{x.dtype} and {result.dtype} differ in width")
    return result


@implements("BitShift")
def _shift(call: Call) -> Tensor:
    leftwards = one_of(call, "direction", {"LEFT": True, "RIGHT": False}, "")
    width = 8 * np.dtype(call.tensor(0).dtype).itemsize
    return call.apply(arithmetic.shift, *call.tensors(), settings=(leftwards, width))


def clip_bounds(dtype: str) -> dict[str, float]:
    """What a Clip takes for a bound that is left out. So it makes an infinity finite."""
    if "float" not in dtype:
        return dict(zip(("min", "max"), limits_of(dtype), strict=True))
    return {"min": float(np.finfo(dtype).min), "max": float(np.finfo(dtype).max)}


@implements("Clip")
def _clip(call: Call) -> Tensor:
    x = call.tensor(0)
    low, high = (
        call.optional_tensor(position) or constant(call.gpu, call.attribute(name, none), x.dtype)
        for position, (name, none) in enumerate(clip_bounds(x.dtype).items(), 1)
    )
    return call.apply(formulas.clip, x, low.reshape(), high.reshape())


@implements("Pow")
def _power(call: Call) -> Tensor:
    base, exponent = call.tensor(0), call.value(1)
    if isinstance(exponent, np.ndarray) and "float" in base.dtype:
        if exponent.size == 1 and exponent.ndim <= len(base.shape):
            return call.apply(operator.pow, base, settings=(float(exponent.item()),))
        return call.apply(operator.pow, base, constant(call.gpu, exponent, "float32"))
    return call.apply(arithmetic.power, base, call.tensor(1))
