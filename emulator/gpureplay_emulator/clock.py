"""Virtual time: a cycle counter that skips from one event to the next."""

from collections.abc import Callable
from typing import TypeAlias

NEVER = 1 << 62

Callback: TypeAlias = Callable[[], None]


class Clock:
    """Each callback is pending at most once, so scheduling it again moves it."""

    def __init__(self) -> None:
        self.now = 0
        self.next_due = NEVER
        self._timers: dict[Callback, int] = {}

    def call_in(self, cycles: int, callback: Callback) -> None:
        self._timers[callback] = self.now + cycles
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
            callback = min(self._timers, key=self._timers.__getitem__)
            self.cancel(callback)
            callback()

    def _update(self) -> None:
        self.next_due = min(self._timers.values(), default=NEVER)
