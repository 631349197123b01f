"""Operators that multiply matrices."""

import math
import operator
import re
from collections import Counter
from functools import reduce
from itertools import combinations, permutations
from typing import NamedTuple

from attrs import evolve

from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import Element, View
from gpureplay_emulator.stack.library.finish import AS_IT_IS, Finish
from gpureplay_emulator.stack.library.indexing import Array, Coordinates, generate
from gpureplay_emulator.stack.library.matmul import matmul
from gpureplay_emulator.stack.library.reduction import Fold, fold
from gpureplay_emulator.stack.library.summation import ZeroPoints
from gpureplay_emulator.stack.models.operators.call import Call, implements
from gpureplay_emulator.stack.tensor import Tensor

_LARGEST_DETERMINANT = 4


def multiply(
    call: Call, a: Tensor, b: Tensor, finish: Finish, zeros: ZeroPoints = (None, None)
) -> Tensor:
    """As NumPy does, for which a vector is a row on the left, and a column on the right."""
    left = a.reshape(1, a.size) if len(a.shape) == 1 else a
    right = b.reshape(b.size, 1) if len(b.shape) == 1 else b
    product = matmul(call.gpu, left, right, finish, zeros)
    return product.reshape(*product.shape[:-2], *a.shape[-2:-1], *b.shape[1:][-1:])


@implements("MatMul")
def _matmul(call: Call) -> Tensor:
    return multiply(call, call.tensor(0), call.tensor(1), call.finished())


def oriented(matrix: Tensor, transposed: int | None) -> View:
    rank = len(matrix.shape)
    return View.of(matrix).transpose(
        (*range(rank - 2), rank - 1, rank - 2) if transposed else range(rank)
    )


@implements("Gemm")
def _gemm(call: Call) -> Tensor:
    a, b, finish = call.tensor(0), oriented(call.tensor(1), call.attribute("transB")), AS_IT_IS
    alpha, beta = (call.attribute(name, 1.0) for name in ("alpha", "beta"))
    alpha, beta = (int(factor) if factor.is_integer() else factor for factor in (alpha, beta))
    if alpha != 1:
        finish = finish.then(operator.mul, settings=(alpha,))
    if beta and (c := call.optional_tensor(2)):
        finish = finish.then(formulas.add_scaled, c, settings=(beta,))
    is_vector = len(a.shape) == 1
    left = a.reshape(1, a.size) if is_vector else oriented(a, call.attribute("transA"))
    product = matmul(call.gpu, left, b, call.finished(finish))
    return product.reshape(product.size) if is_vector else product


class _Term(NamedTuple):
    """A factor of an Einstein sum, with a letter for each of its axes."""

    view: View
    letters: str

    def spread(self, letters: str, sizes: dict[str, int]) -> View:
        """With these axes. One whose letter it has twice is a diagonal."""
        axes = list(zip(self.letters, self.view.shape, self.view.strides, strict=True))
        strides = (
            sum(step for at, size, step in axes if at == letter and size > 1) for letter in letters
        )
        return evolve(
            self.view, shape=tuple(sizes[letter] for letter in letters), strides=tuple(strides)
        )


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[_Term], str]:
    """Each axis of an ellipsis gets a character of its own."""
    left, arrow, wanted = equation.replace(" ", "").partition("->")
    if not re.fullmatch(r"[A-Za-z.,]*", left + wanted) or left.count(",") != len(tensors) - 1:
        raise ValueError(f"'{equation}' is no equation for {len(tensors)} tensors")
    terms, widest = [], ""
    for letters, tensor in zip(left.split(","), tensors, strict=True):
        hidden = "".join(chr(0x100 + n) for n in range(len(tensor.shape) - len(letters) + 3))[::-1]
        widest = max(widest, hidden, key=len) if "..." in letters else widest
        terms.append(_Term(View.of(tensor), letters.replace("...", hidden)))
    once = (letter for letter, times in Counter(left).items() if times == 1 and letter.isalpha())
    return terms, wanted.replace("...", widest) if arrow else widest + "".join(sorted(once))


@implements("Einsum")
def _einsum(call: Call) -> Tensor:
    terms, wanted = _parse(call.attribute("equation"), call.tensors())
    sizes: dict[str, int] = {}
    for view, letters in terms:
        for letter, size in zip(letters, view.shape, strict=True):
            if size != 1 and sizes.get(letter, 1) not in (1, size):
                raise ValueError(f"one letter stands for {size} and for {sizes[letter]}")
            sizes[letter] = size if size != 1 else sizes.get(letter, 1)

    def summed(term: _Term, *groups: str) -> Tensor:
        """With an axis for each group of letters, and summed over its other letters."""
        kept = "".join(groups)
        every = "".join(dict.fromkeys(kept + term.letters))
        total = fold(call.gpu, Fold.SUM, range(len(kept), len(every)), term.spread(every, sizes))
        return total.reshape(*(math.prod(sizes[letter] for letter in group) for group in groups))

    left, *rest = terms
    for n, right in enumerate(rest, 1):
        later = set(wanted).union(*(term.letters for term in rest[n:]))
        ours, theirs = set(left.letters), set(right.letters)
        shared = ours & theirs
        groups = shared & later, ours - shared & later, shared - later, theirs - shared & later
        batch, rows, depth, columns = ("".join(sorted(group)) for group in groups)
        product = matmul(
            call.gpu, summed(left, batch, rows, depth), summed(right, batch, depth, columns)
        )
        letters = batch + rows + columns
        left = _Term(View.of(product.reshape(*(sizes[letter] for letter in letters))), letters)
    return summed(left, *wanted)


def _sum_of_permutations(_: Thread, at: Coordinates, x: Array) -> Element:
    order = range(x.shape[-1])
    cells = [[x[*at, row, column] for column in order] for row in order]
    return formulas.total(
        *(
            reduce(operator.mul, (cells[row][column] for row, column in enumerate(columns)))
            * (-1) ** sum(a > b for a, b in combinations(columns, 2))
            for columns in permutations(order)
        )
    )


@implements("Det")
def _determinant(call: Call) -> Tensor:
    x = call.tensor(0)
    if not 1 <= x.shape[-1] == x.shape[-2] <= _LARGEST_DETERMINANT:
        raise ValueError(f"it needs square matrices of up to {_LARGEST_DETERMINANT} rows")
    return generate(call.gpu, _sum_of_permutations, x.shape[:-2], x)
