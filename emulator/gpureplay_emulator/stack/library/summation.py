"""Running sums whose error does not grow with their length.

A long sum is cut into blocks. Each is added up plainly, and then moved into a second variable. What
that move rounds off stays behind to start the next block, as in Kahan's summation.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Float, Int, Variable
from gpureplay_emulator.stack.library.access import Element
from gpureplay_emulator.stack.library.formulas import finite_or_zero
from gpureplay_emulator.stack.tensor import Tensor

ZeroPoints: TypeAlias = tuple[Tensor | None, Tensor | None]
"""What to take from the two factors of a product of quantised numbers."""


def less(x: Element, zero_point: Element | None) -> Element:
    return x if zero_point is None else x - zero_point


class Blocking(NamedTuple):
    longest_plain: int
    """A sum of up to this many terms is one block, and costs nothing extra."""
    block: int


REDUCTION = Blocking(longest_plain=256, block=64)
DOT_PRODUCT = Blocking(longest_plain=4608, block=128)
"""A tile has 16 sums to move at once. 4608 is a 3x3 convolution of 512 channels."""


class Sums:
    """Add to the `value` of each of `parts` inside `loops`, then read `totals`."""

    def __init__(
        self,
        thread: Thread,
        starts: Sequence[Element],
        length: int,
        blocking: Blocking = REDUCTION,
    ) -> None:
        self._thread = thread
        self._block = blocking.block
        rounds = all(isinstance(start, Float | float) for start in starts)
        self.is_long = rounds and length > blocking.longest_plain
        self.parts: list[Variable[Any]] = [thread.variable(start) for start in starts]
        # Adding -0 changes nothing, not even the sign of a zero.
        self._totals = [thread.variable(-0.0) for _ in starts if self.is_long]

    def loops(self, axes: Sequence[range], terms: int = 1) -> Iterator[tuple[Int, ...]]:
        """Nested loops on the GPU, whose body adds `terms` terms to each sum."""
        if not axes:
            yield ()
            return
        axis, *inner = axes
        for index in self._loop(axis, terms * math.prod(map(len, inner))):
            for rest in self.loops(inner, terms):
                yield index, *rest

    @property
    def totals(self) -> list[Element]:
        if not self.is_long:
            return [part.value for part in self.parts]
        return [a.value + b.value for a, b in zip(self._totals, self.parts, strict=True)]

    def _loop(self, axis: range, terms: int) -> Iterator[Int]:
        if not self.is_long or len(axis) * terms <= self._block:
            yield from self._thread.range(axis.start, axis.stop, axis.step)
            return
        span = max(1, self._block // terms) * axis.step
        for first in self._thread.range(axis.start, axis.stop, span):
            if span == axis.step:
                yield first
            else:
                yield from self._thread.range(first, (first + span).minimum(axis.stop), axis.step)
            self._add_block_to_totals()

    def _add_block_to_totals(self) -> None:
        for running, part in zip(self._totals, self.parts, strict=True):
            total = running.value + part.value
            lost = part.value - (total - running.value)
            part.value = finite_or_zero(lost)  # An infinity makes it NaN.
            running.value = total
