"""Runs recordings in turn, each on the outputs of those before it."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Protocol

from attrs import evolve

from gpureplay.errors import InputError
from gpureplay.recording.actions import CopyOut
from gpureplay.recording.model import Recording, Role
from gpureplay.replayer.arrays import Array, Inputs, bind
from gpureplay.replayer.buffers import describe_missing, describe_stray_indices
from gpureplay.replayer.events import DivergedError, Divergence, Event, Result
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_emulator.harness.armed_faults import Replay, Strike
from gpureplay_emulator.harness.replay import EmulatedReplayer

_REPORT_EVERY = 8
_WORK_PER_SAVE = 4


class ChainedReplayer(Replay, Protocol):
    """What a `Chain` needs of a replayer: `EmulatedReplayer` and `NanoReplayer` both have it."""

    @property
    def done(self) -> bool: ...

    @property
    def cycles(self) -> int: ...

    @property
    def divergences(self) -> tuple[Divergence, ...]: ...

    @property
    def strikes(self) -> list[Strike]: ...

    @property
    def armed(self) -> tuple[FaultSpec, ...]: ...

    def inject(self, fault: str) -> FaultSpec: ...

    def start(self, inputs: Inputs) -> None: ...

    def step(self, budget_ns: int) -> Event: ...

    def result(self) -> Result: ...


def output_names(recordings: Sequence[Recording]) -> list[str]:
    """The names of all the buffers that the recordings copy out, state included."""
    names = (r.buffers[a.buffer].name for r in recordings for a in r.actions if type(a) is CopyOut)
    return list(dict.fromkeys(names))


def final_names(recordings: Sequence[Recording]) -> list[str]:
    """The names of the outputs that no later recording takes as an input."""
    final: dict[str, None] = {}
    for recording in recordings:
        for buffer in recording.buffers:
            if buffer.role is Role.INPUT:
                final.pop(buffer.name, None)
        final |= {b.name: None for b in recording.buffers if b.role is Role.OUTPUT}
    return list(final)


class _CheckpointSaver:
    """Saves a replayer's latest checkpoint to a file, spending at most a fifth of the time on it.

    Each save writes all pages, so one after every job would take jobs times memory.
    """

    def __init__(self, replayer: EmulatedReplayer, path: Path) -> None:
        self._replayer = replayer
        self._path = path
        self._behind = False
        self._next_save = 0.0

    def follow(self, event: Event) -> None:
        self._behind |= event is Event.CHECKPOINTED
        if not self._behind or self._replayer.checkpoint is None:
            return
        began = time.monotonic()
        routine = event in (Event.ACTION_DONE, Event.WAITING, Event.CHECKPOINTED)
        if began >= self._next_save or not routine:
            self._replayer.save_checkpoint(self._path)
            self._behind, now = False, time.monotonic()
            self._next_save = now + _WORK_PER_SAVE * (now - began)


class Chain:
    """Jobs count from 0 across all the recordings, in faults and in divergences."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        supplied: Inputs,
        *,
        create: Callable[[Recording, Inputs], ChainedReplayer] = EmulatedReplayer,
        faults: Iterable[str] = (),
        save_to: Path | None = None,
        resume_from: Path | None = None,
    ) -> None:
        if (save_to or resume_from) and len(recordings) > 1:
            raise InputError("a checkpoint file serves one recording; replay them one at a time")
        self._saver: _CheckpointSaver | None = None
        self._resume: Callable[[Inputs], None] | None = None
        self._create = create
        self._first_jobs = [0, *accumulate(len(recording.jobs) for recording in recordings)]
        self._replayers: list[ChainedReplayer] = []
        self._inputs: list[Inputs] = []
        self._passed_on: list[list[str]] = []
        self.jobs = self._first_jobs[-1]
        self.notices: list[str] = []
        self.outputs: dict[str, Array] = {}
        self.divergences: list[Divergence] = []
        self.attempts = 1
        made: dict[str, Recording] = {}
        for recording in recordings:
            self._append(recording, supplied, made)
            made |= {b.name: recording for b in recording.buffers if b.role is Role.OUTPUT}
        if save_to or resume_from:
            (only,) = self._replayers
            assert isinstance(only, EmulatedReplayer), "no other replayer has checkpoints"
            self._saver = _CheckpointSaver(only, save_to) if save_to else None
            self._resume = partial(only.resume, resume_from) if resume_from else None
        first_actions = [0, *accumulate(len(recording.actions) for recording in recordings)]
        for spec in map(FaultSpec.parse, faults):
            spec.check_trigger(self.jobs, first_actions[-1])
            firsts = {"job": self._first_jobs, "action": first_actions}.get(spec.trigger, [0])
            index = max(n for n, first in enumerate(firsts) if first <= spec.at)
            self._replayers[index].inject(str(evolve(spec, at=spec.at - firsts[index])))

    @property
    def cycles(self) -> int:
        return sum(replayer.cycles for replayer in self._replayers)

    @property
    def strikes(self) -> list[Strike]:
        return [strike for replayer in self._replayers for strike in replayer.strikes]

    @property
    def unstruck(self) -> list[FaultSpec]:
        struck = {strike.spec for strike in self.strikes}
        return [spec for r in self._replayers for spec in r.armed if spec not in struck]

    @property
    def final_outputs(self) -> dict[str, Array]:
        """The outputs that no later recording takes as an input."""
        names = final_names([replayer.recording for replayer in self._replayers])
        return {name: self.outputs[name] for name in names}

    def supply(self, inputs: Inputs) -> None:
        """Replace some of the inputs, for the runs to come."""
        self._inputs = [
            {name: inputs.get(name, old) for name, old in each.items()} for each in self._inputs
        ]

    def run(self, slice_ns: int) -> Iterator[int]:
        """Run once through, yielding the current job's number. Raises `DivergedError`."""
        links = zip(self._replayers, self._inputs, self._passed_on, self._first_jobs, strict=False)
        for replayer, inputs, passed_on, first_job in links:
            if self._resume:
                self._resume(inputs)
                self._resume = None
            else:
                replayer.start({**inputs, **{name: self.outputs[name] for name in passed_on}})
            while not replayer.done:
                event = replayer.step(slice_ns)
                if self._saver:
                    self._saver.follow(event)
                if event is not Event.ACTION_DONE or replayer.position % _REPORT_EVERY == 0:
                    yield first_job + (replayer.recording.job_at(replayer.position) or 0)
            self.attempts += replayer.attempt - 1
            self.divergences += [
                evolve(d, job=None if d.job is None else first_job + d.job)
                for d in replayer.divergences
            ]
            try:
                self.outputs |= replayer.result()
            except DivergedError:
                raise DivergedError(tuple(self.divergences)) from None

    def _append(self, recording: Recording, supplied: Inputs, made: dict[str, Recording]) -> None:
        buffers = {key: b for b in recording.buffers for key in (b.name, b.alias) if key}
        passed_on = [b.name for b in recording.buffers if b.role is Role.INPUT and b.name in made]
        for name in passed_on:
            given, wanted = made[name].buffer(name), buffers[name]
            if given.tensor_size != wanted.tensor_size:
                raise InputError(
                    f"one recording gives '{name}' as {given.type_text}, and a later one "
                    f"takes it as {wanted.type_text}"
                )
        own = {name: value for name, value in supplied.items() if name in buffers}
        bound = bind(recording, own)
        if notice := describe_missing(recording, [*bound, *passed_on]):
            self.notices.append(notice)
        self.notices += describe_stray_indices(recording, bound)
        inputs = {name: own.pop(name) for name in list(own) if buffers[name].role is Role.INPUT}
        self._replayers.append(self._create(recording, own))
        self._inputs.append(inputs)
        self._passed_on.append(passed_on)
