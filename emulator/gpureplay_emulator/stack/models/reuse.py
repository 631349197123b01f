"""Lets a tensor take the memory of others, once no later job needs those."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpureplay_emulator.stack.library.plan import Allocation, Run, Step, locate
from gpureplay_emulator.stack.tensor import Tensor

SMALLEST_SHARED = 16 << 10
"""A smaller tensor keeps memory of its own, so that the debugger can always show it."""

_ALIGNMENT = 128


def share_memory(
    jobs: Sequence[Sequence[Step]], lasting: Iterable[Tensor]
) -> tuple[dict[int, int], int]:
    """The offset in one block for each allocation that is to lie there, and the block's size."""
    last_uses = {
        locate(tensor)[0]: job
        for job, steps in enumerate(jobs)
        for step in steps
        if isinstance(step, Run)
        for tensor in step.tensors
    }
    for tensor in lasting:
        last_uses.pop(locate(tensor)[0], None)
    block, offsets, ending = _Block(), {}, defaultdict[int, list[tuple[int, int]]](list)
    for job, steps in enumerate(jobs):
        for tensor in (s.tensor for s in steps if isinstance(s, Allocation) and s.data is None):
            number, size = locate(tensor)[0], -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT
            if number in last_uses and size >= SMALLEST_SHARED:
                offsets[number] = start = block.take(size)
                ending[last_uses[number]].append((start, start + size))
        for span in ending.pop(job, ()):
            block.give_back(*span)
    return offsets, block.size


class _Block:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        """The start of the smallest gap that will do. Failing that, the block grows."""
        fitting = [(end - start, start, end) for start, end in self._gaps if end - start >= size]
        if not fitting:
            self.give_back(self.size, self.size + size)
            start, _ = self._gaps.pop()
            self.size = start + size
            return start
        _, start, end = min(fitting)
        self._gaps.remove((start, end))
        if start + size < end:
            insort(self._gaps, (start + size, end))
        return start

    def give_back(self, start: int, end: int) -> None:
        touching = [gap for gap in self._gaps if gap[1] == start or gap[0] == end]
        for gap in touching:
            self._gaps.remove(gap)
            start, end = min(start, gap[0]), max(end, gap[1])
        insort(self._gaps, (start, end))
