"""What the debugger looks for when it runs a job again under the interpreter."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpureplay_emulator.shader.arithmetic import Lanes
from gpureplay_emulator.shader.batch import Batch
from gpureplay_emulator.shader.ir import Op, Trap
from gpureplay_emulator.shader.launch import Launch
from gpureplay_emulator.shader.observer import Visit
from gpureplay_tui.debugger.monitor import Sighting, Tracer

LONGEST_THREAD = 20_000
"""In blocks."""


class Hit(NamedTuple):
    where: Sighting
    block: int
    thread: int
    address: int | None = None
    words: tuple[int, ...] = ()


def not_finite(words: Lanes) -> Lanes:
    """Infinities, and the NaN that arithmetic gives. Other NaNs are mostly negative integers."""
    return np.asarray(words & 0x7FBF_FFFF == 0x7F80_0000)


class AccessFinder(Tracer):
    """For each visit, the last thread whose load or store `matches(addresses, size, words)`."""

    def __init__(self, op: Op, matches: Callable[[Lanes, int, list[Lanes]], Lanes]) -> None:
        self._op, self._matches = op, matches
        self.hits: list[Hit] = []

    @classmethod
    def in_range(cls, op: Op, start: int, size: int) -> "AccessFinder":
        return cls(op, lambda at, width, _: (at < start + size) & (at + width > start))

    @classmethod
    def of_non_finite(cls) -> "AccessFinder":
        return cls(Op.STORE, lambda _, __, words: sum(map(not_finite, words), np.zeros(1, int)) > 0)

    def see(self, where: Sighting, visit: Visit) -> None:
        for op, _, args, count in visit.block.code:
            if op is self._op:
                addresses, *words = (visit.values[arg] for arg in args)
                found = self._matches(addresses, 4 * count, words)
                lanes = np.flatnonzero(np.broadcast_to(found, visit.threads.shape))
                if len(lanes):
                    # Of threads that write to one place the last wins; otherwise name the first.
                    place = np.broadcast_to(addresses, visit.threads.shape)[lanes]
                    lane = lanes[place == place[0]][-1] if words else lanes[0]
                    address, *data = (int(x[lane % len(x)]) for x in (addresses, *words))
                    thread = int(visit.threads[lane])
                    self.hits.append(Hit(where, visit.address, thread, address, tuple(data)))


class BlockFinder(Tracer):
    def __init__(self, blocks: dict[int, int]) -> None:
        """`blocks` gives the one to look for in each unit."""
        self._blocks = blocks
        self.hits: list[Hit] = []

    def wants(self, unit: int, batch: Batch) -> bool:
        return unit in self._blocks

    def see(self, where: Sighting, visit: Visit) -> None:
        if visit.address == self._blocks[where.unit]:
            self.hits.append(Hit(where, visit.address, int(visit.threads.min())))


class Profiler(Tracer):
    def __init__(self) -> None:
        self.counts: Counter[tuple[int, int]] = Counter()
        """How many times threads ran each block, by unit and block."""

    def see(self, where: Sighting, visit: Visit) -> None:
        self.counts[where.unit, visit.address] += len(visit.threads)


class ThreadFollower(Tracer):
    def __init__(self, unit: int, thread: int) -> None:
        self._unit, self._thread = unit, thread
        self.launch: Launch | None = None
        self.path: list[tuple[int, Lanes | None]] = []
        """Each block that the thread ran, and the words that it loaded."""
        self.trapped = False
        """Whether the last block was code that could not be fetched or decoded."""

    def wants(self, unit: int, batch: Batch) -> bool:
        ours = 0 <= self._thread - batch.first_thread < batch.threads
        return unit == self._unit and len(self.path) < LONGEST_THREAD and (ours or not self.launch)

    def see(self, where: Sighting, visit: Visit) -> None:
        self.launch = where.launch
        lanes = np.flatnonzero(visit.threads == self._thread)
        if len(lanes) and len(self.path) < LONGEST_THREAD:
            loads = (
                v for i, v in zip(visit.block.code, visit.values, strict=True) if i.op is Op.LOAD
            )
            loaded = next((words[:, lanes[0] % words.shape[1]].copy() for words in loads), None)
            self.path.append((visit.address, loaded))
            self.trapped = isinstance(visit.block.exit, Trap)
