"""The replayer: a state machine that takes one action a step, and recovers by re-execution."""

import warnings
from collections.abc import Container
from enum import Enum, auto
from types import TracebackType
from typing import Self

from gpureplay.device import Device
from gpureplay.errors import InputError
from gpureplay.recording.actions import CopyIn
from gpureplay.recording.model import Recording, Role
from gpureplay.replayer.arrays import Inputs, bind, to_array
from gpureplay.replayer.events import DivergedError, Divergence, Event, Result
from gpureplay.replayer.executor import Executor, MismatchError
from gpureplay.replayer.memory import GpuMemory
from gpureplay.replayer.verifier import MAX_MEMORY, verify
from gpureplay.text import abridge

MAX_ATTEMPTS = 3


def describe_missing(recording: Recording, supplied: Container[str]) -> str | None:
    missing = [
        buffer.name
        for buffer in sorted(recording.buffers, key=lambda buffer: buffer.role is not Role.INPUT)
        if buffer.role is not Role.OUTPUT and buffer.default is None and buffer.name not in supplied
    ]
    return f"not supplied, so all zeros: {abridge(missing, 4)}" if missing else None


class Stage(Enum):
    """What the next step will do."""

    IDLE = auto()
    ACTION = auto()
    RESET = auto()
    RESTORE = auto()
    FINISHED = auto()
    GAVE_UP = auto()


class Replayer:
    """Plays one verified recording on one device, on input after input.

    Weights and state carry over from run to run, and supplying new ones repeats the setup phase.
    Recovery reads the caller's weight arrays again, so they must not change in the meantime.
    """

    def __init__(
        self,
        recording: Recording,
        device: Device,
        weights: Inputs | None = None,
        *,
        max_attempts: int = MAX_ATTEMPTS,
        max_memory: int = MAX_MEMORY,
    ) -> None:
        verify(recording, max_memory=max_memory)
        self.recording = recording
        self._device = device
        self._max_attempts = max_attempts
        self._kept = bind(recording, weights or {})
        self._read_by_setup = {
            recording.buffers[action.buffer].name
            for action in recording.actions[: recording.run_start]
            if isinstance(action, CopyIn)
        }
        self._executor = Executor(recording, device)
        self._stage = Stage.IDLE
        self._position = 0
        self._attempt = 1
        self._divergences: list[Divergence] = []

    def run(self, inputs: Inputs | None = None) -> Result:
        """Replay on arrays given by buffer name. Raises `DivergedError` if recovery fails."""
        self.start(inputs)
        if notice := self.notice:
            warnings.warn(notice, stacklevel=2)
        while not self.done:
            self.step()
        return self.result()

    def close(self) -> None:
        """Reset the GPU and give back the recording's pages."""
        if self._stage is not Stage.IDLE and self._reset() is None:
            self._executor.restore_memory()
            self._stage = Stage.IDLE

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def start(self, inputs: Inputs | None = None) -> None:
        """Begin a run, for `step` to carry out."""
        supplied = bind(self.recording, inputs or {})
        self._kept |= {
            name: data
            for name, data in supplied.items()
            if self.recording.buffer(name).role is not Role.INPUT
        }
        self._executor.supplied = self._kept | supplied
        self._executor.copied_out = {}
        self._attempt, self._divergences = 1, []
        if self._stage is Stage.FINISHED and self._read_by_setup.isdisjoint(supplied):
            self._stage, self._position = Stage.ACTION, self.recording.run_start
        else:
            self._stage = Stage.ACTION if self._stage is Stage.IDLE else Stage.RESET
            self._position = 0

    def step(self, budget_ns: int | None = None) -> Event:
        """Take one action or one step of recovery. A wait pauses after `budget_ns`."""
        match self._stage:
            case Stage.ACTION:
                return self._act(budget_ns)
            case Stage.RESET:
                return self._step_reset()
            case Stage.RESTORE:
                self._executor.restore_memory()
                self._stage, self._position = Stage.ACTION, 0
                self._attempt += bool(self._divergences)
                return Event.MEMORY_RESTORED
        raise InputError("no run is under way; call start() first")

    def result(self) -> Result:
        if self._stage is Stage.GAVE_UP:
            raise DivergedError(self.divergences)
        if self._stage is not Stage.FINISHED:
            raise InputError("the run has not finished")
        outputs = {
            name: to_array(self.recording.buffer(name), data)
            for name, data in self._executor.copied_out.items()
        }
        return Result(self.recording, outputs, self.divergences, self._attempt)

    @property
    def stage(self) -> Stage:
        return self._stage

    @property
    def done(self) -> bool:
        return self._stage in (Stage.FINISHED, Stage.GAVE_UP)

    @property
    def position(self) -> int:
        """The index of the next action; after a divergence, of the action that saw it."""
        return self._position

    @property
    def attempt(self) -> int:
        return self._attempt

    @property
    def divergences(self) -> tuple[Divergence, ...]:
        return tuple(self._divergences)

    @property
    def memory(self) -> GpuMemory:
        return self._executor.memory

    @property
    def notice(self) -> str | None:
        """A remark on the buffers that this run goes without."""
        return describe_missing(self.recording, self._executor.supplied)

    def _act(self, budget_ns: int | None) -> Event:
        actions = self.recording.actions
        if self._position < len(actions):
            try:
                if not self._executor.perform(actions[self._position], budget_ns):
                    return Event.WAITING
            except MismatchError as mismatch:
                self._note_divergence(mismatch)
                self._stage = Stage.RESET
                return Event.DIVERGED
            self._position += 1
        if self._position < len(actions):
            return Event.ACTION_DONE
        for name, data in self._executor.copied_out.items():
            if self.recording.buffer(name).role is Role.STATE:
                self._kept[name] = memoryview(data)
        self._stage = Stage.FINISHED
        return Event.FINISHED

    def _step_reset(self) -> Event:
        if failure := self._reset():
            self._note_divergence(failure)
        if failure or (self._divergences and self._attempt >= self._max_attempts):
            self._stage = Stage.GAVE_UP
            return Event.GAVE_UP
        self._stage = Stage.RESTORE
        return Event.GPU_RESET

    def _reset(self) -> MismatchError | None:
        """Try a soft reset and then a hard one. Return why the hard one failed, if it did."""
        failure = None
        for hard in (False, True):
            try:
                self._executor.reset_gpu(hard=hard)
            except MismatchError as mismatch:
                failure = mismatch
            else:
                return None
        return failure

    def _note_divergence(self, mismatch: MismatchError) -> None:
        self._divergences.append(
            Divergence(
                action=self._position,
                job=self.recording.job_at(self._position),
                attempt=self._attempt,
                subject=mismatch.subject,
                expected=mismatch.expected,
                actual=mismatch.actual,
                value=mismatch.value,
                diagnosis=self.recording.chip.family.diagnose(self._device.read_register),
            )
        )
