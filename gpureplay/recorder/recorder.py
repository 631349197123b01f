"""Records a workload: runs it under the tap on several inputs, and checks the result by replay."""

import gc
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from attrs import evolve, frozen
from numpy.typing import ArrayLike

from gpureplay.device import Device
from gpureplay.errors import InputError, RecordingError
from gpureplay.families import Chip
from gpureplay.recorder.assembly import Found, assemble, assemble_failure
from gpureplay.recorder.capture import Capture
from gpureplay.recorder.comparison import first_different_job, slowest_of
from gpureplay.recorder.search import (
    Place,
    extreme_of,
    find,
    likeliest_reads,
    opposite_of,
    probe_like,
)
from gpureplay.recorder.tap import Tap
from gpureplay.recording.limits import DTYPES
from gpureplay.recording.model import Recording, Role
from gpureplay.replayer.arrays import Array
from gpureplay.replayer.events import DivergedError
from gpureplay.replayer.replayer import Replayer

MAX_TRIALS = 10

Arrays: TypeAlias = Mapping[str, Array]
Step: TypeAlias = Callable[[Arrays], Mapping[str, ArrayLike]]
Workload: TypeAlias = Callable[[Tap, Arrays], Step]
"""Takes a fresh device and the initial state, sets up, and returns what to do for each input."""

_WORTH_COLLECTING = 16 << 20
_NARROWED = {"float64": "float32", "int64": "int32", "uint64": "uint32"}


@frozen(eq=False)
class _Trial:
    setup: Capture
    run: Capture
    arrays: dict[Role, Arrays]
    job_names: list[str]


def record(
    workload: Workload,
    chip: Chip,
    new_device: Callable[[], Device],
    inputs: Mapping[str, ArrayLike],
    state: Mapping[str, ArrayLike] | None = None,
    *,
    keep_examples: bool = True,
    exact_types: bool = False,
    progress: Callable[[str], None] | None = None,
    on_fault: Callable[[Recording, Exception], None] | None = None,
) -> Recording:
    """Run a workload on several new devices, and return a recording that has replayed correctly.

    With `keep_examples`, `inputs` become the recording's defaults, and are tried along with extreme
    values. Without it, only their shapes and types count. If a job faults, `on_fault` is given that
    run up to there, and the error that is about to be raised. So it is if the last check fails.
    Without `exact_types`, 64-bit numbers are narrowed to 32.
    """
    given = {Role.INPUT: inputs, Role.STATE: state or {}}
    examples = {role: as_buffers(arrays, exact_types) for role, arrays in given.items()}
    recorder = _Recorder(workload, chip, new_device, examples, keep_examples, progress)
    recorder.on_fault = on_fault
    return recorder.record()


def as_buffers(given: Mapping[str, ArrayLike], exact_types: bool = False) -> Arrays:
    """The values as arrays that a recording can hold."""
    arrays = {name: np.asarray(value) for name, value in given.items()}
    types = {} if exact_types else _NARROWED
    return _checked(
        {n: a.astype(types.get(a.dtype.name, a.dtype), copy=False) for n, a in arrays.items()}
    )


def _checked(arrays: Arrays) -> Arrays:
    for name, array in arrays.items():
        if array.dtype.name not in DTYPES or not array.size:
            what = f"holds {array.dtype} values" if array.size else "is empty"
            raise InputError(f"'{name}' {what}, so it cannot be a buffer of a recording")
    return arrays


def _results(step: Step, inputs: Arrays) -> Arrays:
    # Copies, in case the workload changes its arguments or reuses its results.
    outputs = step({name: array.copy() for name, array in inputs.items()})
    if not isinstance(outputs, Mapping):
        raise InputError(
            f"the workload must return its outputs by name, not {type(outputs).__name__}"
        )
    return _checked({name: np.array(value) for name, value in outputs.items()})


def _find(trials: Sequence[_Trial], role: Role, name: str) -> list[Place]:
    sightings = [
        (trial.setup if role is Role.STATE else trial.run, trial.arrays[role][name])
        for trial in trials
    ]
    return find(sightings, written=role is not Role.OUTPUT)


def _named(recording: Recording, job_names: Sequence[str]) -> Recording:
    names = iter(job_names)
    return evolve(recording, jobs=tuple(evolve(j, name=next(names, "")) for j in recording.jobs))


class _Recorder:
    def __init__(
        self,
        workload: Workload,
        chip: Chip,
        new_device: Callable[[], Device],
        examples: dict[Role, Arrays],
        keep_examples: bool,
        progress: Callable[[str], None] | None,
    ) -> None:
        self._workload = workload
        self._chip = chip
        self._new_device = new_device
        self._examples = examples
        self._keep_examples = keep_examples
        self._progress = progress or (lambda _: None)
        self._random = np.random.default_rng(0)  # So that recording twice gives the same file.
        self._trials: list[_Trial] = []
        self._seen: dict[bytes, bytes] = {}
        self._step: Step | None = None
        """Of the latest trial. It holds a GPU with all the weights, so only one may be alive."""
        self._stage = ""
        self.on_fault: Callable[[Recording, Exception], None] | None = None

    def record(self) -> Recording:
        first = self._probes()
        self._try(first)
        if self._keep_examples:
            self._try(self._examples)
            for sign in (1, -1):
                self._try(self._derived(first, partial(extreme_of, sign=sign)))
        self._try(self._derived(first, opposite_of))
        while (found := self._locate()) is None:
            # Two results that agree on small values may part on larger ones.
            self._try(self._probes(scale=4.0 ** len(self._trials)))
        self._compare(found)
        fresh = self._fresh_run()

        setup = slowest_of([trial.setup for trial in self._trials])
        run = slowest_of([trial.run for trial in self._trials])
        recording = _named(assemble(self._chip, setup, run, found), self._trials[0].job_names)
        try:
            self._check(recording, fresh)
        except RecordingError as error:
            if self.on_fault:
                self.on_fault(recording, error)
            raise
        return recording

    def _probes(self, scale: float = 1.0) -> dict[Role, Arrays]:
        return {
            role: {name: probe_like(a, self._random, scale) for name, a in examples.items()}
            for role, examples in self._examples.items()
        }

    def _derived(
        self, probes: dict[Role, Arrays], make: Callable[[Array, Array], Array]
    ) -> dict[Role, Arrays]:
        return {
            role: {name: make(probes[role][name], example) for name, example in examples.items()}
            for role, examples in self._examples.items()
        }

    def _try(self, given: dict[Role, Arrays]) -> None:
        self._drop_gpu()
        trial, self._step = self._run(given)
        self._trials.append(trial)
        self._compare(None)

    def _drop_gpu(self) -> None:
        self._step = None
        if sum(map(len, self._seen)) > _WORTH_COLLECTING:
            gc.collect()

    def _fresh_run(self) -> tuple[Arrays, Arrays]:
        """Of the last trial's workload, so that one run follows another."""
        assert self._step is not None
        self._announce("checking the recording on a fresh input")
        inputs = self._probes()[Role.INPUT]
        outputs = _results(self._step, inputs)
        self._drop_gpu()
        return inputs, outputs

    def _run(self, given: dict[Role, Arrays], masked: Sequence[range] = ()) -> tuple[_Trial, Step]:
        """Run one trial. It starts from power-on, so that equal work gives equal addresses."""
        self._announce(f"recording on input {len(self._trials) + 1}")
        tap = Tap(self._new_device(), self._chip.family, self._announce_job)
        tap.seen = self._seen
        setups: list[Capture] = []
        try:
            step = self._workload(tap, {n: a.copy() for n, a in given[Role.STATE].items()})
            setups.append(tap.take())
            tap.masked = masked
            outputs = _results(step, given[Role.INPUT])
        except Exception as error:
            if given is not self._examples:
                error.add_note("The recorder was running the workload on data that it made up.")
            if self.on_fault and tap.until_failure and not masked:
                recording = assemble_failure(self._chip, *setups, tap.until_failure)
                self.on_fault(_named(recording, tap.job_names), error)
            raise
        arrays = given | {Role.OUTPUT: outputs}
        return _Trial(setups[0], tap.take(), arrays, tap.job_names.copy()), step

    def _compare(self, found: list[Found] | None) -> None:
        first, *others = self._trials
        for other in others:
            captures = (first.setup, first.run), (other.setup, other.run)
            if (job := first_different_job(*captures, self._chip.family, found)) is not None:
                names = first.job_names[job : job + 1] or other.job_names[job : job + 1]
                raise RecordingError(
                    f"job {job}{''.join(f' ({name})' for name in names)} depends on the input, so "
                    "one recording cannot stand for every run; branch inside a kernel, or record "
                    "each way and let the CPU choose"
                )
            if other.arrays[Role.OUTPUT].keys() != first.arrays[Role.OUTPUT].keys():
                raise RecordingError("the names of the workload's outputs depend on its input")

    def _locate(self) -> list[Found] | None:
        """Find every buffer, or return None if it takes another trial to tell two places apart."""
        found: list[Found] = []
        masked = self._masked_trial()
        for role, arrays in (self._trials[0].arrays | self._examples).items():
            for name, example in arrays.items():
                if any(name == other.name for other in found):
                    raise InputError(f"'{name}' names two buffers; give each a name of its own")
                places = self._places(role, name, masked)
                if len(places) > 1:
                    return None
                keep = role is Role.STATE or (role is Role.INPUT and self._keep_examples)
                found.append(Found(name, role, places[0], example, keep))
        return found

    def _masked_trial(self) -> _Trial | None:
        """If an output matches several places, run a trial in which each reads as different noise.

        No input tells an output from a copy or a part of it, but the noise that comes out does.
        """
        first = self._trials[0]
        matches = (_find(self._trials, Role.OUTPUT, name) for name in first.arrays[Role.OUTPUT])
        numbers = {place.transfer for places in matches if len(places) > 1 for place in places}
        if not numbers:
            return None
        reads = [first.run.transfers[number] for number in numbers]
        masked = [range(read.address, read.end) for read in reads]
        try:
            trial, _ = self._run(first.arrays, masked)
        except Exception:  # The workload cannot bear noise, and may say so in any way.
            return None
        captures = (first.setup, first.run), (trial.setup, trial.run)
        same_jobs = first_different_job(*captures, self._chip.family, None) is None
        same_names = trial.arrays[Role.OUTPUT].keys() == first.arrays[Role.OUTPUT].keys()
        return trial if same_jobs and same_names else None

    def _places(self, role: Role, name: str, masked: _Trial | None) -> list[Place]:
        places = _find(self._trials, role, name)
        if role is Role.OUTPUT and len(places) > 1:
            first = self._trials[0]
            traced = _find([masked, *self._trials], role, name) if masked else []
            places = likeliest_reads(traced or places, first.run, first.arrays[role][name].nbytes)
        if not places:
            way = "read from" if role is Role.OUTPUT else "written to"
            raise RecordingError(
                f"{role} '{name}' is never {way} GPU memory as it is; a recording holds only the "
                "GPU's work, so move what the CPU does to it into a kernel or out of the workload"
            )
        if len(places) > 1 and len(self._trials) >= MAX_TRIALS:
            advice = "drop the outputs that equal it" if role is Role.OUTPUT else "upload it once"
            raise RecordingError(
                f"{role} '{name}' matches {len(places)} places in GPU memory on each of "
                f"{len(self._trials)} inputs, so its own cannot be told; {advice}"
            )
        return places

    def _check(self, recording: Recording, fresh: tuple[Arrays, Arrays]) -> None:
        """Replay the last trial, and then the run that followed it."""
        last = self._trials[-1].arrays
        runs = [(last[Role.INPUT], last[Role.OUTPUT]), fresh]
        with Replayer(recording, self._new_device(), last[Role.STATE], max_attempts=1) as replayer:
            for inputs, expected in runs:
                try:
                    result = replayer.run(inputs)
                except DivergedError as error:
                    raise RecordingError(f"the new recording does not replay: {error}") from error
                for name, array in expected.items():
                    if name not in result or result[name].tobytes() != array.tobytes():
                        raise RecordingError(
                            f"on a fresh input, the replay's '{name}' differs from the workload's, "
                            "whose jobs must depend on its input or on earlier calls, "
                            "or read memory that is not theirs"
                        )

    def _announce(self, stage: str) -> None:
        self._stage = stage
        self._progress(stage)

    def _announce_job(self, job: int) -> None:
        self._progress(f"{self._stage}: job {job}")
