"""RNN, GRU and LSTM, unrolled: a product and a formula or two for each step of time."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpureplay_emulator.stack.language.values import Bool, Float
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import Element, View
from gpureplay_emulator.stack.library.elementwise import copy
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Formula
from gpureplay_emulator.stack.library.matmul import matmul
from gpureplay_emulator.stack.models.operators.call import Call, implements, one_of
from gpureplay_emulator.stack.models.operators.elementwise import FORMULAS
from gpureplay_emulator.stack.tensor import Tensor

MAX_STEPS = 10_000

_ACTIVATIONS = [
    "Relu",
    "Tanh",
    "Sigmoid",
    "LeakyRelu",
    "HardSigmoid",
    "Elu",
    "Softsign",
    "Softplus",
]


class _Layer(NamedTuple):
    """One direction's weights. Each has its gates side by side along its last axis."""

    call: Call
    recurrent: View
    bias: View
    """The one that goes with the recurrent weights."""
    peepholes: list[View]
    activations: tuple[Formula, ...]

    def gates(self, given: View | Tensor, first: int, count: int = 1) -> View:
        view, size = View.of(given), self.recurrent.shape[0]
        return view.slice(len(view.shape) - 1, range(first * size, (first + count) * size))

    def mixed(self, state: View | Tensor, first: int, count: int, *addends: View) -> Tensor:
        """Some gates' share of the state, with their bias and whatever else is to be added."""
        others = (self.gates(each, first, count) for each in (self.bias, *addends))
        finish = AS_IT_IS.then(formulas.total, *others, dtype="float32")
        return matmul(self.call.gpu, state, self.gates(self.recurrent, first, count), finish)


_State = list[View | Tensor]


def _plain_step(layer: _Layer, given: View, state: _State) -> _State:
    return [layer.call.apply(layer.activations[0], layer.mixed(state[0], 0, 1, given))]


def _reset(reset: Float, x: Float, gate: Formula) -> Element:
    return gate(reset) * x


def _updated(
    update: Float, new: Float, given: Float, old: Float, gate: Formula, squash: Formula
) -> Element:
    kept = gate(update)
    return (1 - kept) * squash(new + given) + kept * old


def _gated_step(layer: _Layer, given: View, state: _State) -> _State:
    call, (old,), gate = layer.call, state, layer.activations[:1]
    update, reset = (
        layer.gates(both, n) for both in [layer.mixed(old, 0, 2, given)] for n in (0, 1)
    )
    if call.attribute("linear_before_reset"):
        new = call.apply(_reset, reset, layer.mixed(old, 2, 1), settings=gate)
    else:
        new = layer.mixed(call.apply(_reset, reset, old, settings=gate), 2, 1)
    return [
        call.apply(_updated, update, new, layer.gates(given, 2), old, settings=layer.activations)
    ]


def _cell(
    into: Float,
    forget: Float,
    new: Float,
    old: Float,
    into_peep: Float,
    forget_peep: Float,
    gate: Formula,
    squash: Formula,
    coupled: bool,
) -> Element:
    admitted = gate(into + into_peep * old)
    kept = 1 - admitted if coupled else gate(forget + forget_peep * old)
    return admitted * squash(new) + kept * old


def _shown(out: Float, cell: Float, peep: Float, gate: Formula, squash: Formula) -> Element:
    return gate(out + peep * cell) * squash(cell)


def _memory_step(layer: _Layer, given: View, state: _State) -> _State:
    call, gates = layer.call, layer.mixed(state[0], 0, 4, given)
    into, out, forget, new = (layer.gates(gates, n) for n in range(4))
    (gate, first, second), (into_peep, out_peep, forget_peep) = layer.activations, layer.peepholes
    settings = gate, first, bool(call.attribute("input_forget"))
    cell = call.apply(_cell, into, forget, new, state[1], into_peep, forget_peep, settings=settings)
    return [call.apply(_shown, out, cell, out_peep, settings=(gate, second)), cell]


class _Kind(NamedTuple):
    step: Callable[[_Layer, View, _State], _State]
    gates: int
    states: int
    activations: list[str]


_KINDS = {
    "RNN": _Kind(_plain_step, 1, 1, ["Tanh"]),
    "GRU": _Kind(_gated_step, 3, 1, ["Sigmoid", "Tanh"]),
    "LSTM": _Kind(_memory_step, 4, 2, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(call: Call, usual: list[str], directions: int) -> Iterator[Formula]:
    """Those that take an alpha or a beta use up the given ones in turn."""
    given = {name: iter(call.attribute(f"activation_{name}", ())) for name in ("alpha", "beta")}
    known, limit = {name.lower(): name for name in _ACTIVATIONS}, call.attribute("clip", math.inf)
    for n, name in enumerate((call.attribute("activations") or usual) * directions):
        if name.lower() not in known:
            raise ValueError(f"the activation {name} is not supported")
        formula, defaults = FORMULAS[known[name.lower()]]
        settings = tuple(next(given[key], default) for key, default in defaults.items())
        bound = math.inf if n % len(usual) == 2 else limit  # An LSTM's cell is not clipped.
        yield (
            AS_IT_IS.then(formulas.clamp, settings=(-bound, bound))
            .then(formula, settings=settings)
            .chain
        )


def _or_zero(is_live: Bool, x: Float) -> Element:
    return is_live.select(x, 0.0)


@implements(*_KINDS)
def _recur(call: Call) -> list[Tensor]:
    kind, x, size = _KINDS[call.node.operator], call.tensor(0), call.tensor(2).shape[-1]
    ways = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
    directions, batch_first = one_of(call, "direction", ways, "forward"), call.attribute("layout")
    count, width = len(directions), kind.gates * size

    def by_time(tensor: Tensor) -> View:
        """With the batch as the last axis but one, where a layout of 1 has it first."""
        rank = len(tensor.shape)
        return View.of(tensor).transpose(
            [*range(1, rank - 1), 0, rank - 1] if batch_first else range(rank)
        )

    def new(*outer: int) -> Tensor:
        return call.gpu.empty(
            (batch, *outer, size) if batch_first else (*outer, batch, size), x.dtype
        )

    def optional(position: int, *shape: int) -> Tensor:
        return (call.optional_tensor(position) or call.upload(np.zeros(shape, np.float32))).reshape(
            *shape
        )

    steps, batch, features = by_time(x).shape
    if steps > MAX_STEPS:
        raise ValueError(f"it has over {MAX_STEPS:,} steps; record fewer, and carry its state")
    weights, recurrent = (
        call.tensor(1).reshape(count, width, features),
        call.tensor(2).reshape(count, width, size),
    )
    biases, peepholes = View.of(optional(3, count, 2, width)), View.of(optional(7, count, 3, size))
    outputs, finals = new(steps, count), [new(count) for _ in range(kind.states)]
    initials = [optional(5 + n, *final.shape) for n, final in enumerate(finals)]
    live = None
    if lengths := call.optional_tensor(4):
        times = np.arange(steps, dtype=np.int32).reshape(steps, 1, 1)
        live = View.of(call.run("Less", times, lengths.reshape(batch, 1)))
    activations = list(_activations(call, kind.activations, count))

    for n, direction in enumerate(directions):
        layer = _Layer(
            call,
            View.of(recurrent).at(0, n).transpose([1, 0]),
            biases.at(0, n).at(0, 1),
            [peepholes.at(0, n).at(0, gate) for gate in range(3)],
            tuple(activations[n * len(kind.activations) :][: len(kind.activations)]),
        )
        finish = AS_IT_IS.then(formulas.total, biases.at(0, n).at(0, 0), dtype="float32")
        given = View.of(
            matmul(call.gpu, by_time(x), View.of(weights).at(0, n).transpose([1, 0]), finish)
        )
        state: _State = [by_time(initial).at(0, n) for initial in initials]
        for time in range(steps)[::direction]:
            before, state = state, kind.step(layer, given.at(0, time), state)
            shown = state[0]
            if live:
                shown = call.apply(_or_zero, live.at(0, time), shown, dtype="float32")
                pairs = zip(state, before, strict=True)
                state = [
                    call.apply(formulas.choose, live.at(0, time), *pair, dtype="float32")
                    for pair in pairs
                ]
            if call.wants(0):
                copy(call.gpu, shown, by_time(outputs).at(0, time).at(0, n))
        for last, final in zip(state, finals, strict=True):
            copy(call.gpu, last, by_time(final).at(0, n))
    return [outputs, *finals]
