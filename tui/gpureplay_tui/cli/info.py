"""`gpureplay info` and `gpureplay verify`."""

import json
import re
from pathlib import Path
from typing import Any

import click

from gpureplay import InputError, Recording, Role
from gpureplay.importers import naming
from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.recording.model import Phase
from gpureplay.text import abridge, count, format_duration, format_size, printable
from gpureplay_tui.cli.common import json_option, key_option, say, say_table
from gpureplay_tui.sources import open_recording


@click.command()
@click.argument("source", metavar="REC")
@json_option
def info(source: str, as_json: bool) -> None:
    """List a recording's phases and buffers."""
    recording, mapped = open_recording(source)
    if as_json:
        click.echo(json.dumps(_facts(recording, mapped), indent=2))
        return
    if recording.description:
        say(recording.description)
    stored = sum(dump.stored_size for dump in recording.dumps)
    say(f"GPU     {recording.chip.title} ({recording.gpu})")
    say(f"memory  {format_size(mapped)} mapped, {format_size(stored)} of it in dumps")
    if missing := _missing_dumps(recording):
        say(f"missing {abridge(missing)}, so it can be browsed but not replayed")
    for name, phase in _phases(recording).items():
        parts = [count(phase["actions"], "action")]
        if phase["jobs"]:
            took = format_duration(phase["duration_ns"])
            parts.append(f"{count(phase['jobs'], 'job')}, {took} as recorded")
        say(f"{name:<7} {', '.join(parts)}")
    if picture := recording.symbols.picture:
        say(f"picture any photo as '{picture.input}': {picture.settings}")
    if labels := recording.symbols.labels:
        say(f"labels  {abridge((label.partition(', ')[0] for label in labels), 3)}")
    rows = [("buffer", "role", "type", "size", "alias")] + [
        (printable(b.name), b.role.value, b.type_text, format_size(b.size), b.alias or "")
        for b in sorted(recording.buffers, key=lambda buffer: list(Role).index(buffer.role))
    ]
    columns = 5 if any(buffer.alias for buffer in recording.buffers) else 4
    say("")
    say_table([row[:columns] for row in rows])


@click.command()
@click.argument("source", metavar="REC")
@click.option(
    "--max-memory",
    metavar="SIZE",
    help=f"The most that it may map, such as 64M. [default: {format_size(MAX_MEMORY)}]",
)
@key_option
def verify(source: str, max_memory: str | None, key: Path | None) -> None:
    """Check that a recording is whole and safe to replay."""
    limit = MAX_MEMORY if max_memory is None else _parse_size(max_memory)
    recording, mapped = open_recording(source, limit, key)
    for dump in recording.dumps:
        with naming(source):
            dump.require()
        dump.load()
    facts = f"{count(len(recording.actions), 'action')}, maps {format_size(mapped)}"
    say(f"{source}: ok, {facts}" + (f", signed by {key}" if key else ""))


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)\s*(?:([kmg])i?)?b?", text.strip().lower())
    if match is None:
        raise InputError(f"--max-memory takes a size such as 512K, 64M or 2G, not '{text}'")
    return int(float(match[1]) * 1024 ** " kmg".index(match[2] or " "))


def _missing_dumps(recording: Recording) -> list[str]:
    return [dump.missing for dump in recording.dumps if dump.missing]


def _phases(recording: Recording) -> dict[str, dict[str, int]]:
    edges = (0, recording.setup_start, recording.run_start, len(recording.actions))
    phases = {}
    for phase, start, end in zip(Phase, edges, edges[1:], strict=False):
        jobs = [job.duration_ns for job in recording.jobs if start <= job.start < end]
        phases[phase.value] = {"actions": end - start, "jobs": len(jobs), "duration_ns": sum(jobs)}
    return phases


def _facts(recording: Recording, mapped: int) -> dict[str, Any]:
    return {
        "gpu": recording.gpu,
        "description": recording.description,
        "jobs": len(recording.jobs),
        "actions": len(recording.actions),
        "mapped_bytes": mapped,
        "missing_dumps": _missing_dumps(recording),
        "phases": _phases(recording),
        "buffers": [
            {
                "name": buffer.name,
                "role": buffer.role,
                "size": buffer.size,
                "dtype": buffer.dtype,
                "shape": buffer.shape,
                "alias": buffer.alias,
            }
            for buffer in recording.buffers
        ],
    }
