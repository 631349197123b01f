"""Arms faults around a replay, and makes each strike the emulated GPU at its moment."""

from collections.abc import Callable
from typing import Protocol

from attrs import define, frozen

from gpureplay.errors import InputError
from gpureplay.recording.actions import Map
from gpureplay.recording.model import Recording
from gpureplay.replayer.events import Event
from gpureplay.replayer.replayer import Stage
from gpureplay.snapshot import State
from gpureplay.text import format_duration
from gpureplay_emulator.board import EmulatedGpu
from gpureplay_emulator.clock import NEVER, Clock, Jitter
from gpureplay_emulator.faults.catalogue import JITTER, KINDS, PREEMPT
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_emulator.harness.devices import emulation_of

_JITTER_PERCENT = 50
_PREEMPTED_CYCLES = 1_000_000
_NOT_RUNNING = (Stage.IDLE, Stage.PREEMPTED, Stage.FINISHED, Stage.GAVE_UP)


class Replay(Protocol):
    """What `ArmedFaults` needs of a replayer. Each member means what it does in `Replayer`."""

    @property
    def recording(self) -> Recording: ...

    @property
    def stage(self) -> Stage: ...

    @property
    def position(self) -> int: ...

    @property
    def attempt(self) -> int: ...

    @property
    def passes(self) -> int: ...

    def preempt(self) -> Event: ...


@frozen
class Strike:
    """A fault that has happened."""

    spec: FaultSpec
    job: int | None
    action: int
    attempt: int
    cycle: int
    effect: str


@define(eq=False)
class _Armed:
    _STATE = State(values="action due last_round")

    spec: FaultSpec
    action: int | None
    """Reaching this action sets it off."""
    due: int | None = None
    """Once it is set off, the cycle at which it strikes."""
    last_round: tuple[int, int, int] | None = None
    """The run, attempt and pass in which it last struck."""


class ArmedFaults:
    """The faults act on the hardware alone: the replayer is never told of them.

    Its owner calls `run_started` after each start, and takes every step through `step`.
    """

    _STATE = State(values="_runs _preempted_for strikes", parts="_armed")

    def __init__(self, replay: Replay, gpu: EmulatedGpu) -> None:
        self._replay = replay
        self._clock = gpu.clock
        self._gpu = gpu
        self._injector = emulation_of(replay.recording.chip).create_injector(gpu)
        self._armed: list[_Armed] = []
        self._runs = 0
        self._preempted_for = 0
        self.strikes: list[Strike] = []

    @property
    def armed(self) -> tuple[FaultSpec, ...]:
        return tuple(armed.spec for armed in self._armed)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of fault that this GPU can suffer."""
        return (*self._injector.kinds, JITTER, PREEMPT)

    @property
    def is_quiet(self) -> bool:
        """Whether `step` would only take the replayer's step."""
        return not (self._armed or self._preempted_for)

    def inject(self, fault: str) -> FaultSpec:
        """Arm a fault, such as "job-hang@job=3". If its moment is now, it strikes at once."""
        spec, replay = FaultSpec.parse(fault), self._replay
        self._check(spec)
        if spec.trigger == "cycle":
            armed = _Armed(spec, None, spec.at + (spec.number("delay") or 0))
        else:
            action, now = spec.at, spec.at == replay.position
            if spec.trigger == "job":
                job = replay.recording.jobs[spec.at]
                action = job.start + 1
                now = action <= replay.position < job.end and self._injector.job_running
            armed = _Armed(spec, action)
            if now and replay.stage is Stage.ACTION:
                self._set_off(armed)
        self._armed.append(armed)
        self._strike_due()
        return spec

    def disarm(self) -> None:
        """Drop the faults that have yet to strike, and the persistent ones."""
        self._armed.clear()
        self._strike_due()

    def run_started(self) -> None:
        self._runs += 1
        self._reach_action()

    def step(self, take_step: Callable[[int | None], Event], budget_ns: int | None) -> Event:
        """Call the replayer's own `take_step`, or preempt it if that is due."""
        if self._armed and self._replay.stage not in _NOT_RUNNING:
            preemptions = [a for a in self._pending() if a.spec.kind == PREEMPT]
            if first := min(preemptions, key=lambda armed: armed.due or 0, default=None):
                left = (first.due or 0) - self._clock.now
                if left <= 0:
                    return self._preempt(first)
                budget_ns = left if budget_ns is None else min(budget_ns, left)
        if self._preempted_for and self._replay.stage is Stage.PREEMPTED:
            cycles, self._preempted_for = self._preempted_for, 0
            self._gpu.sleep(cycles)
        event = take_step(budget_ns)
        if self._armed and event is not Event.WAITING:
            self._reach_action()
        return event

    def _check(self, spec: FaultSpec) -> None:
        recording = self._replay.recording
        spec.check_trigger(len(recording.jobs), len(recording.actions))
        if spec.kind not in self.kinds:
            raise InputError(f"{spec.kind} does not apply to this GPU")
        self._injector.check(spec)
        address = spec.number("address")
        if address is not None and not any(
            isinstance(action, Map) and 0 <= address - action.address < action.size
            for action in recording.actions
        ):
            raise InputError(f"{spec.kind}: nothing is mapped at {address:#x}")

    def _reach_action(self) -> None:
        if self._replay.stage is Stage.ACTION:
            for armed in self._armed:
                if armed.action == self._replay.position:
                    self._set_off(armed)
        self._strike_due()

    def _set_off(self, armed: _Armed) -> None:
        # Resuming is no new attempt, so a persistent preemption would otherwise never let go.
        if armed.due is None and armed.last_round != self._round and self._in_its_attempt(armed):
            armed.due = self._clock.now + (armed.spec.number("delay") or 0)

    @property
    def _round(self) -> tuple[int, int, int]:
        return self._runs, self._replay.attempt, self._replay.passes

    def _in_its_attempt(self, armed: _Armed) -> bool:
        return armed.spec.number("attempt") in (None, self._replay.attempt)

    def _pending(self) -> list[_Armed]:
        """The faults that are set off, and may strike in this attempt."""
        return [a for a in self._armed if a.due is not None and self._in_its_attempt(a)]

    def _strike_due(self) -> None:
        """The clock calls this too, so that a fault can strike in the middle of a step."""
        upcoming = NEVER
        for armed in self._pending():
            spec, due = armed.spec, armed.due or 0
            if spec.kind == PREEMPT:
                continue
            if due > self._clock.now:
                upcoming = min(upcoming, due)
            elif spec.kind == JITTER:
                self._note_strike(armed, add_jitter(self._clock, spec))
            elif not waits_for_job(spec) or self._injector.job_running:
                self._note_strike(armed, self._injector.strike(spec))
        self._clock.set_alarm(upcoming, self._strike_due)

    def _preempt(self, armed: _Armed) -> Event:
        cycles = armed.spec.number("cycles")
        self._preempted_for = _PREEMPTED_CYCLES if cycles is None else cycles
        effect = f"another user took the GPU for {format_duration(self._preempted_for)}"
        self._note_strike(armed, effect)
        return self._replay.preempt()

    def _note_strike(self, armed: _Armed, effect: str) -> None:
        position, attempt = self._replay.position, self._replay.attempt
        job = self._replay.recording.job_at(position)
        self.strikes.append(Strike(armed.spec, job, position, attempt, self._clock.now, effect))
        armed.due, armed.last_round = None, self._round
        if not armed.spec.persistent:
            self._armed.remove(armed)
        elif armed.action is None:  # That cycle never returns, but its action does.
            armed.action = position


def waits_for_job(spec: FaultSpec) -> bool:
    return KINDS[spec.kind].needs_job and spec.number("address") is None


def add_jitter(clock: Clock, spec: FaultSpec) -> str:
    percent = spec.number("percent")
    percent = _JITTER_PERCENT if percent is None else percent
    clock.jitter = Jitter(percent, spec.number("seed") or 0)
    return f"from now on, things run up to {percent}% slower or faster"
