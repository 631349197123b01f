"""What a kernel does to each of its results before it stores it."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

from attrs import frozen

from gpureplay_emulator.stack.library.access import Element, View
from gpureplay_emulator.stack.tensor import Tensor

Formula: TypeAlias = Callable[..., Element]
"""Takes an element of each operand, then its settings. Equal formulas share a shader."""


class _Stage(NamedTuple):
    formula: Formula
    operands: int
    settings: tuple[Hashable, ...]


@frozen
class Chain:
    """A formula made of others. Each takes the last one's result, and further operands in turn."""

    stages: tuple[_Stage, ...] = ()

    def __call__(self, x: Element, *rest: Element) -> Element:
        for formula, count, settings in self.stages:
            x, rest = formula(x, *rest[:count], *settings), rest[count:]
        return x


@frozen
class Finish:
    chain: Chain = Chain()
    operands: tuple[View, ...] = ()
    """They broadcast to the result's shape."""
    dtype: str | None = None
    """Of the result, unless that is the kernel's usual one."""

    def then(
        self,
        formula: Formula,
        *operands: Tensor | View,
        settings: tuple[Hashable, ...] = (),
        dtype: str | None = None,
    ) -> "Finish":
        chain = Chain((*self.chain.stages, _Stage(formula, len(operands), settings)))
        return Finish(chain, (*self.operands, *map(View.of, operands)), dtype or self.dtype)


AS_IT_IS = Finish()
