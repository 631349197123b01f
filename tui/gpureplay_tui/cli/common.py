"""What all commands share: options, output, errors and exit statuses."""

import errno
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from gpureplay import DivergedError, GpuReplayError, RecordingError
from gpureplay.families import CHIPS
from gpureplay.text import printable
from gpureplay_tui import exits

HELP_OPTIONS = {"help_option_names": ["-h", "--help"]}

input_option = click.option(
    "-i",
    "--input",
    "inputs",
    multiple=True,
    metavar="INPUT",
    help="FILE.npz, or NAME=FILE (.npy, .csv, a picture or raw bytes). Repeatable.",
)
fault_option = click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="SPEC",
    help="KIND@job=N[,KEY=VALUE]...[,persistent]; `gpureplay faults` lists the kinds. Repeatable.",
)
gpu_option = click.option("--gpu", metavar="CHIP", help=f"The chip to emulate: {', '.join(CHIPS)}.")
driver_option = click.option(
    "--driver",
    type=click.Choice(["own", "linux"], case_sensitive=False),
    default="own",
    help="For a program: gpureplay's own, or Linux's in a guest (see `setup linux`).",
)
key_option = click.option(
    "--key", type=Path, metavar="PUBLIC", help="Refuse a file that lacks this key's signature."
)
redundant_option = click.option(
    "--redundant", is_flag=True, help="Run everything twice, and a third time if the two differ."
)
checkpoint_every_option = click.option(
    "--checkpoint-every",
    type=click.IntRange(1),
    metavar="N",
    help="Take a checkpoint every N jobs, to recover or resume from.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
version_option = click.version_option(package_name="gpureplay", message="gpureplay %(version)s")


def say(text: str) -> None:
    click.echo(printable(text))


def say_table(rows: Sequence[Sequence[str]], *, numbers: bool = False) -> None:
    """Print rows in aligned columns. With `numbers`, all but the first are flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        cells = map(str.rjust if numbers else str.ljust, others, widths[1:])
        say("  ".join([first.ljust(widths[0]), *cells]).rstrip())


def warn(text: str) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))), err=True)


def run_command(command: click.Command, name: str) -> None:
    """Run, and turn our own errors into a line or two and an exit status. `launch` has the rest."""
    streams = sys.stdout, sys.stderr
    try:
        status = command.main(prog_name=name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = exits.WRONG_USAGE
    except click.UsageError as error:
        where = error.ctx.command_path if error.ctx else name
        warn(f"error: {error.format_message()}\nTry '{where} --help'.")
        status = exits.WRONG_USAGE
    except GpuReplayError as error:
        warn(f"error: {error}")
        status = _status(error)
    except click.Abort:
        warn("interrupted")
        status = exits.INTERRUPTED
    except SystemExit:
        if sys.stdout is streams[0]:
            raise
        # Click answers a closed pipe by wrapping the streams, and exiting with a divergence's 1.
        sys.stdout, sys.stderr = streams
        raise BrokenPipeError(errno.EPIPE, "the output's pipe was closed") from None
    sys.exit(status)


def _status(error: GpuReplayError) -> int:
    if isinstance(error, DivergedError):
        return exits.DIVERGED
    if exits.is_shortage(error.__cause__):
        return exits.SYSTEM_FAILED
    return exits.REFUSED if isinstance(error, RecordingError) else exits.WRONG_USAGE
