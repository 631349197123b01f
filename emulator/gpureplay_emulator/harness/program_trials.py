"""Runs a program for the recorder: each time on a new GPU, and with scratch files of its own."""

import math
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, cast

from gpureplay.errors import InputError
from gpureplay.recorder.programs.foreign_driver import ForeignDriverObserver
from gpureplay.recorder.programs.mirror import Noise
from gpureplay.recorder.programs.observer import Observer, TrackingDevice
from gpureplay.recorder.programs.trial import Arrays, Trial
from gpureplay.recording.limits import DTYPES
from gpureplay.replayer.arrays import Array
from gpureplay.text import printable
from gpureplay_emulator.drivers.driver import GpuError
from gpureplay_emulator.drivers.memory import BufferObject
from gpureplay_emulator.harness.program import Bench, Rig, check_driver
from gpureplay_emulator.harness.program_files import Example, read_output
from gpureplay_emulator.hosts.mesa.process import Streams, run
from gpureplay_emulator.hosts.mesa.ram import SharedRam, file_offset
from gpureplay_emulator.hosts.qemu import program as in_guest
from gpureplay_emulator.hosts.qemu.bus import GpuBus
from gpureplay_emulator.hosts.qemu.families import soc_of
from gpureplay_emulator.hosts.qemu.ram import GuestRam
from gpureplay_emulator.shader.cache import ShaderCache
from gpureplay_emulator.shader.engine import Engine

_PATIENCE, _SPARE_SECONDS = 5, 30
"""A program may wait for ever on noise. It gets so many times its slowest run, and then some."""
_LINES_QUOTED = 5


class _EndedError(Exception):
    """The rest of the program's run is of no use."""


class _ObservedBench(Bench):
    def __init__(
        self, gpu: str, shaders: ShaderCache, report: Callable[[str], None], noise: Noise | None
    ) -> None:
        super().__init__(gpu, (), Engine(None, None, shaders), report)
        self.mapped_ram = SharedRam()
        """What the program maps, in place of the GPU's own RAM."""
        self.observer = Observer(cast("TrackingDevice", self.device), self.chip.family, noise)
        self._noise = noise
        self.cpu_ranges: set[tuple[int, int]] = set()

    def allocated(self, buffer: BufferObject) -> None:
        view = self.mapped_ram.memory.bytes[file_offset(buffer.physical_address) :][: buffer.size]
        self.observer.share(buffer.address, buffer.physical_address, view.data)

    def mapped(self, buffer: BufferObject) -> None:
        self.cpu_ranges.add((buffer.address, buffer.size))

    def freeing(self, buffer: BufferObject) -> None:
        self.observer.unshare(buffer.physical_address)

    def before_job(self) -> None:
        super().before_job()
        self.observer.before_job()

    def job_failed(self, error: GpuError) -> None:
        self.observer.job_failed()
        super().job_failed(error)

    def after_job(self) -> None:
        super().after_job()
        self.observer.after_job()
        _end_if_useless(self._noise, self.failures, len(self.observer.steps))

    def run(self, command: list[str], streams: Streams, timeout: float) -> int:
        return run(
            command, self.observer, self.chip, self.mapped_ram, self, **streams, timeout=timeout
        )


class _ObservedGuest(Rig):
    """The same for Linux's driver, which does not tell what the program maps."""

    def __init__(
        self, gpu: str, shaders: ShaderCache, report: Callable[[str], None], noise: Noise | None
    ) -> None:
        self._ram, self._noise = GuestRam(in_guest.RAM_SIZE), noise
        super().__init__(gpu, self._ram.memory, (), Engine(None, None, shaders), report)
        device = cast("TrackingDevice", self.device)
        self.observer = ForeignDriverObserver(device, self.chip.family, noise, self._after_job)
        self.cpu_ranges: set[tuple[int, int]] = set()

    def run(self, command: list[str], streams: Streams, timeout: float) -> int:
        bus = GpuBus(soc_of(self.chip), self.gpu, self.observer)
        guest, ready = (self.chip, self._ram, bus, self._report), self.observer.end_init
        return in_guest.run(command, *guest, on_ready=ready, **streams, timeout=timeout)

    def _after_job(self, steps: int) -> None:
        if self.observer.failure:
            self.fail(self.observer.failure)
        _end_if_useless(self._noise, self.failures, steps)


def _end_if_useless(noise: Noise | None, failures: list[str], steps: int) -> None:
    if noise and (failures or steps > noise.steps.stop):
        raise _EndedError


class Trials:
    """The run on the examples has our output streams, and what the others print is kept back."""

    def __init__(
        self,
        command: Sequence[str],
        gpu: str,
        driver: str,
        examples: Sequence[Example],
        outputs: Sequence[str],
        report: Callable[[str], None],
    ) -> None:
        self._command, self._gpu, self._report = command, gpu, report
        self._examples, self._outputs = examples, outputs
        check_driver(driver)
        self._create_bench: type[_ObservedGuest | _ObservedBench]
        self._create_bench = _ObservedGuest if driver == "linux" else _ObservedBench
        self.shaders = ShaderCache()
        self.status = 0
        """Of the latest run."""
        self._slowest = 0.0
        self._given: list[tuple[Arrays, dict[Example, bytes]]] = []

    def run(self, inputs: Arrays | None, noise: Noise | None) -> Trial:
        files = self._files_for(inputs)
        given = {example.name: example.decode(data) for example, data in files.items()}
        self._given.append((given, files))
        report = self._report if inputs is None else lambda _: None
        bench = self._create_bench(self._gpu, self.shaders, report, noise)
        with (
            tempfile.TemporaryDirectory(prefix="gpureplay-") as folder,
            tempfile.TemporaryFile() as log,
        ):
            paths = {name: Path(folder, f"output-{n}.npy") for n, name in enumerate(self._outputs)}
            for number, (example, data) in enumerate(files.items()):
                paths[example.name] = Path(folder, f"input-{number}{example.suffix}")
                paths[example.name].write_bytes(data)
            command = [_fill(argument, paths) for argument in self._command]
            self.status = self._start(command, bench, None if inputs is None else log, noise)
            found = {name: read_output(paths[name]) for name in self._outputs}
            outputs = {name: array for name, array in found.items() if array is not None}
            failure = next(iter(bench.failures), None) or _ending(self.status, log)
        failure = failure or next(filter(None, map(_complaint, found.items())), None)
        observer = bench.observer
        faulted = observer.failed_job is not None
        ending = failure, observer.jobs, faulted
        return Trial(observer.init, observer.steps, given, outputs, *ending, bench.cpu_ranges)

    def _files_for(self, inputs: Arrays | None) -> dict[Example, bytes]:
        for given, files in self._given:
            if given is inputs:  # Encoding a JPEG picture again would change it.
                return files
        return {e: e.data if inputs is None else e.encode(inputs[e.name]) for e in self._examples}

    def _start(
        self,
        command: list[str],
        bench: _ObservedBench | _ObservedGuest,
        log: IO[bytes] | None,
        noise: Noise | None,
    ) -> int:
        # Only a capture runs once, and so can take our standard input.
        stdin = subprocess.DEVNULL if self._outputs else None
        timeout = _PATIENCE * self._slowest + _SPARE_SECONDS if noise else math.inf
        began = time.monotonic()
        try:
            streams = Streams(stdin=stdin, stdout=subprocess.DEVNULL if log else None, stderr=log)
            return bench.run(command, streams, timeout)
        except (_EndedError, TimeoutError):
            return -signal.SIGKILL
        finally:
            self._slowest = max(self._slowest, time.monotonic() - began)


def check_names(command: Sequence[str], inputs: Sequence[str], outputs: Sequence[str]) -> None:
    if isinstance(command, str) or not command:
        raise InputError("a command is a list: the program, and then its arguments")
    names = [*inputs, *outputs]
    for name in names:
        if not name or "{" in name or "}" in name:
            raise InputError(f"'{name}' cannot name an input or an output")
        if names.count(name) > 1:
            raise InputError(f"'{name}' names two buffers; give each a name of its own")
        if not any(f"{{{name}}}" in argument for argument in command):
            raise InputError(f"no argument holds {{{name}}}, so the program cannot find that file")
    if inputs and not outputs:
        raise InputError("name an output too, or no input for a capture of one run")


def _fill(argument: str, paths: dict[str, Path]) -> str:
    return re.sub(r"\{([^{}]+)\}", lambda match: str(paths.get(match[1], match[0])), argument)


def _ending(status: int, log: IO[bytes]) -> str | None:
    if not status:
        return None
    how = f"exits with status {status}"
    if status < 0:
        how = f"is killed by signal {-status} ({signal.strsignal(-status)})"
    log.seek(max(0, log.seek(0, 2) - 2000))
    lines = log.read().decode(errors="replace").splitlines()[-_LINES_QUOTED:]
    return "\n  ".join([f"the program {how}", *map(printable, lines)])


def _complaint(output: tuple[str, Array | None]) -> str | None:
    name, array = output
    if array is None or not array.size:
        return f"the program writes neither an array nor raw bytes to {{{name}}}"
    if array.dtype.name not in DTYPES:
        return (
            f"the program writes {array.dtype} values to {{{name}}}, which a recording cannot "
            "hold; let it write what the GPU made as it is, or as raw bytes"
        )
    return None
