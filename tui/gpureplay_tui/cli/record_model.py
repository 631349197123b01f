"""The half of `gpureplay record` that is for a model."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np
from attrs import evolve, frozen

from gpureplay import InputError, Recording
from gpureplay.files import read_bytes, typed_path
from gpureplay.recording.symbols import Symbols
from gpureplay.text import abridge
from gpureplay_tui.cli.common import say, warn
from gpureplay_tui.cli.importing import save
from gpureplay_tui.cli.progress import progress
from gpureplay_tui.inputs import read_array_file
from gpureplay_tui.inputs.labels import read_labels
from gpureplay_tui.outputs.guard import check_outputs

MODEL_SUFFIXES = (".onnx", ".tflite")

_T = TypeVar("_T")

_OPTIONS = [
    click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="NAME=1x3x224x224",
        help="Fix a model's input, or one of its dynamic sizes (batch_size=1). Repeatable.",
    ),
    click.option(
        "--constant",
        "constants",
        multiple=True,
        metavar="NAME=VALUE",
        help="Pin a model's input to a number, a list or a .npy file. Repeatable.",
    ),
    click.option(
        "--state",
        multiple=True,
        metavar="INPUT=OUTPUT",
        help="Feed a model's output back on the next run, as in 'past.*=present.*'. Repeatable.",
    ),
    click.option(
        "--picture",
        metavar="SETTINGS",
        help="Take any photo: imagenet, signed, unit, raw, or mean=M,std=S,fit=crop|stretch|pad.",
    ),
    click.option("--labels", type=Path, metavar="FILE", help="The names of a model's classes."),
    click.option("--per-layer", is_flag=True, help="Write OUT-000.grp, OUT-001.grp, ... by layer."),
    click.option("--strip", is_flag=True, help="Leave out the names of tensors and nodes."),
]


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@frozen
class ModelOptions:
    shapes: tuple[str, ...]
    constants: tuple[str, ...]
    state: tuple[str, ...]
    picture: str | None
    labels: Path | None
    per_layer: bool
    strip: bool

    def choices(self) -> dict[str, Any]:
        return {
            "shapes": _by_name(
                "--shape", self.shapes, "NAME=1x3x224x224, with positive sizes", _shape
            ),
            "constants": _by_name(
                "--constant", self.constants, "NAME=NUMBER, NAME=1,2,3 or NAME=FILE.npy", _value
            ),
            "state": _by_name("--state", self.state, "INPUT=OUTPUT", str),
            "labels": read_labels(self.labels) if self.labels else (),
        }


def record_model_file(model: str, output: Path, gpu: str, options: ModelOptions) -> None:
    from gpureplay_emulator.harness.record import layers_in_turn, record_model

    def files_read() -> Iterator[Path | None]:
        yield options.labels
        yield from (typed_path(text.partition("=")[2]) for text in options.constants)
        yield from _model_files(Path(model))

    def stripped(recording: Recording) -> Recording:
        asked_for = Symbols(picture=recording.symbols.picture, labels=recording.symbols.labels)
        return evolve(recording, symbols=asked_for) if options.strip else recording

    check_outputs([output, *(_earlier_layers(output) if options.per_layer else [])], files_read())
    choices = options.choices()
    if options.strip and (options.picture or options.labels):
        warn("note: --strip leaves out the labels, and the way to fit a photo of another size")
    with progress() as line:
        if not options.per_layer:
            recording = record_model(
                model, gpu=gpu, progress=line.show, picture=options.picture, **choices
            )
            line.clear()
            return save(stripped(recording), output)
        total, layers = layers_in_turn(model, gpu, line.show, options.picture, choices)
        digits = max(3, len(str(total - 1)))
        paths = [output.with_name(f"{output.stem}-{n:0{digits}}.grp") for n in range(total)]
        for recording, path in zip(layers, paths, strict=True):
            line.clear()
            save(stripped(recording), path)
    return _say_how_to_run(output, paths)


def _model_files(path: Path) -> Iterator[Path]:
    """The model's file, and the files that hold its external data."""
    yield path
    if not os.path.isfile(path):  # noqa: PTH113 - Looking into a pipe would use it up.
        return
    try:
        import onnx

        proto = onnx.load_model_from_string(read_bytes(path))
    except Exception:  # Recording it will say what is wrong.
        return
    bodies: list[Any] = [proto.graph, *proto.functions]
    for body in bodies:
        attributes = [attribute for node in body.node for attribute in node.attribute]
        bodies += (attribute.g for attribute in attributes if attribute.HasField("g"))
        tensors = [*getattr(body, "initializer", ()), *(attribute.t for attribute in attributes)]
        for entry in (entry for tensor in tensors for entry in tensor.external_data):
            if entry.key == "location" and isinstance(entry.value, str) and "\0" not in entry.value:
                yield path.parent / entry.value


def _earlier_layers(output: Path) -> list[Path]:
    """The files that --per-layer may replace."""
    return list(output.parent.glob(f"{glob.escape(output.stem)}-[0-9][0-9][0-9]*.grp"))


def _say_how_to_run(output: Path, paths: list[Path]) -> None:
    matches = output.parent.glob(f"{glob.escape(output.stem)}-*.grp")
    pattern = f"{shlex.quote(str(output.with_name(output.stem)))}-*.grp"
    if others := sorted({path.name for path in matches} - {path.name for path in paths}):
        warn(f"note: {pattern} also matches {abridge(others, 3)}, which this model did not make")
    else:
        say(f"to run them in turn: gpureplay replay {pattern}")


def _by_name(
    flag: str, texts: Iterable[str], form: str, parse: Callable[[str], _T | None]
) -> dict[str, _T]:
    values: dict[str, _T] = {}
    for text in texts:
        name, _, spelled = (
            part.strip()
            for part in (text.rpartition("=") if parse is _shape else text.partition("="))
        )
        if not (name and spelled) or (value := parse(spelled)) is None:
            raise InputError(f"{flag} takes {form}, not '{text}'")
        if not np.array_equal(values.setdefault(name, value), value):  # type: ignore[arg-type]
            raise InputError(
                f"{flag} gives '{name}' two {'shapes' if parse is _shape else 'values'}; keep one"
            )
    return values


def _shape(text: str) -> tuple[int, ...] | None:
    sizes = re.split(r"[xX,\N{MULTIPLICATION SIGN}]", text.strip("[]() "))
    is_valid = all(re.fullmatch(r"\s*[1-9][0-9]{0,9}\s*", size) for size in sizes)
    return tuple(map(int, sizes)) if is_valid else None


def _value(text: str) -> Any:
    if text.lower().endswith(".npy"):
        return read_array_file(typed_path(text))
    words = re.split(r"\s*[\s,;]\s*", text.strip("[]() ").lower())
    words = [{"true": "1", "false": "0"}.get(word, word) for word in words]
    for kind in (int, float):
        try:
            numbers = list(map(kind, words))
        except ValueError:
            continue
        return np.array(numbers if len(numbers) > 1 or text[0] in "[(" else numbers[0])
    return None
