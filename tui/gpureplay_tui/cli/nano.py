"""The C replayer on the command line: `replay --nano` and `export --format nano`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpureplay import InputError, Recording
from gpureplay.text import count
from gpureplay_tui.cli.common import say

if TYPE_CHECKING:
    from gpureplay_emulator.harness.nano.replayer import Deployment
    from gpureplay_emulator.harness.replay import EmulatedReplayer

replay_option = click.option(
    "--nano",
    type=click.Choice(["hosted", "baremetal"], case_sensitive=False),
    help="Use the C replayer: as a library in this process, or as AArch64 firmware.",
)
sources_option = click.option(
    "--sources", type=Path, metavar="FOLDER", help="With nano: write the C replayer here too."
)
pin_option = click.option(
    "--pin", is_flag=True, help="With --sources: make it accept this recording and no other."
)


def replayer_for(
    deployment: "Deployment", **unsupported: object
) -> Callable[..., "EmulatedReplayer"]:
    """The keywords are the options that only the Python replayer has, with their values."""
    from gpureplay_emulator.harness.nano.replayer import NanoReplayer

    if given := [f"--{name.replace('_', '-')}" for name, value in unsupported.items() if value]:
        raise InputError(f"the C replayer has no {' or '.join(given)}; drop that, or --nano")
    return partial(NanoReplayer, deployment=deployment)


def export_nano(recording: Recording, output: Path, sources: Path | None, pin: bool) -> None:
    from gpureplay.nano import export_image, export_sources

    if pin and not sources:
        raise InputError("--pin goes into the C sources; say where they go, with --sources FOLDER")
    files = export_sources(recording, sources, pin=pin) if sources else []
    digest = export_image(recording, output)
    say(f"wrote {output}, SHA-256 {digest}")
    if sources:
        takes = "that image only" if pin else f"any safe image for the {recording.chip.title}"
        say(f"wrote {count(len(files), 'file')} to {sources}; a build of nano.c takes {takes}")
