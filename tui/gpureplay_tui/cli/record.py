"""`gpureplay record`."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from gpureplay import InputError
from gpureplay.families import DEFAULT_CHIP
from gpureplay.files import typed_path
from gpureplay_tui.cli.common import driver_option, gpu_option, warn
from gpureplay_tui.cli.importing import save
from gpureplay_tui.cli.progress import Progress
from gpureplay_tui.cli.record_model import (
    MODEL_SUFFIXES,
    ModelOptions,
    model_options,
    record_model_file,
)
from gpureplay_tui.cli.run import tidying_up_on_signals
from gpureplay_tui.outputs.guard import check_outputs


class _NotesDashes(click.Command):
    """Click drops the `--` that tells a program from a model."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["has_dashes"] = "--" in args
        return super().parse_args(ctx, args)


@click.command(cls=_NotesDashes)
@click.argument("source", metavar="MODEL | -- PROGRAM [ARG]...", nargs=-1, required=True)
@click.option("-o", "file", type=Path, metavar="OUT.grp", help="File to write.  [required]")
@gpu_option
@driver_option
@click.option(
    "-i",
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE",
    help="An example of a program's input (.npy, .csv, a picture or raw bytes). Repeatable.",
)
@click.option(
    "--output",
    "outputs",
    multiple=True,
    metavar="NAME",
    help="An output of a program. Repeatable. With a model, it means -o.",
)
@model_options
@click.pass_context
def record(
    context: click.Context,
    /,
    source: tuple[str, ...],
    file: Path | None,
    gpu: str | None,
    driver: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    **for_model: Any,
) -> None:
    """Record what a model or a program does on a full GPU stack.

    A model is an .onnx or a .tflite file, whose shapes are fixed.

    \b
      gpureplay record resnet.onnx -o resnet.grp --picture imagenet --labels classes.txt

    A program uses OpenCL, Vulkan or GLES, and runs several times, as with `gpureplay run`. In its
    arguments, {NAME} stands for a scratch file: it reads each input from one, and writes each
    output to one, as .npy or raw bytes. With no -i and no --output, one run is captured for the
    debugger, even if it faults.

    \b
      gpureplay record -o add.grp -i x=x.npy --output y -- python3 add.py {x} {y}
    """
    gpu, has_dashes = gpu or DEFAULT_CHIP, context.meta["has_dashes"]
    is_model = len(source) == 1 and (not has_dashes or source[0].lower().endswith(MODEL_SUFFIXES))
    if not is_model and not has_dashes:
        raise click.UsageError("Give one model, or put -- before a program.")
    if is_model and (inputs or driver != "own"):
        option = "-i" if inputs else "--driver"
        raise click.UsageError(f"{option} is for a program, which needs -- before it.")
    given = [each.opts[0] for each in context.command.params if for_model.get(each.name or "")]
    if not is_model and given:
        raise click.UsageError(f"{given[0]} is for a model, not a program.")
    if is_model and outputs:
        file = file or Path(outputs[-1])
    if file is None:
        raise click.UsageError("Missing option '-o'.")
    if is_model:
        record_model_file(source[0], file, gpu, ModelOptions(**for_model))
    else:
        _record_program(source, file, gpu, driver, inputs, outputs)


def _record_program(
    command: tuple[str, ...],
    file: Path,
    gpu: str,
    driver: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
) -> None:
    from gpureplay_emulator.harness.record import record_program

    examples: dict[str, Path] = {}
    for argument in inputs:
        name, _, path = argument.partition("=")
        if not path:
            raise InputError(f"-i takes NAME=FILE, not '{argument}'")
        if name in examples:
            raise InputError(f"'{name}' is supplied twice; give it once")
        examples[name] = typed_path(path)
    check_outputs([file], [*examples.values(), *map(Path, command)])
    with (
        tidying_up_on_signals(),
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as notes,
        closing(Progress()) as line,
    ):
        recording = record_program(
            command, examples, outputs, gpu=gpu, driver=driver, progress=line.show
        )
    for note in notes or ():
        warn(f"note: {note.message}")
    save(recording, file)
