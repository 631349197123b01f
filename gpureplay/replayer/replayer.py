"""The replayer: a state machine that takes one action a step, and recovers by re-execution."""

import warnings
from enum import Enum, auto
from pathlib import Path
from types import TracebackType
from typing import Self

from gpureplay.device import Device
from gpureplay.errors import InputError
from gpureplay.families import CHIPS
from gpureplay.files import PathLike
from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.recording.model import Recording
from gpureplay.replayer.arrays import Inputs, to_array
from gpureplay.replayer.buffers import CallerBuffers, describe_missing, describe_stray_indices
from gpureplay.replayer.checkpoint import Checkpoint, Journal
from gpureplay.replayer.checkpoint_file import read_checkpoint, write_checkpoint
from gpureplay.replayer.events import DivergedError, Divergence, Event, MismatchError, Result
from gpureplay.replayer.executor import Executor
from gpureplay.replayer.memory import GpuMemory
from gpureplay.replayer.redundancy import Passes
from gpureplay.replayer.verifier import verify
from gpureplay.snapshot import State

MAX_ATTEMPTS = 4
"""The first try, one after a soft reset, one after a hard reset, and one with no checkpoint."""

FIRST_HARD_ATTEMPT = 3


class Stage(Enum):
    """What the next step will do."""

    IDLE = auto()
    ACTION = auto()
    CHECKPOINT = auto()
    RESET = auto()
    RESTORE = auto()
    PREEMPTED = auto()
    """The GPU is someone else's, until the next step takes it back."""
    FINISHED = auto()
    GAVE_UP = auto()


_ENDS = (Stage.FINISHED, Stage.GAVE_UP)
_AT_REST = (Stage.IDLE, *_ENDS)
_ACTION, _ACTION_DONE = Stage.ACTION, Event.ACTION_DONE  # An enum is slow to look a member up in.


class Replayer:
    """Plays one verified recording on one device, on input after input.

    Weights and state carry over from run to run, and supplying new ones repeats the setup phase.
    Recovery reads the caller's weight arrays again, so they must not change in the meantime.

    With `redundant`, every run is made twice from scratch, and a third time if the two differ.
    With `checkpoint_every`, recovery and resuming go back at most that many jobs, unless
    memory that the GPU may not write is damaged.
    """

    _STATE = State(
        values="_stage _position _attempt _divergences _checkpoint _retrying _reset_hard "
        "_holds_gpu _gpu_is_fresh",
        parts="_buffers _executor _journal _passes",
    )

    def __init__(
        self,
        recording: Recording,
        device: Device,
        weights: Inputs | None = None,
        *,
        redundant: bool = False,
        checkpoint_every: int | None = None,
        max_attempts: int = MAX_ATTEMPTS,
        max_memory: int = MAX_MEMORY,
    ) -> None:
        if max_attempts < 1 or (checkpoint_every is not None and checkpoint_every < 1):
            raise InputError("max_attempts and checkpoint_every must be at least 1")
        verify(recording, max_memory=max_memory)
        self.recording = recording
        self._device = device
        self._redundant = redundant
        self._checkpoint_every = checkpoint_every
        self._max_attempts = max_attempts
        self._buffers = CallerBuffers(recording, weights or {})
        self._executor = Executor(recording, device)
        self._journal = Journal(device, self._executor.memory)
        self._checkpoint: Checkpoint | None = None
        self._passes = Passes(recording)
        self._stage = Stage.IDLE
        self._position = 0
        self._attempt = 1
        self._divergences: list[Divergence] = []
        self._retrying = False
        self._reset_hard = False
        self._holds_gpu = False
        self._gpu_is_fresh = False
        """Whether the GPU is straight from power-on, so that the first run needs no reset."""

    def run(self, inputs: Inputs | None = None) -> Result:
        """Replay on arrays given by buffer name. Raises `DivergedError` if recovery fails."""
        self.start(inputs)
        for notice in filter(
            None, [self.notice, *describe_stray_indices(self.recording, self._executor.supplied)]
        ):
            warnings.warn(notice, stacklevel=2)
        return self.finish()

    def finish(self) -> Result:
        """Step to the end of the run that is under way."""
        while self._stage not in _ENDS:
            self.step()
        return self.result()

    def close(self) -> None:
        """Reset the GPU and give back the recording's pages."""
        if self._hand_over() is None:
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
        if not self._holds_gpu and not self._gpu_is_fresh:
            self._check_chip()
        new_setup = self._buffers.supply(inputs or {})
        self._executor.supplied = self._buffers.supplied
        self._executor.copied_out, self._executor.attempt = {}, 1
        self._attempt, self._divergences = 1, []
        self._retrying = self._reset_hard = False
        self._checkpoint, self._passes = None, Passes(self.recording)
        loaded = self._stage is Stage.FINISHED and self._holds_gpu
        if loaded and not new_setup and not self._redundant:
            self._position = self.recording.run_start
            self._stage = Stage.CHECKPOINT if self._checkpoint_every else Stage.ACTION
        else:
            self._stage = Stage.ACTION if self._gpu_is_fresh else Stage.RESET
            self._position = 0
            self._clear_memory_tracking()

    def resume(self, checkpoint: PathLike, inputs: Inputs | None = None) -> None:
        """Like `start`, but from a saved checkpoint. The inputs and weights must be the same."""
        supplied = self._buffers.preview(inputs or {})
        saved, state = read_checkpoint(Path(checkpoint), self.recording, supplied)
        self.start(inputs)
        self._buffers.replace_state(state)
        self._checkpoint, self._stage = saved, Stage.RESET

    def save_checkpoint(self, path: PathLike) -> None:
        """Write this run's latest checkpoint, for `resume` in any process."""
        self._checkpoint = self._journal.latest_sound(self._checkpoint)
        if self._checkpoint is None:
            raise InputError("there is no checkpoint yet; they are taken with checkpoint_every")
        write_checkpoint(Path(path), self.recording, self._checkpoint, self._buffers.supplied)

    def step(self, budget_ns: int | None = None) -> Event:
        """Take one action or one step of recovery. A wait pauses after `budget_ns`."""
        if self._stage in _AT_REST:
            raise InputError("no run is under way; call start() first")
        self._holds_gpu, self._gpu_is_fresh = True, False
        try:
            if self._stage is _ACTION:
                return self._act(budget_ns)
            match self._stage:
                case Stage.CHECKPOINT:
                    return self._take_checkpoint()
                case Stage.RESET:
                    return self._reset()
                case Stage.RESTORE:
                    return self._restore()
        except MismatchError as mismatch:
            self._note_divergence(mismatch)
            self._stage, self._retrying = Stage.RESET, True
            self._reset_hard = self._attempt + 1 >= FIRST_HARD_ATTEMPT
            return Event.DIVERGED
        self._stage = Stage.RESET  # The other user may have left the GPU in any state.
        return Event.RESUMED

    def preempt(self) -> Event:
        """Hand the GPU over now, reset, with all our pages wiped. The next `step` takes it back.

        Returns `GAVE_UP` instead of `PREEMPTED` if the GPU will not reset.
        """
        if failure := self._hand_over():
            self._note_divergence(failure)
            self._stage = Stage.GAVE_UP
            return Event.GAVE_UP
        if self._stage not in _AT_REST:
            self._stage = Stage.PREEMPTED
        return Event.PREEMPTED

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
        return self._stage in _ENDS

    @property
    def position(self) -> int:
        """The index of the next action; after a divergence, of the action that saw it."""
        return self._position

    @property
    def attempt(self) -> int:
        return self._attempt

    @property
    def passes(self) -> int:
        """How many passes of a redundant run are complete."""
        return len(self._passes)

    @property
    def divergences(self) -> tuple[Divergence, ...]:
        return tuple(self._divergences)

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The latest checkpoint of this run."""
        return self._checkpoint

    @property
    def memory(self) -> GpuMemory:
        return self._executor.memory

    @property
    def notice(self) -> str | None:
        """A warning that names the buffers that were not supplied for this run, if any."""
        return describe_missing(self.recording, self._executor.supplied)

    def _check_chip(self) -> None:
        wanted = self.recording.chip
        register, value = wanted.identity
        if (found := self._device.read_register(register)) != value:
            known = [chip for chip in CHIPS.values() if chip.identity == (register, found)]
            unknown = f"the recording is for {wanted.name}, but the GPU identifies as {found:#x}"
            raise InputError(wanted.describe_mismatch(known[0]) if known else unknown)

    def _act(self, budget_ns: int | None) -> Event:
        actions = self.recording.actions
        if self._buffers.state_sums:
            self._buffers.check_state(self.memory)
        if self._position < len(actions):
            if not self._executor.perform(actions[self._position], budget_ns):
                return Event.WAITING
            if self._checkpoint_every and self._follow_jobs(self._checkpoint_every):
                self._stage = Stage.CHECKPOINT
        if self._position + 1 >= len(actions):
            return self._end_pass()
        self._position += 1
        return _ACTION_DONE

    def _follow_jobs(self, every: int) -> bool:
        """Tell the journal if a job began or ended. Return whether a checkpoint is due."""
        following = self._position + 1
        number = self.recording.job_at(self._position)
        if number is None:
            return False
        job = self.recording.jobs[number]
        if self._position == job.start:
            self._journal.begin_job()
        if following == job.end:
            self._journal.end_job()
            if (number + 1) % every == 0:
                return True
        return following == self.recording.run_start and not job.start < following < job.end

    def _take_checkpoint(self) -> Event:
        self._buffers.check_state(self.memory)
        self._checkpoint = self._journal.take(
            self._position, self._executor.copied_out, first=self._checkpoint is None
        )
        self._stage = Stage.ACTION
        return Event.CHECKPOINTED

    def _end_pass(self) -> Event:
        self.memory.check()
        if self._redundant:
            self._checkpoint = None
            if not self._passes.add(self._executor.copied_out):
                self._stage, self._reset_hard = Stage.RESET, False
                return Event.REDUNDANT_PASS
        self._buffers.commit(self._executor.copied_out, self.memory)
        self._stage, self._position = Stage.FINISHED, len(self.recording.actions)
        return Event.FINISHED

    def _reset(self) -> Event:
        try:
            self._executor.reset_gpu(hard=self._reset_hard)
        except MismatchError as mismatch:
            self._note_divergence(mismatch)
            if self._reset_hard:
                return self._give_up()
            self._reset_hard = True
            return Event.RESET_FAILED
        if self._out_of_attempts:
            return self._give_up()
        self._stage = Stage.RESTORE
        return Event.HARD_RESET if self._reset_hard else Event.SOFT_RESET

    @property
    def _out_of_attempts(self) -> bool:
        return self._passes.all_disagree or (self._retrying and self._attempt >= self._max_attempts)

    def _give_up(self) -> Event:
        self._stage = Stage.GAVE_UP
        return Event.GAVE_UP

    def _restore(self) -> Event:
        if self._retrying:
            self._attempt, self._retrying = self._attempt + 1, False
            self._executor.attempt = self._attempt
            if self._attempt >= self._max_attempts:  # The checkpoint may itself hold the damage.
                self._checkpoint = None
        self._release_memory()
        self._clear_memory_tracking()
        self._executor.copied_out = {}
        self._stage, self._position = Stage.ACTION, 0
        if self._checkpoint is None:
            return Event.REBUILDING
        while self._position < self._checkpoint.position:
            self._executor.catch_up(self._position)
            self._position += 1
        self._journal.put_back(self._checkpoint)
        self._executor.copied_out = dict(self._checkpoint.copied_out)
        return Event.CHECKPOINT_RESTORED

    def _release_memory(self) -> None:
        self._checkpoint = self._journal.latest_sound(self._checkpoint)
        self._executor.restore_memory()

    def _clear_memory_tracking(self) -> None:
        self._journal.clear()
        self._buffers.state_sums.clear()

    def _hand_over(self) -> MismatchError | None:
        """Reset the GPU and free our pages. If it will not reset, keep them and return why."""
        if self._holds_gpu:
            try:
                self._executor.stop_gpu()
            except MismatchError as mismatch:
                return mismatch
            self._release_memory()
            self._holds_gpu = False
        return None

    def _note_divergence(self, mismatch: MismatchError) -> None:
        self._divergences.append(
            mismatch.to_divergence(self.recording, self._device, self._position, self._attempt)
        )
