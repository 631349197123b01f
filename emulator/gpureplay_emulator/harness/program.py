"""Runs an unmodified OpenCL, Vulkan or GLES program on an emulated GPU.

The names in `__all__` are the public interface.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import cast

from attrs import frozen

from gpureplay.device import Device
from gpureplay.errors import InputError
from gpureplay.families import DEFAULT_CHIP, find_chip
from gpureplay.files import read_bytes
from gpureplay.text import count, suggest
from gpureplay_emulator.drivers.driver import FAILED, GpuError, StrayAccessError
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_emulator.harness.devices import create_device_on, emulation_of
from gpureplay_emulator.harness.live_faults import LiveFaults
from gpureplay_emulator.hosts.compiler import require
from gpureplay_emulator.hosts.mesa.kernel import Watcher
from gpureplay_emulator.hosts.mesa.process import Stream, Streams, run
from gpureplay_emulator.hosts.mesa.ram import SharedRam
from gpureplay_emulator.hosts.qemu import program as in_guest
from gpureplay_emulator.hosts.qemu.bus import GpuBus
from gpureplay_emulator.hosts.qemu.families import soc_of
from gpureplay_emulator.hosts.qemu.ram import GuestRam
from gpureplay_emulator.memory import RAM_SIZE, PhysicalMemory, affordable
from gpureplay_emulator.shader.cache import ShaderCache
from gpureplay_emulator.shader.engine import Engine

__all__ = ["ProgramRun", "run_program"]

DRIVERS = ("own", "linux")


@frozen
class ProgramRun:
    status: int
    """The program's exit status, or the number of the signal that ended it, negated."""
    jobs: int
    cycles: int
    failures: tuple[str, ...]
    """Each job that faulted, hung or was refused, in words; or the lines that Linux logged."""


def to_stderr(message: str) -> None:
    print(f"gpureplay: {message}", file=sys.stderr, flush=True)


class Rig:
    """A GPU on RAM that a program can reach, with faults armed."""

    def __init__(
        self,
        gpu: str,
        memory: PhysicalMemory,
        faults: Iterable[str],
        engine: Engine,
        report: Callable[[str], None],
    ) -> None:
        self.chip, self._report = find_chip(gpu), report
        self.gpu = create_device_on(memory, self.chip.name, engine)
        self.faults = LiveFaults(self.gpu, self.chip, faults, self._struck)
        self.device = cast("Device", self.faults)
        self.failures: list[str] = []

    def fail(self, message: str) -> None:
        self.failures.append(message)
        self._report(message)

    def summary(self, status: int) -> ProgramRun:
        for spec in self.faults.waiting:
            ran = f"{count(self.faults.jobs, 'job')} in {self.gpu.cycles:,} cycles"
            self._report(f"the fault '{spec}' never struck: the program ran {ran}")
        return ProgramRun(status, self.faults.jobs, self.gpu.cycles, tuple(self.failures))

    def _struck(self, spec: FaultSpec, effect: str) -> None:
        self._report(f"{spec} struck: {effect}")


class Bench(Rig, Watcher):
    """For our own driver. It puts what goes wrong there into words."""

    def __init__(
        self, gpu: str, faults: Iterable[str], engine: Engine, report: Callable[[str], None]
    ) -> None:
        self.ram = SharedRam()
        super().__init__(gpu, self.ram.memory, faults, engine, report)
        self._jobs_before: int | None = None
        """While the driver has a job, how many had been started before it."""

    def before_job(self) -> None:
        self._jobs_before = self.faults.jobs

    def after_job(self) -> None:
        self._jobs_before = None

    def job_failed(self, error: GpuError) -> None:
        started = self._jobs_before is not None and self.faults.jobs > self._jobs_before
        where = f"job {self.faults.jobs - 1}" if started else f"before job {self.faults.jobs}"
        inside = emulation_of(self.chip).create_readers().hardware.status(self.gpu).explanation
        cause = str(error).removeprefix(FAILED)
        if isinstance(error, StrayAccessError):
            self.fail(f"{where}: {inside or cause}; the job runs on")
        else:
            self.fail("; ".join(filter(None, (f"{where}: {cause}", inside, "resetting the GPU"))))

    def refused(self, reason: str) -> None:
        self.fail(f"the program submitted {reason}")

    def advise(self, advice: str) -> None:
        self._report(advice)


def check_driver(driver: str) -> None:
    if driver not in DRIVERS:
        raise InputError(f"there is no driver '{driver}'; {suggest(driver, DRIVERS)}")


def run_program(
    command: Sequence[str],
    *,
    gpu: str = DEFAULT_CHIP,
    driver: str = "own",
    faults: Iterable[str] = (),
    report: Callable[[str], None] = to_stderr,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    shaders: ShaderCache | None = None,
) -> ProgramRun:
    """Run a program until it ends, and then end whatever it started.

    `report` is told of each fault and failure as it happens. The streams are files or
    descriptors, and are ours by default. The `driver` is our "own", or "linux" in a guest.
    """
    if isinstance(command, str) or not command:
        raise InputError("a command is a list: the program, and then its arguments")
    check_driver(driver)
    engine = Engine(None, None, shaders)
    streams = Streams(stdin=stdin, stdout=stdout, stderr=stderr)
    if driver == "linux":
        ram = GuestRam(in_guest.RAM_SIZE)
        rig = Rig(gpu, ram.memory, faults, engine, report)
        bus = GpuBus(soc_of(rig.chip), rig.gpu, rig.device)
        return rig.summary(in_guest.run(command, rig.chip, ram, bus, rig.fail, **streams))
    bench = Bench(gpu, faults, engine, report)
    return bench.summary(run(command, bench.device, bench.chip, bench.ram, bench, **streams))


def run_firmware(path: Path, gpu: str, faults: Iterable[str], report: Callable[[str], None]) -> int:
    """Run an ELF file on the bare-metal board, and return its exit status."""
    require("running firmware", "nano", "unicorn")
    from gpureplay_emulator.hosts.nano import firmware

    def write(text: bytes) -> None:
        sys.stdout.buffer.write(text)
        sys.stdout.flush()

    rig = Rig(gpu, PhysicalMemory(affordable(RAM_SIZE)), faults, Engine(), report)
    board = emulation_of(rig.chip).board
    status = firmware.run_firmware(read_bytes(path), board, rig.device, rig.gpu.ram, write)
    return rig.summary(status).status
