"""`gpureplay run`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from gpureplay.families import DEFAULT_CHIP
from gpureplay_tui.cli import common

_BY_SIGNAL = 128
"""A shell's status for a program that a signal ended is this plus the signal's number."""


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- PROGRAM [ARG]...", nargs=-1, required=True)
@common.gpu_option
@common.driver_option
@common.fault_option
@click.option("--check", is_flag=True, help="Then check its jobs. A finding turns status 0 into 1.")
@click.option("--firmware", is_flag=True, help="PROGRAM is an ELF file for the bare-metal board.")
def run(
    command: tuple[str, ...],
    gpu: str | None,
    driver: str,
    faults: tuple[str, ...],
    check: bool,
    firmware: bool,
) -> int:
    """Run an OpenCL, Vulkan or GLES program on an emulated GPU.

    It runs on Mesa, unmodified: see `gpureplay setup mesa`. Its streams and its exit status are
    passed on. A job that faults or hangs is explained on standard error.

    A program of your own with the C replayer in it runs too: see `gpureplay export --sources`.
    """
    from gpureplay_emulator.harness.program import run_firmware, run_program

    if check and faults:
        raise click.UsageError("Give --check or --fault, not both.")
    if firmware:
        if check or driver != "own" or len(command) > 1:
            raise click.UsageError("--firmware takes one file, and no --check or --driver.")
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's would wait for a WFI.
        try:
            return run_firmware(Path(command[0]), gpu or DEFAULT_CHIP, faults, report)
        finally:
            signal.signal(signal.SIGINT, handler)
    with tidying_up_on_signals():
        if check:
            status = _run_and_check(command, gpu or DEFAULT_CHIP, driver)
        else:
            status = run_program(
                command, gpu=gpu or DEFAULT_CHIP, driver=driver, faults=faults, report=report
            ).status
    return status if status >= 0 else _BY_SIGNAL - status


def _run_and_check(command: tuple[str, ...], gpu: str, driver: str) -> int:
    from gpureplay_emulator.harness.frontend import run_and_capture
    from gpureplay_tui.cli.debug import showing_progress
    from gpureplay_tui.debugger.commands import execute
    from gpureplay_tui.debugger.session import Session
    from gpureplay_tui.debugger.text.lines import plain

    status, recording = run_and_capture(command, gpu, driver, report)
    if recording is None:
        report("the program ran no job on the GPU, so nothing was checked")
        return status
    with showing_progress(session := Session(recording, command[0])):
        lines = execute(session, "check").lines
    report("\n".join(map(plain, lines)))
    return status or int(bool(session.report().findings or session.report().ending))


def report(message: str) -> None:
    common.warn(f"gpureplay: {message}")


@contextmanager
def tidying_up_on_signals() -> Iterator[None]:
    """Being terminated then unwinds the stack, which ends the program and removes its files."""
    fatal = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    numbers = [number for number in fatal if signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda number, _: sys.exit(_BY_SIGNAL + number))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
