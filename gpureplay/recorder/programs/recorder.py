"""Records a program: runs it on a few inputs, finds its buffers, and checks it by replay."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache
from itertools import islice, product
from typing import TypeAlias

import numpy as np

from gpureplay.device import Device
from gpureplay.errors import RecordingError
from gpureplay.families import Chip
from gpureplay.recorder.programs import probes, refusals
from gpureplay.recorder.programs.assembly import Located, assemble
from gpureplay.recorder.programs.check import CheckError, settle
from gpureplay.recorder.programs.comparison import compare
from gpureplay.recorder.programs.mirror import Noise
from gpureplay.recorder.programs.places import (
    MOST_PLACES,
    Place,
    find_input,
    find_output,
    trace_output,
)
from gpureplay.recorder.programs.trial import Arrays, Trial
from gpureplay.recording.model import Recording, Role
from gpureplay.replayer.verifier import verify

Program: TypeAlias = Callable[[Arrays | None, Noise | None], Trial]
"""Runs once on a new device, on the given inputs or else on the user's examples."""

_MOST_CHOICES = 16
"""Of where the inputs lie. Each costs a replay."""


def capture(chip: Chip, trial: Trial) -> Recording:
    """A recording of one run as it was, with no inputs or outputs."""
    _require_jobs(trial)
    recording = assemble(chip, trial, [])
    verify(recording)
    if trial.faulted:
        last = len(recording.jobs) - 1
        warnings.warn(f"the capture ends with job {last}, which failed", stacklevel=2)
    elif trial.failure:
        warnings.warn(f"{trial.failure}; the capture has all of its jobs", stacklevel=2)
    return recording


def record(
    program: Program,
    chip: Chip,
    new_device: Callable[[], Device],
    raw: Set[str] = frozenset(),
    progress: Callable[[str], None] | None = None,
) -> Recording:
    """A recording that has replayed correctly. The inputs named in `raw` are of unknown type."""
    return _Recorder(program, chip, new_device, raw, progress or (lambda _: None)).record()


def _require_jobs(trial: Trial) -> None:
    if not trial.steps:
        raise RecordingError(
            f"the program ran no job on the GPU{f'; {trial.failure}' if trial.failure else ''}"
        )


class _Recorder:
    def __init__(
        self,
        program: Program,
        chip: Chip,
        new_device: Callable[[], Device],
        raw: Set[str],
        progress: Callable[[str], None],
    ) -> None:
        self._program, self._chip, self._new_device = program, chip, new_device
        self._raw, self._progress = raw, progress
        self._random = np.random.default_rng(0)  # So that recording twice gives the same file.
        self._repeat = cache(lambda trial: self._run("the same data again", trial.inputs))
        self._example = self._run("its example", None)
        _require_jobs(self._example)
        self._base = self._fresh = self._example
        if self._example.inputs:
            self._base = self._run("made-up data", self._probes(0))
            self._fresh = self._run_unlike()
        self._places = self._input_places(self._base)
        self._spans = [
            (place.step, range(place.address, place.address + self._base.inputs[name].nbytes))
            for name, places in self._places.items()
            for place in places
        ]
        self._cut = min((step for step, _ in self._spans), default=0)

    def record(self) -> Recording:
        base, spans = self._base, self._spans
        refusals.require_inputs_found(self._places, base, self._fresh, spans)
        for other in (self._fresh, self._example):
            refusals.require_same_work(base, other, spans, self._repeat, self._chip.family)
        found = self._find_outputs(self._base)
        # Between the jobs of a run, the CPU may have written a value over itself.
        has_turns = self._cut < len(self._base.steps) - 1
        if has_turns or any(len(places) != 1 for places in found.values()):
            for everywhere in (True, False):
                if recording := self._record_with_noise(everywhere, has_turns=has_turns):
                    return recording
        refusals.require_outputs_found(found, self._base)
        try:
            recording = self._settle(self._base, found)
        except CheckError as error:
            why = refusals.explain_check(str(error), self._places, base, self._fresh, spans)
            raise RecordingError(why) from error
        if has_turns:
            _warn_of_missed_writes()
        return recording

    def _run(self, label: str, inputs: Arrays | None) -> Trial:
        if inputs is not None:  # On the example, the program has the screen.
            self._progress(f"running the program on {label}")
        trial = self._program(inputs, None)
        if trial.failure:
            raise RecordingError(f"on {label}, {trial.failure}")
        if inputs is not None and _types(trial.outputs) != _types(self._example.outputs):
            raise RecordingError("the shapes of the program's outputs depend on its input")
        return trial

    def _probes(self, half: int) -> Arrays:
        return {
            name: probes.resampled(array, self._random, half)
            if name in self._raw
            else probes.similar_to(array, self._random)
            for name, array in self._example.inputs.items()
        }

    def _run_unlike(self) -> Trial:
        """Data far from the example crosses more thresholds, if the program bears it."""
        inputs = dict(self._probes(1))
        for name in inputs.keys() - self._raw:
            inputs[name] = probes.unlike(self._base.inputs[name], self._example.inputs[name])
        try:
            return self._run("other made-up data", inputs)
        except RecordingError:
            return self._run("other made-up data", self._probes(1))

    def _input_places(self, trial: Trial) -> dict[str, list[Place]]:
        """A short input may match by chance, but hardly in one place on two inputs."""
        found = {}
        for name, array in trial.inputs.items():
            places = find_input(trial.steps, array)
            if len(places) > 1:
                again = set(find_input(self._fresh.steps, self._fresh.inputs[name]))
                places = [place for place in places if place in again] or places
            found[name] = places
        return found

    def _find_outputs(self, trial: Trial) -> dict[str, list[Place]]:
        outputs = self._base.outputs.items()
        return {name: find_output(trial.steps, array, self._cut) for name, array in outputs}

    def _record_with_noise(self, everywhere: bool, *, has_turns: bool) -> Recording | None:
        """None if the program acts on what it reads, beyond a check of its results at the end."""
        self._progress("running the program with noise in GPU memory")
        noise = Noise(range(self._cut, len(self._base.steps)), everywhere)
        trial = self._program(self._base.inputs, noise)
        if (
            len(trial.steps) != len(self._base.steps)
            or trial.faulted
            or self._passes_noise_on(trial)
        ):
            return None
        found = self._find_outputs(trial)
        for name, array in trial.outputs.items():
            if array.nbytes == self._base.outputs[name].nbytes:
                traced = trace_output(trial.steps, self._base.outputs[name], array)
                found[name] = traced or found[name]
        if not all(0 < len(places) <= MOST_PLACES for places in found.values()):
            if everywhere and not has_turns:
                refusals.require_outputs_found(found, self._base)
            return None
        try:
            recording = self._settle(trial, found)
        except CheckError:
            return None
        if has_turns and not everywhere:
            _warn_of_missed_writes()
        return recording

    def _passes_noise_on(self, trial: Trial) -> bool:
        """Whether the CPU made something for a job of what it read, which the check may miss."""
        differences = compare(self._base, trial).differences
        return bool(
            differences and differences - compare(self._base, self._repeat(self._base)).differences
        )

    def _settle(self, trial: Trial, outputs: Mapping[str, Sequence[Place]]) -> Recording:
        self._progress("checking the recording on fresh inputs")
        failure = CheckError("an input is not found again")
        others = self._fresh, self._example
        for inputs in islice(self._choices(trial), _MOST_CHOICES):
            try:
                return settle(self._chip, trial, inputs, outputs, others, self._new_device())
            except CheckError as error:
                failure = error
        raise failure

    def _choices(self, trial: Trial) -> Iterator[Sequence[Located]]:
        """Each way to pick one address for every input, the last to be written first."""
        return product(
            *(
                [
                    Located(
                        name,
                        Role.INPUT,
                        self._example.inputs[name],
                        [place for place in places if place.address == address],
                        [place for place in places if place.address != address],
                    )
                    for address in dict.fromkeys(place.address for place in reversed(places))
                ]
                for name, places in self._input_places(trial).items()
            )
        )


def _types(arrays: Arrays) -> dict[str, object]:
    return {name: (array.dtype, array.shape) for name, array in arrays.items()}


def _warn_of_missed_writes() -> None:
    warnings.warn(
        "the program acts on what it reads from GPU memory between jobs, so a value that it "
        "writes over itself there, such as a flag that it clears, may be missing from the "
        "recording; the inputs that were tried replay correctly",
        stacklevel=2,
    )
