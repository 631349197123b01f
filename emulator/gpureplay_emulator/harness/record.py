"""Records ONNX and LiteRT models, Python functions and whole programs on an emulated GPU.

The names in `__all__` are the public interface.
"""

import os
import tempfile
import textwrap
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from attrs import evolve
from msgspec.structs import replace
from numpy.typing import ArrayLike

from gpureplay.errors import GpuReplayError, InputError, RecordingError
from gpureplay.families import DEFAULT_CHIP, Chip, find_chip
from gpureplay.files import PathLike
from gpureplay.recorder.recorder import Arrays, Step, record
from gpureplay.recorder.tap import Tap
from gpureplay.recording.grp import save
from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.recording.model import Recording
from gpureplay.recording.symbols import Source, Symbols
from gpureplay.text import format_size
from gpureplay_emulator.harness.devices import create_device
from gpureplay_emulator.shader.cache import ShaderCache
from gpureplay_emulator.stack.context import Context
from gpureplay_emulator.stack.symbols import Notes

if TYPE_CHECKING:
    from gpureplay_emulator.stack.models.graph import Graph
    from gpureplay_emulator.stack.models.session import Schedule

__all__ = ["record_function", "record_layers", "record_model", "record_program"]

_LONGEST_DESCRIPTION = 100

Progress: TypeAlias = Callable[[str], None]
Shapes: TypeAlias = Mapping[str, int | tuple[int, ...]]


def record_function(
    build: Callable[..., Callable[..., Mapping[str, ArrayLike]]],
    inputs: Mapping[str, ArrayLike],
    *,
    state: Mapping[str, ArrayLike] | None = None,
    description: str = "",
    gpu: str = DEFAULT_CHIP,
    progress: Progress | None = None,
    exact_types: bool = False,
) -> Recording:
    """Record a workload on the stack.

    `build(context, **state)` is the setup phase, and returns the function for the run phase. That
    takes the inputs as keywords and returns its outputs by name. Both are called several times,
    on random data too. The example `inputs` and the initial `state` are kept in the recording.
    Their 64-bit numbers are narrowed to 32, unless `exact_types` is set.
    """

    def start(context: Context, initial: Arrays) -> Step:
        step = build(context, **initial)
        return lambda arrays: step(**arrays)

    recording = _record(start, find_chip(gpu), inputs, state, progress, exact_types=exact_types)
    return evolve(recording, description=description)


def record_model(
    model: PathLike,
    *,
    gpu: str = DEFAULT_CHIP,
    shapes: Shapes | None = None,
    progress: Progress | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    state: Mapping[str, str] | None = None,
    picture: str | None = None,
    labels: Sequence[str] = (),
) -> Recording:
    """Record an ONNX or a LiteRT file.

    `shapes` fixes inputs or their dynamic sizes, by name. `constants` pins inputs to values.
    `state` says which output each of some inputs takes for the next run. A name in these three may
    have one asterisk. With `picture` settings, such as "imagenet", the input is a photo's bytes.
    """
    chip = find_chip(gpu)
    choices = {"shapes": shapes, "constants": constants, "state": state, "labels": labels}
    advice = "record it with --per-layer, or give it a smaller --shape"
    return _record_schedule(
        _schedule(_load(model, progress, picture, choices), advice), chip, progress
    )


def record_layers(
    model: PathLike,
    *,
    gpu: str = DEFAULT_CHIP,
    shapes: Shapes | None = None,
    progress: Progress | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    picture: str | None = None,
    labels: Sequence[str] = (),
) -> list[Recording]:
    """Record each layer by itself. Its inputs are named like the model's, or earlier outputs."""
    choices = {"shapes": shapes, "constants": constants, "labels": labels}
    return list(layers_in_turn(model, gpu, progress, picture, choices)[1])


def layers_in_turn(
    model: PathLike,
    gpu: str,
    progress: Progress | None,
    picture: str | None,
    choices: Mapping[str, Any],
) -> tuple[int, Iterator[Recording]]:
    """How many layers there are, and their recordings, each made when it is asked for."""
    if choices.get("state"):
        raise InputError("state is kept inside one recording, so it cannot be recorded by layer")
    chip, layers = find_chip(gpu), _load(model, progress, picture, choices).split()
    schedules = deque(_schedule(layer, "give it a smaller --shape") for layer in layers)
    total, shaders = len(schedules), ShaderCache()

    def record_each() -> Iterator[Recording]:
        while schedules:
            if progress is not None:
                progress(f"layer {total - len(schedules) + 1} of {total}: {schedules[0].name}")
            yield _record_schedule(schedules.popleft(), chip, None, shaders)

    return total, record_each()


def record_program(
    command: Sequence[str],
    inputs: Mapping[str, PathLike | ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    *,
    gpu: str = DEFAULT_CHIP,
    driver: str = "own",
    progress: Progress | None = None,
) -> Recording:
    """Record an OpenCL, Vulkan or GLES program, which runs on Mesa several times.

    In its arguments, `{NAME}` stands for the scratch file of an input or an output. `inputs` are
    examples, as files or arrays, and are kept in the recording. With no inputs and no outputs,
    this is a capture of one run, which may fail. Whatever the recording may lack is a warning.
    The `driver` is as for `run_program`.
    """
    from gpureplay.recorder.programs import recorder
    from gpureplay_emulator.harness.program import to_stderr
    from gpureplay_emulator.harness.program_files import Example
    from gpureplay_emulator.harness.program_trials import Trials, check_names

    chip, inputs = find_chip(gpu), inputs or {}
    outputs = [outputs] if isinstance(outputs, str) else outputs
    check_names(command, list(inputs), outputs)
    examples = [
        Example.of(name, Path(given) if isinstance(given, str | os.PathLike) else given)
        for name, given in inputs.items()
    ]
    trials = Trials(command, chip.name, driver, examples, outputs, to_stderr)
    if outputs:
        device = partial(create_device, chip.name, shaders=trials.shaders)
        raw = {example.name for example in examples if example.is_raw}
        recording = recorder.record(trials.run, chip, device, raw, progress)
    else:
        recording = recorder.capture(chip, trials.run(None, None))
    # The command's folders are the user's business, and its arguments may be long.
    words = " ".join(Path(word).name or word for word in command)
    return evolve(recording, description=textwrap.shorten(words, _LONGEST_DESCRIPTION))


def _load(
    model: PathLike, progress: Progress | None, picture: str | None, choices: Mapping[str, Any]
) -> "Graph":
    if find_spec("onnx") is None:
        raise GpuReplayError('recording a model needs: pip install "gpureplay[record]"')
    from gpureplay_emulator.stack.models.loading import Choices, load_graph

    if progress is not None:
        progress(f"reading {Path(model).name}")
    given = {name: choice for name, choice in choices.items() if choice is not None}
    return load_graph(Path(model), Choices(picture=picture, **given))


def _schedule(graph: "Graph", advice: str) -> "Schedule":
    from gpureplay_emulator.stack.models.session import Schedule

    if (needed := (schedule := Schedule(graph)).memory_needed) > MAX_MEMORY:
        raise RecordingError(
            f"'{graph.name}' needs {format_size(needed)} of GPU memory, and a recording may map "
            f"{format_size(MAX_MEMORY)}; {advice}"
        )
    return schedule


def _record_schedule(
    schedule: "Schedule", chip: Chip, progress: Progress | None, shaders: ShaderCache | None = None
) -> Recording:
    from gpureplay_emulator.stack.models.session import Session

    def start(context: Context, state: Arrays) -> Step:
        return Session(context, schedule, state).run

    # The recorder makes up integers as large as its examples. Our kernels bear any.
    inputs = {
        name: np.full(
            each.shape, np.iinfo(each.dtype).max if "int" in each.dtype else 0, each.dtype
        )
        for name, each in schedule.inputs.items()
    }
    state = {name: np.zeros(each.shape, each.dtype) for name, each in schedule.state.items()}
    model = replace(
        schedule.hints, sources=(Source(schedule.name, tuple(enumerate(schedule.lines, 1))),)
    )
    recording = _record(
        start, chip, inputs, state, progress, exact_types=True, model=model, shaders=shaders
    )
    return evolve(recording, description=schedule.name)


def _record(
    start: Callable[[Context, Arrays], Step],
    chip: Chip,
    inputs: Mapping[str, ArrayLike],
    state: Mapping[str, ArrayLike] | None,
    progress: Progress | None,
    *,
    exact_types: bool,
    model: Symbols | None = None,
    shaders: ShaderCache | None = None,
) -> Recording:
    notes: list[Notes] = []  # Of the first trial, and of the latest.

    def workload(tap: Tap, initial: Arrays) -> Step:
        context = Context(tap, chip.name, on_job=tap.job_names.append)
        context._notes = Notes(model)
        notes[1:] = [context._notes]
        step = start(context, initial)
        context.wait()
        return step

    def leave_file(recording: Recording, error: Exception) -> None:
        with suppress(OSError):  # The fault is the news, and a full disk must not hide it.
            path = Path(tempfile.mkdtemp(prefix="gpureplay-fault-"), "fault.grp")
            trial = notes[0 if recording.buffers else -1]  # A run that faulted has no buffers.
            save(evolve(recording, symbols=trial.symbols(recording.buffers)), path)
            error.add_note(f"To find the cause: gpureplay check {path}, or gpureplay-tui")

    device = partial(create_device, chip.name, shaders=shaders or ShaderCache())
    recording = record(
        workload,
        chip,
        device,
        inputs,
        state,
        keep_examples=model is None,
        exact_types=exact_types,
        progress=progress,
        on_fault=leave_file,
    )
    return evolve(recording, symbols=notes[0].symbols(recording.buffers))
