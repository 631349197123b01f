"""Virtual time: a cycle counter that skips from one event to the next."""

import math
from collections.abc import Callable
from random import Random
from typing import TypeAlias

NEVER = 1 << 62

Callback: TypeAlias = Callable[[], None]


class Jitter:
    """Seeded noise in how long things take."""

    def __init__(self, percent: int, seed: int) -> None:
        self._most = 1 + percent / 100
        self._random = Random(seed)

    def stretch(self, cycles: int) -> int:
        return round(cycles * math.pow(self._most, self._random.uniform(-1, 1)))


class Clock:
    """Each callback is pending at most once, so scheduling it again moves it."""

    def __init__(self) -> None:
        self.now = 0
        self.next_due = NEVER
        self.jitter: Jitter | None = None
        self._timers: dict[Callback, int] = {}
        self._alarm: tuple[int, Callback] | None = None

    def stretch(self, cycles: int) -> int:
        """How long something of this usual length takes this time."""
        return cycles if self.jitter is None else self.jitter.stretch(cycles)

    def call_in(self, cycles: int, callback: Callback) -> None:
        self.call_at(self.now + self.stretch(cycles), callback)

    def call_at(self, cycle: int, callback: Callback) -> None:
        self._timers[callback] = cycle
        self._update()

    def set_alarm(self, cycle: int, callback: Callback) -> None:
        """The one timer of the world outside the GPU, which no reset cancels."""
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
