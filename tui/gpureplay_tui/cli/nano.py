"""The C replayer on the command line: `replay --nano` and `export --format nano`."""

from pathlib import Path

import click

from gpureplay import InputError, Recording
from gpureplay.text import count, format_size
from gpureplay_tui.cli.common import say
from gpureplay_tui.outputs.guard import check_distinct

_MOST_GUESTS = 8

replay_option = click.option(
    "--nano",
    "deployment",
    type=click.Choice(["hosted", "baremetal", "kernel", "tee"], case_sensitive=False),
    help="Use the C replayer: in this process, as firmware, or in a guest's Linux or OP-TEE.",
)
sources_option = click.option(
    "--sources", type=Path, metavar="FOLDER", help="With nano: write the C replayer here too."
)
pin_option = click.option(
    "--pin", is_flag=True, help="With --sources: make it accept this recording and no other."
)


def refuse_python_options(**options: object) -> None:
    """Raise if any of these options, which only the Python replayer has, was given."""
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value]:
        raise InputError(f"the C replayer has no {' or '.join(given)}; drop that, or --nano")


def refuse_too_many_guests(deployment: str, recordings: int) -> None:
    if deployment in ("kernel", "tee") and recordings > _MOST_GUESTS:
        raise InputError(
            f"--nano {deployment} boots a guest for each recording, {_MOST_GUESTS} at most"
        )


def export_nano(
    recording: Recording, read: list[Path], output: Path, sources: Path | None, pin: bool
) -> None:
    from gpureplay.nano.export import export_image, exported_files, write_sources

    if pin and not sources:
        raise InputError("--pin goes into the C sources; say where they go, with --sources FOLDER")
    files = []
    if sources:
        contents = exported_files(recording, pin=pin)
        paths = {sources / name for name in contents}
        check_distinct([*paths, sources, *({output} - {sources / "recording.nano"})], read)
        files = write_sources(contents, sources)
    digest = export_image(recording, output)
    if output.is_relative_to("/dev"):  # It may be the standard output.
        return
    say(f"wrote {output}: {format_size(output.stat().st_size)}, SHA-256 {digest}")
    if sources:
        takes = "that image only" if pin else f"any safe image for the {recording.chip.title}"
        say(f"wrote {count(len(files), 'file')} to {sources}; a build of nano.c takes {takes}")
