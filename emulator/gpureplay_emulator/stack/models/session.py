"""A model made ready on a GPU: its weights uploaded, its kernels compiled, a job for each node."""

from collections import ChainMap
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from attrs import evolve
from numpy.typing import ArrayLike

from gpureplay.replayer.arrays import Array
from gpureplay_emulator.stack.context import Commands, Context
from gpureplay_emulator.stack.library.access import View, constant
from gpureplay_emulator.stack.library.elementwise import apply, copy
from gpureplay_emulator.stack.library.formulas import identity
from gpureplay_emulator.stack.library.plan import Allocation, Naming, Plan, Run, locate
from gpureplay_emulator.stack.models.graph import Graph, Value
from gpureplay_emulator.stack.models.operators import lower
from gpureplay_emulator.stack.models.reuse import share_memory
from gpureplay_emulator.stack.tensor import Tensor

_LONGEST_JOB = 1024
"""In launches. A recurrent layer has several for each step of time."""


class Schedule:
    """All that is to be done for a graph, on any GPU. The graph may be dropped afterwards."""

    def __init__(self, graph: Graph) -> None:
        self.name, self.hints = graph.name, graph.hints
        self.plan = plan = Plan()
        self.lines = [str(node) for node in graph.nodes]
        self.inputs = {name: self._blank(graph.tensors[name], name) for name in graph.inputs}
        self.state = {name: self._blank(graph.tensors[name], name) for name in graph.state}
        # What no node makes here has no elements: it comes from another layer, but is no buffer.
        found: dict[str, Value] = {**self.inputs, **self.state}
        values = ChainMap(found, graph.constants, graph.tensors)  # type: ignore[arg-type]
        names, starts = [], [len(plan.steps)]
        for node in graph.nodes:
            for name, value in lower(plan, node, values).items():
                found[name] = plan.name(value, name) if isinstance(value, Tensor) else value
            names.append(node.name)
            starts.append(len(plan.steps))
        self.outputs = {name: self._apart(values[name]) for name in graph.outputs}
        for name, source in {n: self._apart(values[s]) for n, s in graph.state.items()}.items():
            copy(plan, _newest(source, self.state[name]), View.of(self.state[name]))
        if graph.state:
            self.lines.append(f"{', '.join(graph.state)} = {', '.join(graph.state.values())}")
        spans = pairwise([0, *starts[1:], len(plan.steps)])
        self.jobs = [
            (name, plan.steps[a:b]) for name, (a, b) in zip([*names, "state"], spans, strict=True)
        ]
        lasting = [*self.inputs.values(), *self.state.values(), *self.outputs.values()]
        self.offsets, self.shared_size = share_memory([steps for _, steps in self.jobs], lasting)

    @property
    def memory_needed(self) -> int:
        own = (a.tensor for n, a in enumerate(self.plan.allocations) if n not in self.offsets)
        return self.shared_size + sum(tensor.nbytes for tensor in own)

    def _blank(self, like: Tensor, name: str) -> Tensor:
        return self.plan.name(self.plan.empty(like.shape, like.dtype), name)

    def _apart(self, value: Value) -> Tensor:
        """On the GPU, and not in the state's memory, which is about to be overwritten."""
        if not isinstance(value, Tensor):
            return constant(self.plan, value, value.dtype.name)
        in_state = any(locate(value)[0] == locate(each)[0] for each in self.state.values())
        return apply(self.plan, identity, value) if in_state else value


def _newest(grown: Tensor, state: Tensor) -> View:
    """A cache of keys or values comes out longer than it went in, and loses its oldest."""
    view = View.of(grown if grown.size != state.size else grown.reshape(*state.shape))
    for axis, (size, kept) in enumerate(zip(view.shape, state.shape, strict=True)):
        view = view.slice(axis, range(size - kept, size))
    return view


class Session:
    def __init__(
        self, context: Context, schedule: Schedule, state: Mapping[str, Array] | None = None
    ) -> None:
        self._context, self._schedule = context, schedule
        self._shared = context._reserve(schedule.shared_size) if schedule.shared_size else 0
        self._addresses: list[int] = []
        self._jobs: list[Commands] = []
        for number, (name, steps) in enumerate(schedule.jobs, 1):
            with context.capture(name) as commands:
                for step in steps:
                    self._take(step)
            launches = [evolve(launch, node=(number, name)) for launch in commands.launches]
            parts = range(0, len(launches), _LONGEST_JOB)
            self._jobs += (Commands(name, launches[n : n + _LONGEST_JOB]) for n in parts)
        for name, tensor in schedule.state.items():
            context.write(self._placed(tensor), state[name] if state else np.zeros(tensor.shape))

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        context, schedule = self._context, self._schedule
        for name, tensor in schedule.inputs.items():
            context.write(self._placed(tensor), inputs[name])
        for commands in self._jobs:
            context.submit(commands)
        return {name: context.read(self._placed(each)) for name, each in schedule.outputs.items()}

    def _take(self, step: Allocation | Run | Naming) -> None:
        context = self._context
        match step:
            case Allocation(tensor, data):
                offset = self._schedule.offsets.get(len(self._addresses))
                if offset is not None:
                    made = context._borrow(evolve(tensor, address=self._shared + offset))
                elif data is None:
                    made = context.empty(tensor.shape, tensor.dtype)
                else:
                    made = constant(context, data, tensor.dtype)
                self._addresses.append(made.address)
            case Run(function, grid, arguments, constants):
                placed = (self._placed(a) if isinstance(a, Tensor) else a for a in arguments)
                context.launch(function, grid, *placed, **constants)
            case Naming(tensor, name):
                context.name(self._placed(tensor), name)

    def _placed(self, tensor: Tensor) -> Tensor:
        number, offset = locate(tensor)
        return evolve(tensor, address=self._addresses[number] + offset)
