"""`gpureplay record`."""

import re
from pathlib import Path

import click

from gpureplay import InputError
from gpureplay.families import DEFAULT_CHIP
from gpureplay_tui.cli.common import check_writable, gpu_option, progress
from gpureplay_tui.cli.importing import save


@click.command()
@click.argument("model", metavar="MODEL.onnx")
@click.option("-o", "--output", required=True, type=Path, metavar="OUT.grp", help="File to write.")
@gpu_option
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=1x3x224x224",
    help="Fix the shape of an input with dynamic dimensions. Repeatable.",
)
@click.option("--per-layer", is_flag=True, help="Write OUT-000.grp, OUT-001.grp, ... by layer.")
def record(
    model: str, output: Path, gpu: str | None, shapes: tuple[str, ...], per_layer: bool
) -> None:
    """Run an ONNX model on a full GPU stack, and record what that does."""
    from gpureplay_emulator.harness.record import record_layers, record_model

    check_writable(output)
    gpu, fixed = gpu or DEFAULT_CHIP, dict(map(_parse_shape, shapes))
    with progress() as line:
        if per_layer:
            layers = record_layers(model, gpu=gpu, shapes=fixed, progress=line.show)
            files = dict(zip(_layer_paths(output, len(layers)), layers, strict=True))
        else:
            files = {output: record_model(model, gpu=gpu, shapes=fixed, progress=line.show)}
    for path, recording in files.items():
        save(recording, path)


def _layer_paths(output: Path, layers: int) -> list[Path]:
    digits = max(3, len(str(layers - 1)))
    paths = [output.with_name(f"{output.stem}-{n:0{digits}}.grp") for n in range(layers + 1)]
    if paths[-1].exists():
        raise InputError(
            f"{paths[-1]} is left from a longer model, and {output.stem}-*.grp would pick it up; "
            "remove the old layers, or choose another name"
        )
    return paths[:-1]


def _parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, shape = text.rpartition("=")
    sizes = re.split(r"[xX,\N{MULTIPLICATION SIGN}]", shape.strip("[]() "))
    if not name or not all(re.fullmatch(r"\s*[1-9][0-9]{0,9}\s*", size) for size in sizes):
        raise InputError(f"--shape takes NAME=1x3x224x224, with positive sizes, not '{text}'")
    return name.strip(), tuple(map(int, sizes))
