"""Virtual time: a cycle counter that skips from one event to the next."""

import math
from collections.abc import Callable
from random import Random
from typing import TypeAlias

import numpy as np

from gpureplay.snapshot import State

NEVER = 1 << 62

Callback: TypeAlias = Callable[[], None]


class Jitter:
    """Seeded noise in how long things take."""

    _STATE = State(tables="_random_state")

    def __init__(self, percent: int, seed: int) -> None:
        self._most = 1 + percent / 100
        self._random = Random(seed)

    def apply(self, cycles: int) -> int:
        return round(cycles * math.pow(self._most, self._random.uniform(-1, 1)))

    @property
    def _random_state(self) -> np.ndarray:
        return np.array(self._random.getstate()[1], np.uint32)

    @_random_state.setter
    def _random_state(self, words: np.ndarray) -> None:
        self._random.setstate((Random.VERSION, tuple(words.tolist()), None))


class Clock:
    """The cycle count, and timers. Scheduling a callback that is pending moves its timer."""

    _STATE = State(values="now next_due _timers _alarm", parts="jitter")

    def __init__(self) -> None:
        self.now = 0
        self.next_due = NEVER
        self.jitter: Jitter | None = None
        self._timers: dict[Callback, int] = {}
        self._alarm: tuple[int, Callback] | None = None

    @property
    def has_timers(self) -> bool:
        """Whether the hardware has anything coming. The alarm does not count."""
        return min(self._timers.values(), default=NEVER) < NEVER

    def with_jitter(self, cycles: int) -> int:
        """A duration, made longer or shorter at random if there is jitter."""
        return cycles if self.jitter is None else self.jitter.apply(cycles)

    def call_in(self, cycles: int, callback: Callback) -> None:
        self.call_at(self.now + self.with_jitter(cycles), callback)

    def call_at(self, cycle: int, callback: Callback) -> None:
        self._timers[callback] = cycle
        self._update()

    def set_alarm(self, cycle: int, callback: Callback) -> None:
        """Set the one timer that `cancel_all` spares, by which armed faults outlive a reset."""
        self._alarm = (cycle, callback) if cycle < NEVER else None
        self._update()

    def cancel(self, *callbacks: Callback) -> None:
        for callback in callbacks:
            self._timers.pop(callback, None)
        self._update()

    def cancel_all(self) -> None:
        self.cancel(*self._timers)

    def tick(self, limit: int) -> None:
        """Move on to `limit`, or to the first timer before it, and fire what is due."""
        self.now = min(limit, self.next_due)
        while self.next_due <= self.now:
            if self._alarm and self._alarm[0] <= self.now:
                callback, self._alarm = self._alarm[1], None
            else:
                callback = min(self._timers, key=self._timers.__getitem__)
            self.cancel(callback)
            callback()

    def _update(self) -> None:
        first = min(self._timers.values(), default=NEVER)
        self.next_due = min(first, self._alarm[0]) if self._alarm else first
