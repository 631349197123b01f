"""Applies a formula to each element of some views."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.library.access import (
    Launcher,
    Strides,
    Tiling,
    View,
    collapse,
    load_run,
    offset,
    store_run,
    unravel,
)
from gpureplay_emulator.stack.library.finish import Formula
from gpureplay_emulator.stack.library.formulas import identity
from gpureplay_emulator.stack.tensor import Shape, Tensor


def apply(
    gpu: Launcher,
    formula: Formula,
    *operands: Tensor | View,
    settings: tuple[Hashable, ...] = (),
    dtype: str | None = None,
) -> Tensor:
    """A new tensor of `formula(*elements, *settings)`, by default of the first operand's type.

    The operands broadcast as in NumPy.
    """
    views = broadcast(operands)
    result = gpu.empty(views[0].shape, dtype or views[0].dtype)
    _launch(gpu, formula, [View.of(result), *views], settings)
    return result


def copy(gpu: Launcher, source: Tensor | View, target: View) -> None:
    _launch(gpu, identity, [target, View.of(source).broadcast(target.shape)], ())


def broadcast(operands: Sequence[Tensor | View]) -> list[View]:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    return [View.of(operand).broadcast(shape) for operand in operands]


def _launch(
    gpu: Launcher, formula: Formula, views: list[View], settings: tuple[Hashable, ...]
) -> None:
    shape, strides = collapse(views[0].shape, [view.strides for view in views])
    grid = Tiling(shape[-1]).count, math.prod(shape[:-1])
    pointers = (view.pointer for view in views)
    gpu.launch(
        _map, grid, *pointers, formula=formula, settings=settings, shape=shape, strides=strides
    )


def _map(
    thread: Thread,
    result: Pointer[Any],
    *operands: Pointer[Any],
    formula: Formula,
    settings: tuple[Hashable, ...],
    shape: Shape,
    strides: tuple[Strides, ...],
) -> None:
    tiling = Tiling(shape[-1])
    at = [*unravel(thread.y, shape[:-1]), tiling.start(thread.x)]
    runs = [
        load_run(pointer, offset(at, steps), steps[-1], tiling.length)
        for pointer, steps in zip(operands, strides[1:], strict=True)
    ]
    values = [formula(*elements, *settings) for elements in zip(*runs, strict=True)]
    store_run(result, offset(at, strides[0]), strides[0][-1], values)
