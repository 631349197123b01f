"""Runs the session's moves off the UI thread, and hands the screen frozen states."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from textual.app import App
from textual.message import Message
from textual.worker import get_current_worker

from gpureplay import GpuReplayError
from gpureplay.replayer.events import Event
from gpureplay_tui.debugger.memory import MemoryView, Region
from gpureplay_tui.debugger.session import Session
from gpureplay_tui.debugger.state import State

Move: TypeAlias = Callable[[], Iterable[Event] | None]

_FRAME_SECONDS = 0.08
_RE_EXECUTION_FRAMES = 20


class Advanced(Message):
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state


class Stopped(Message):
    def __init__(self, state: State, regions: tuple[Region, ...], error: str | None) -> None:
        super().__init__()
        self.state, self.regions, self.error = state, regions, error


class Driver:
    """`pace` is the time in seconds that each step of a recovery stays on screen."""

    def __init__(self, app: App[Any], session: Session, memory: MemoryView, pace: float) -> None:
        self._app, self._session, self._memory, self._pace = app, session, memory, pace
        self._queue: deque[Move] = deque()
        self._interrupted = threading.Event()
        self.busy = False
        self.running_free = False
        """Whether the current move may go on for long, so that no step should queue behind it."""

    def submit(self, move: Move, *, free: bool = False) -> None:
        self._queue.append(move)
        self.running_free |= free
        if not self.busy:
            self._start_next()

    def interrupt(self) -> None:
        self._queue.clear()
        self._interrupted.set()

    def on_stopped(self) -> None:
        self.busy = False
        if self._queue:
            self._start_next()
        else:
            self.running_free = False

    def _start_next(self) -> None:
        move = self._queue.popleft()
        self.busy = True
        self._interrupted.clear()
        self._app.run_worker(lambda: self._work(move), thread=True)

    def _work(self, move: Move) -> None:
        error = None
        try:
            self._follow(move() or ())
        except (GpuReplayError, MemoryError) as failure:
            error = str(failure)
        regions = tuple(self._memory.regions())
        self._app.post_message(Stopped(self._session.state(), regions, error))

    def _follow(self, events: Iterable[Event]) -> None:
        worker = get_current_worker()
        next_frame = time.monotonic() + _FRAME_SECONDS
        for event in events:
            if self._interrupted.is_set() or worker.is_cancelled:
                return
            dwell = self._dwell(event) if self.running_free else 0
            if dwell or time.monotonic() >= next_frame:
                self._app.post_message(Advanced(self._session.state()))
                if self._interrupted.wait(dwell):
                    return
                next_frame = time.monotonic() + _FRAME_SECONDS

    def _dwell(self, event: Event) -> float:
        """A recovery is often over within one frame, so it is slowed down to be seen."""
        replayer = self._session.replayer
        if event in (Event.SOFT_RESET, Event.HARD_RESET, Event.REBUILDING):
            return self._pace
        if event is Event.ACTION_DONE and replayer.divergences:
            goal = replayer.divergences[-1].action
            stride = max(1, goal // _RE_EXECUTION_FRAMES)
            if replayer.position <= goal and replayer.position % stride == 0:
                return 2 * self._pace / _RE_EXECUTION_FRAMES
        return 0
