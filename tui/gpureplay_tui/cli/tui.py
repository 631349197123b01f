"""The `gpureplay-tui` command."""

import sys

import click

from gpureplay import InputError
from gpureplay_tui.cli import common
from gpureplay_tui.debugger.session import Session
from gpureplay_tui.inputs import read_inputs
from gpureplay_tui.sources import locate, open_recording


@click.command(context_settings=common.HELP_OPTIONS)
@click.argument("source", metavar="[RECORDING]", required=False)
@common.input_option
@common.fault_option
@common.gpu_option
@common.version_option
def tui(
    source: str | None, inputs: tuple[str, ...], faults: tuple[str, ...], gpu: str | None
) -> None:
    """Step through a recording on an emulated GPU. Press ? inside for the keys.

    RECORDING is a .grp file, a trace folder or a sample's name. Without one, choose a sample.
    """
    if source is None:
        from gpureplay_tui.app.picker import SamplePicker

        _require_terminal()
        if (source := SamplePicker().run()) is None:
            return
    recording, _ = open_recording(source)
    arrays = read_inputs(inputs, [recording])
    session = Session(recording, locate(source).resolve().name, arrays, gpu=gpu, faults=faults)
    _require_terminal()

    from gpureplay_tui.app.app import DebuggerApp

    app = DebuggerApp(session)
    app.run()
    sys.exit(app.return_code)


def _require_terminal() -> None:
    if not sys.stdin.isatty():
        raise InputError("gpureplay-tui needs a terminal; in a script, use `gpureplay replay`")


def main() -> None:
    common.run_command(tui, "gpureplay-tui")
