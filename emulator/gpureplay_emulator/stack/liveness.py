"""Which operations matter, and which virtual registers cannot share a real one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol, TypeAlias, TypeVar

Conflicts: TypeAlias = dict[int, set[int]]


class Operation(Protocol):
    @property
    def results(self) -> tuple[int, ...]:
        """The registers that it writes."""
        ...

    @property
    def must_run(self) -> bool:
        """Whether it is kept for its side effect, even if nothing needs its results."""
        ...

    @property
    def reads(self) -> set[int]: ...

    @property
    def copied(self) -> int | None: ...


_O = TypeVar("_O", bound=Operation)


def find_conflicts(
    blocks: Sequence[Sequence[_O]], successors: Sequence[Sequence[int]]
) -> tuple[list[list[_O]], Conflicts]:
    """The blocks without dead code, and the conflicts."""
    conflicts: Conflicts = defaultdict(set)
    kept = []
    for block, live in zip(blocks, _live_out(blocks, successors), strict=True):
        operations = []
        for operation in _needed(block, live):
            operations.append(operation)
            for result in operation.results:
                for other in live - {result, operation.copied}:
                    conflicts[result].add(other)
                    conflicts[other].add(result)
        kept.append(operations[::-1])
    return kept, conflicts


def _needed(block: Sequence[_O], live: set[int]) -> Iterator[_O]:
    """The operations that are not dead, last first. `live` has what is live after each in turn."""
    for operation in reversed(block):
        if operation.must_run or not live.isdisjoint(operation.results):
            yield operation
            live.difference_update(operation.results)
            live |= operation.reads


def _live_out(
    blocks: Sequence[Sequence[Operation]], successors: Sequence[Sequence[int]]
) -> list[set[int]]:
    live_in: list[set[int]] = [set() for _ in blocks]

    def live_out(index: int) -> set[int]:
        return set().union(*(live_in[n] for n in successors[index]))

    changed = True
    while changed:
        changed = False
        for index in reversed(range(len(blocks))):
            live = live_out(index)
            for _ in _needed(blocks[index], live):
                pass
            changed |= live != live_in[index]
            live_in[index] = live
    return [live_out(index) for index in range(len(blocks))]
