"""Turns a node into launches."""

from collections.abc import Mapping
from functools import lru_cache

from gpureplay.recording.limits import MAX_DIMENSIONS
from gpureplay_emulator.stack.language.kernel import Kernel
from gpureplay_emulator.stack.language.program import KernelError
from gpureplay_emulator.stack.library.access import Launcher
from gpureplay_emulator.stack.library.finish import AS_IT_IS
from gpureplay_emulator.stack.library.plan import Plan
from gpureplay_emulator.stack.models.graph import Node, Value
from gpureplay_emulator.stack.models.operators import (  # noqa: F401
    elementwise,
    indexing,
    layout,
    microsoft,
    normalisation,
    products,
    quantised,
    recurrent,
    reductions,
    resize,
    sampling,
    signals,
    windows,
)
from gpureplay_emulator.stack.models.operators.call import OPERATORS, Call, check_size


def lower(gpu: Launcher, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
    """The node's results by name."""
    inputs = [values[name] if name else None for name in node.inputs]
    tail = elementwise.finish_of(gpu, node.tail, values) if node.tail else AS_IT_IS
    returned = OPERATORS[node.operator](Call(gpu, node, inputs, tail))
    results = returned if isinstance(returned, list) else [returned]
    if extra := [name for name in node.outputs[len(results) :] if name]:
        raise ValueError(f"its further output '{extra[0]}' is not supported")
    return {name: value for name, value in zip(node.outputs, results, strict=False) if name}


def try_out(node: Node, values: Mapping[str, Value]) -> tuple[dict[str, Value], Plan]:
    """The results, and a plan of the node alone. Raises `ValueError` if no GPU could follow it."""
    results = lower(plan := Plan(), node, values)
    for value in (*results.values(), *(each.tensor for each in plan.allocations)):
        check_size(value.size)
        if len(value.shape) > MAX_DIMENSIONS:
            raise ValueError(f"its result has more than {MAX_DIMENSIONS} axes")
    for run in plan.runs:
        if failure := _failure_of(run.kernel):
            types = sorted({tensor.dtype for tensor in run.tensors})
            raise ValueError(
                failure if "fit" in failure else f"it is not supported on {' and '.join(types)}"
            )
    return results, plan


@lru_cache(maxsize=1024)
def _failure_of(kernel: Kernel) -> str | None:
    """Tracing shows a formula that does not suit its types, as `exp` does not suit an `Int`."""
    try:
        kernel.trace(kernel.grid)
    except (KernelError, AttributeError, TypeError) as error:
        return str(error)
    return None
