"""`gpureplay replay`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpureplay import DivergedError
from gpureplay.replayer.arrays import Array, Inputs
from gpureplay.text import count, format_shape
from gpureplay_tui.cli import common, nano
from gpureplay_tui.cli.common import say, warn
from gpureplay_tui.cli.progress import Progress, progress
from gpureplay_tui.cli.replay_folder import replay_pictures
from gpureplay_tui.inputs import find_folder, input_files, read_inputs
from gpureplay_tui.outputs.arrays import parse_destinations
from gpureplay_tui.outputs.guard import check_outputs
from gpureplay_tui.sources import open_recording, recording_files
from gpureplay_tui.summaries import describe, summarise

if TYPE_CHECKING:
    from gpureplay_emulator.harness.frontend import Chain

_SLICE_NS = 2_000_000
_CHECKPOINT_EVERY = 16


@click.command()
@click.argument("sources", metavar="REC...", nargs=-1, required=True)
@common.input_option
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    metavar="OUTPUT",
    help="FILE.npz for every output, or [NAME=]FILE (.npy or .csv) for one. Repeatable.",
)
@common.gpu_option
@common.fault_option
@click.option(
    "--repeat", type=click.IntRange(1), default=1, metavar="N", help="Run the run phase N times."
)
@common.key_option
@common.redundant_option
@common.checkpoint_every_option
@click.option(
    "--checkpoint",
    type=Path,
    metavar="FILE",
    help=f"Keep the latest checkpoint here; by default one every {_CHECKPOINT_EVERY} jobs.",
)
@click.option("--resume", type=Path, metavar="FILE", help="Go on from a checkpoint file.")
@nano.replay_option
@common.json_option
def replay(
    sources: tuple[str, ...],
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    gpu: str | None,
    faults: tuple[str, ...],
    repeat: int,
    key: Path | None,
    redundant: bool,
    checkpoint_every: int | None,
    checkpoint: Path | None,
    resume: Path | None,
    deployment: str | None,
    as_json: bool,
) -> None:
    """Replay on an emulated GPU, and summarise the outputs.

    Several recordings run in turn, and each takes the earlier ones' outputs by buffer name.
    With a folder as an input, they run once for each picture in it.
    """
    from gpureplay_emulator import EmulatedReplayer
    from gpureplay_emulator.harness.frontend import (
        Chain,
        ChainedReplayer,
        create_nano_replayer,
        final_names,
        output_names,
    )

    recordings = [open_recording(source, key=key)[0] for source in sources]
    destinations = parse_destinations(outputs, output_names(recordings), final_names(recordings))
    written = [destination.path for destination in destinations]
    folder = find_folder(inputs, recordings)
    if folder and (checkpoint or resume or repeat > 1):
        raise click.UsageError(
            "A folder of pictures cannot go with --repeat, --checkpoint or --resume."
        )
    read = [
        *recording_files(*sources),
        *input_files(inputs),
        *(folder.pictures if folder else ()),
        key,
    ]
    check_outputs([*written, checkpoint], read)
    check_outputs(written, [resume])  # A newer checkpoint may replace the one resumed from.
    files = [argument for argument in inputs if not folder or argument != folder.argument]
    supplied = read_inputs(files, recordings, lambda note: warn(f"note: {note}"))
    if folder:  # Until the first picture takes its place.
        size = next(
            b.tensor_size
            for r in recordings
            for b in r.buffers
            if folder.buffer in (b.name, b.alias)
        )
        supplied[folder.buffer] = bytes(size)
    create: Callable[..., ChainedReplayer]
    if deployment:
        nano.refuse_python_options(
            redundant=redundant,
            checkpoint_every=checkpoint_every,
            checkpoint=checkpoint,
            resume=resume,
        )
        nano.refuse_too_many_guests(deployment, len(recordings))
        create = partial(create_nano_replayer, deployment=deployment, gpu=gpu)
    else:
        every = checkpoint_every or (_CHECKPOINT_EVERY if checkpoint else None)
        create = partial(EmulatedReplayer, gpu=gpu, redundant=redundant, checkpoint_every=every)
    chain = Chain(
        recordings, supplied, create=create, faults=faults, save_to=checkpoint, resume_from=resume
    )
    for notice in chain.notices:
        warn(f"note: {notice}")
    labels = recordings[-1].symbols.labels
    try:
        with progress() as line:
            if folder:
                run_on = partial(_run_on, chain, line)
                replay_pictures(folder, recordings, run_on, destinations, as_json)
                return
            first = _run(chain, line, "")
            for run in range(1, repeat):
                _run(chain, line, f"run {run + 1}/{repeat}, ")
    except DivergedError:
        if as_json:
            _print_json(chain, "diverged", labels)
        else:
            _tell_story(chain)
        raise
    for spec in chain.unstruck:
        warn(f"note: the moment for {spec} never came")
    for destination in destinations:
        destination.write(chain.outputs)
    status = "recovered" if chain.divergences else "ok"
    if as_json:
        _print_json(chain, status, labels)
        return
    _tell_story(chain)
    attempts = f" on attempt {chain.attempts}" if chain.divergences else ""
    runs = f"{count(repeat, 'run')}, " if repeat > 1 else ""
    say(f"{status}{attempts}: {runs}{count(chain.jobs, 'job')}, {count(chain.cycles, 'cycle')}")
    for name, array in chain.final_outputs.items():
        changed = array.size == 1 and array.tobytes() != first[name].tobytes()
        history = f" (first run: {summarise(first[name])})" if changed else ""
        say(f"{name} [{format_shape(array.shape)}]: {summarise(array, labels)}{history}")


def _run(chain: "Chain", line: Progress, prefix: str) -> dict[str, Array]:
    for job in chain.run(_SLICE_NS):
        if line.due:
            line.show(f"{prefix}job {job}/{chain.jobs}", job, chain.jobs)
    return dict(chain.outputs)


def _run_on(
    chain: "Chain", line: Progress, inputs: Inputs, prefix: str
) -> tuple[dict[str, Array], list[str]]:
    seen = len(chain.divergences)
    chain.supply(inputs)
    outputs = _run(chain, line, prefix)
    line.clear()
    for divergence in chain.divergences[seen:]:
        warn(f"recovered from a divergence at {divergence.message}")
    return outputs, list(chain.final_outputs)


def _tell_story(chain: "Chain") -> None:
    lines = [(s.attempt, f"{s.spec.kind} struck: {s.effect}") for s in chain.strikes]
    lines += [
        (d.attempt, f"attempt {d.attempt} diverged at {d.message}") for d in chain.divergences
    ]
    for _, text in sorted(lines, key=lambda line: line[0]):
        say(text)


def _print_json(chain: "Chain", status: str, labels: Sequence[str]) -> None:
    divergences = [
        {
            "action": d.action,
            "job": d.job,
            "attempt": d.attempt,
            "message": d.message,
            "expected": d.expected,
            "actual": d.actual,
        }
        for d in chain.divergences
    ]
    outputs = {} if status == "diverged" else chain.final_outputs
    report = {
        "status": status,
        "attempts": chain.attempts,
        "cycles": chain.cycles,
        "divergences": divergences,
        "faults": [
            {"spec": str(s.spec), "attempt": s.attempt, "cycle": s.cycle, "effect": s.effect}
            for s in chain.strikes
        ],
        "outputs": {name: describe(array, labels) for name, array in outputs.items()},
    }
    click.echo(json.dumps(report, indent=2))
