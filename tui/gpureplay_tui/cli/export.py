"""`gpureplay export`."""

import os
from pathlib import Path

import click

from gpureplay import InputError
from gpureplay.files import write_atomically
from gpureplay.text import format_size
from gpureplay_tui.cli import common
from gpureplay_tui.sources import locate, open_recording


@click.command()
@click.argument("source", metavar="REC")
@click.option(
    "--format",
    "form",
    required=True,
    type=click.Choice(["perfetto", "jsonl"], case_sensitive=False),
    help="A trace for ui.perfetto.dev, or a JSON object for each action.",
)
@click.option("-o", "--output", required=True, type=Path, metavar="FILE", help="File to write.")
def export(source: str, form: str, output: Path) -> None:
    """Write a recording in another tool's format."""
    from gpureplay_tui.debugger.export import json_lines, perfetto

    recording, _ = open_recording(source)
    common.check_writable(output)
    if os.path.exists(output) and output.samefile(locate(source)):  # noqa: PTH110
        raise InputError(f"{output} is the recording itself; choose another name")
    with write_atomically(output) as file:
        pieces = perfetto(recording) if form == "perfetto" else json_lines(recording)
        size = sum(file.write(piece.encode()) for piece in pieces)
    if output.is_file() and not output.is_relative_to("/dev"):
        common.say(f"wrote {output}: {format_size(size)}")
