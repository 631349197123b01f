"""Matrix products. A thread keeps a tile of 4x4 results in registers, and loads four at a time."""

import math
from typing import Any

import numpy as np
from attrs import frozen

from gpureplay.text import format_shape
from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.program import MAX_VECTOR
from gpureplay_emulator.stack.language.thread import Thread, number_of
from gpureplay_emulator.stack.language.values import Int
from gpureplay_emulator.stack.library.access import (
    Element,
    Gather,
    Launcher,
    Strides,
    Tiling,
    View,
    load_run,
    offset,
    tile_plane,
    unravel,
)
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Finish, Formula
from gpureplay_emulator.stack.library.summation import DOT_PRODUCT, Sums, ZeroPoints, less
from gpureplay_emulator.stack.tensor import Shape, Tensor


@frozen
class _Product:
    batch: Shape
    rows: Tiling
    columns: Tiling
    depth: int
    strides: tuple[Strides, ...]
    """Of the two factors, their zero points, and the finish's operands."""
    has_zero: tuple[bool, ...]
    finish: Formula


def matmul(
    gpu: Launcher,
    a: Tensor | View,
    b: Tensor | View,
    finish: Finish = AS_IT_IS,
    zeros: ZeroPoints = (None, None),
) -> Tensor:
    """`a @ b` for matrices, or stacks of them that broadcast.

    A zero point is one number, or one for each row of `a` or each column of `b`.
    """
    if min(len(a.shape), len(b.shape)) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply {format_shape(a.shape)} by {format_shape(b.shape)}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, columns = tile_plane(a.shape[-2], b.shape[-1], math.prod(batch))
    result = gpu.empty((*batch, rows.size, columns.size), finish.dtype or a.dtype)
    views = [View.of(factor).broadcast((*batch, *factor.shape[-2:])) for factor in (a, b)]
    for zero, shape in zip(zeros, ((rows.size, 1), (1, columns.size)), strict=True):
        views += [View.of(zero).broadcast((*batch, *shape))] if zero else []
    views += [operand.broadcast(result.shape) for operand in finish.operands]
    strides, has_zero = tuple(view.strides for view in views), tuple(map(bool, zeros))
    product = _Product(batch, rows, columns, a.shape[-1], strides, has_zero, finish.chain)
    grid = columns.count, rows.count, math.prod(batch)
    gpu.launch(_matmul, grid, result, *(view.pointer for view in views), product=product)
    return result


def _matmul(
    thread: Thread,
    result: Pointer[Any],
    a: Pointer[Any],
    b: Pointer[Any],
    *operands: Pointer[Any],
    product: _Product,
) -> None:
    rows, columns = product.rows, product.columns
    batch = unravel(thread.z, product.batch)
    row, column = rows.start(thread.y), columns.start(thread.x)
    a_start = offset((*batch, row, 0), product.strides[0])
    b_start = offset((*batch, 0, column), product.strides[1])
    (*_, a_row, a_depth), (*_, b_depth, b_column) = product.strides[:2]
    others = list(zip(operands, product.strides[2:], strict=True))

    def run_of(
        other: tuple[Pointer[Any], Strides], down: int, axis: int, count: int
    ) -> list[Element]:
        pointer, steps = other
        return load_run(pointer, offset((*batch, row + down, column), steps), steps[axis], count)

    a_zero, b_zero = (
        run_of(others.pop(0), 0, axis, tiles.length) if given else [None] * tiles.length
        for given, axis, tiles in zip(product.has_zero, (-2, -1), (rows, columns), strict=True)
    )
    starts = [number_of(thread, a.dtype, 0)] * (rows.length * columns.length)
    sums = Sums(thread, starts, product.depth, DOT_PRODUCT)

    def accumulate(first: Int | int, count: int) -> None:
        steps = range(count)
        in_a = (i * a_row + k * a_depth for i in range(rows.length) for k in steps)
        in_b = (j * b_column + k * b_depth for j in range(columns.length) for k in steps)
        left = Gather(a, a_start + first * a_depth, in_a)
        right = Gather(b, b_start + first * b_depth, in_b)
        for k in steps:
            for n, part in enumerate(sums.parts):
                i, j = divmod(n, columns.length)
                factor = less(left[i * a_row + k * a_depth], a_zero[i])
                part.value += factor * less(right[j * b_column + k * b_depth], b_zero[j])

    whole = product.depth - product.depth % MAX_VECTOR
    for (first,) in sums.loops([range(0, whole, MAX_VECTOR)], MAX_VECTOR):
        accumulate(first, MAX_VECTOR)
    accumulate(whole, product.depth - whole)

    totals, width = sums.totals, columns.length
    for i in range(rows.length):
        runs = [totals[i * width :][:width], *(run_of(other, i, -1, width) for other in others)]
        index = (thread.z * rows.size + row) * columns.size + column + i * columns.size
        result.store(index, [product.finish(*elements) for elements in zip(*runs, strict=True)])
