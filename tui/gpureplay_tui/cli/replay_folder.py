"""`gpureplay replay` on a folder: a run for each picture in it."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click
import numpy as np

from gpureplay import InputError, Recording
from gpureplay.replayer.arrays import Array
from gpureplay.text import count
from gpureplay_tui.cli.common import say, warn
from gpureplay_tui.inputs import Folder, read_inputs
from gpureplay_tui.outputs.arrays import Destination
from gpureplay_tui.summaries import describe, summarise


def replay_pictures(
    folder: Folder,
    recordings: Sequence[Recording],
    run: Callable[[Mapping[str, Array | bytes], str], tuple[dict[str, Array], Sequence[str]]],
    destinations: Sequence[Destination],
    as_json: bool,
) -> None:
    """`run(inputs, progress)` gives all outputs, and the final ones' names."""
    labels, notes = recordings[-1].symbols.labels, list[str]()
    kept: dict[str, list[Array]] = {name: [] for each in destinations for name in each.names}
    reports: list[dict[str, Any]] = []
    for number, path in enumerate(folder.pictures, 1):
        try:
            given = read_inputs([f"{folder.buffer}={path}"], recordings, notes.append)
        except InputError as error:
            warn(f"skipped: {error}")
            continue
        if notes and not reports:
            warn(f"note: {notes[0]}")
        outputs, final = run(given, f"picture {number}/{len(folder.pictures)}, ")
        for name, arrays in kept.items():
            arrays.append(outputs[name])
        reports.append(
            {"file": str(path), "outputs": {n: describe(outputs[n], labels) for n in final}}
        )
        for name in () if as_json else final:
            title = f"{path.name}: {name}" if len(final) > 1 else path.name
            say(f"{title}: {summarise(outputs[name], labels)}")
    for destination in destinations if reports else ():
        destination.write({name: np.stack(kept[name]) for name in destination.names})
    if as_json:
        click.echo(json.dumps({"pictures": reports}, indent=2))
    if skipped := len(folder.pictures) - len(reports):
        raise InputError(
            f"{count(skipped, 'picture')} of {len(folder.pictures):,} could not be read"
        )
