"""Runs a program with the device, from its start to the end of its last process."""

import math
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias, TypedDict

from gpureplay.device import PAGE_SIZE, Device
from gpureplay.errors import InputError
from gpureplay.families import Chip
from gpureplay.recorder.tap import Tap
from gpureplay_emulator.hosts.mesa import surroundings
from gpureplay_emulator.hosts.mesa.architecture import examine, native_advice
from gpureplay_emulator.hosts.mesa.families import drm_family
from gpureplay_emulator.hosts.mesa.installation import find_installation
from gpureplay_emulator.hosts.mesa.kernel import Kernel, Watcher
from gpureplay_emulator.hosts.mesa.ram import SharedRam
from gpureplay_emulator.hosts.mesa.server import Server
from gpureplay_emulator.hosts.nano.port_server import RAM_SETTING, SOCKET_SETTING, PortServer

Stream: TypeAlias = int | IO[Any] | None

_SECONDS_TO_TIDY = 1


class Streams(TypedDict):
    stdin: Stream
    stdout: Stream
    stderr: Stream


def run(
    command: Sequence[str],
    device: Device,
    chip: Chip,
    ram: SharedRam,
    watcher: Watcher,
    *,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    timeout: float = math.inf,
) -> int:
    """Return the exit status, or the number of the signal that ended it, negated.

    After `timeout` seconds, or an error in the watcher, the program is killed and this raises.
    """
    if sys.platform != "linux" or resource.getpagesize() != PAGE_SIZE:
        raise InputError("running a program needs Linux, with pages of 4 KB")
    family, installation = drm_family(chip), find_installation()
    with ExitStack() as stack:
        # Only its owner can enter it, which keeps the socket private.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpureplay-")))
        settings = surroundings.prepare(folder, family, installation)
        program = examine(command, settings.get("PATH"), installation)
        settings["GPUREPLAY_DRM_SOCKET"] = address = stack.enter_context(_socket_address(folder))
        driver = family.driver(device, chip)
        kernel = Kernel(device, driver, family.file.read_parameters(device), ram, watcher)
        port = _serve_port(f"{address}-port", settings, kernel, chip, ram)
        server = Server(address, kernel, family.file, port)
        stack.callback(_kill_processes_of, folder)
        try:
            process = subprocess.Popen(
                program.command,
                executable=program.path,
                env=settings,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                close_fds=False,  # What we inherited is the program's. Our own files close anyway.
            )
        except OSError as error:
            server.close()
            raise InputError(f"cannot start {command[0]}: {error.strerror}") from error
        status = _serve(server, process, timeout)
        sought = program.links_native_gpu_library or surroundings.was_sought_natively(folder)
        if not (kernel.was_used or port.was_used) and (sought or (status and not installation)):
            watcher.advise(native_advice(family.file.NAME, installation))
        return status


def _serve_port(
    address: str, settings: dict[str, str], kernel: Kernel, chip: Chip, ram: SharedRam
) -> PortServer:
    """For a program that brings the C replayer, in place of Mesa."""

    def obstacle() -> str | None:
        if isinstance(kernel.device, Tap):
            return "a program with the C replayer cannot be recorded; use its image as it is"
        return "Mesa has used the GPU in this run" if kernel.was_used else None

    settings |= {SOCKET_SETTING: address, RAM_SETTING: ram.path}
    advise = kernel.watcher.advise
    return PortServer(address, kernel.device, chip, ram.memory, obstacle, kernel.reset, advise)


def _serve(server: Server, process: subprocess.Popen[bytes], timeout: float) -> int:
    with ExitStack() as stack:
        stack.callback(process.wait)
        stack.callback(process.kill)
        stack.callback(server.close)
        ended = os.pidfd_open(process.pid)
        stack.callback(os.close, ended)
        try:
            server.serve_until(ended, time.monotonic_ns() + timeout * 1e9)
        except KeyboardInterrupt:  # The terminal has told the program too.
            server.close()
            select.select([ended], [], [], _SECONDS_TO_TIDY)
            raise
    return process.returncode


@contextmanager
def _socket_address(folder: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, which the folder's own might exceed."""
    fd = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/{os.getpid()}/fd/{fd}/socket"
    finally:
        os.close(fd)


def _kill_processes_of(folder: Path) -> None:
    """They are known by their environment, since an orphan is no longer our descendant."""
    mark = os.fsencode(f"{surroundings.FOLDER_SETTING}={folder}\0")
    found = True
    while found:
        found = False
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if mark in environment.read_bytes():
                    os.kill(int(environment.parent.name), signal.SIGKILL)
                    found = True
