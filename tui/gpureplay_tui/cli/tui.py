"""The `gpureplay-tui` command."""

import gc
import sys

import click

from gpureplay import InputError
from gpureplay_tui.cli import common
from gpureplay_tui.cli.debug import history_option, open_session

_SHORT_COLLECTIONS = 2_000, 3, 200
"""Textual makes much garbage. A key may have to wait for a collection, so each is kept small."""


@click.command(context_settings=common.HELP_OPTIONS)
@click.argument("source", metavar="[RECORDING]", required=False)
@common.input_option
@common.fault_option
@common.gpu_option
@common.redundant_option
@history_option
@common.version_option
def tui(
    source: str | None,
    inputs: tuple[str, ...],
    faults: tuple[str, ...],
    gpu: str | None,
    redundant: bool,
    history: int,
) -> None:
    """Step through a recording on an emulated GPU. Press ? inside for the keys.

    RECORDING is a .grp file, a trace folder or a sample's name. Without one, choose a sample.
    """
    if source is None:
        from gpureplay_tui.app.picker import SamplePicker

        _require_terminal()
        picker = SamplePicker()
        picker.keep_theme()
        if (source := picker.run()) is None:
            return
    session = open_session(source, inputs, faults, gpu, redundant, history)
    _require_terminal()

    from gpureplay_tui.app.app import DebuggerApp

    gc.freeze()  # Or a collection would walk all of this before the first frame.
    gc.set_threshold(*_SHORT_COLLECTIONS)
    app = DebuggerApp(session)
    app.keep_theme()
    app.run()
    sys.exit(app.return_code)


def _require_terminal() -> None:
    if not sys.stdin.isatty():
        raise InputError("gpureplay-tui needs a terminal; in a script, use `gpureplay replay`")


def main() -> None:
    common.run_command(tui, "gpureplay-tui")
