"""A running guest. Watchpoints stop it at each access to the GPU or a doorbell, which we serve."""

import errno
import math
import re
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple, Self

from gpureplay.device import PAGE_SIZE
from gpureplay.errors import GpuReplayError
from gpureplay.families.registers import WORD_MASK
from gpureplay.text import printable
from gpureplay_emulator.hosts.qemu import build
from gpureplay_emulator.hosts.qemu.bus import GpuBus
from gpureplay_emulator.hosts.qemu.channels import Channel, Name, Queues, take
from gpureplay_emulator.hosts.qemu.gdb import PC
from gpureplay_emulator.hosts.qemu.installation import Linux
from gpureplay_emulator.hosts.qemu.instructions import ZERO_REGISTER, decode
from gpureplay_emulator.hosts.qemu.machine import Boot, Machine
from gpureplay_emulator.hosts.qemu.ram import RAM_BASE, SHARED_SIZE, GuestRam

PATIENCE_SECONDS = 180
"""How long a guest may run without touching the GPU or moving a byte."""

_LINEAR_MAP = 0xFFFF_0000_0000_0000
"""Where Linux sees the start of RAM."""
_DOORBELL = struct.Struct("<8x3Q")
_END_OF_COMMAND = re.compile(rb"(.*)\0(\d+)\n", re.S)
_LINES_QUOTED = 80
"""Enough to reach the first line of an oops."""


class GuestError(GpuReplayError):
    """The guest has crashed or is stuck. The message ends with its console."""


class _Request(IntEnum):
    MAPPED = 1
    UNMAPPING = 2
    TICK = 3
    READ_CHANNEL = 4
    WRITE_CHANNEL = 5
    MAKE_SECURE = 6


class _Watched(NamedTuple):
    virtual: int
    physical: int
    size: int
    secure: bool
    """Which world has it there."""
    is_doorbell: bool = False


class Guest:
    """It runs only inside `run_until`, and its clock stands still otherwise."""

    def __init__(self, linux: Linux, ram: GuestRam, bus: GpuBus, boot: Boot) -> None:
        self.ram, self.bus = ram, bus
        self._shell = Queues()
        self.channels: dict[int, Channel] = {name: Queues() for name in Name}
        self.channels[Name.SHELL] = self._shell
        self.pauses_after_writes = False
        """If set, no time passes for the GPU from a write until the next read or message."""
        self._has_two_worlds = boot.firmware is not None
        self._watched: list[_Watched] = []
        self._instructions: dict[int, int] = {}
        self._resume_at: int | None = None
        self._quiet_seconds = 0.0
        self._on_line: Callable[[str], None] | None = None
        self._console_read = 0
        files = {"board.ko": build.board_module(linux), **boot.files}
        self.machine = Machine(linux, bus.soc, ram, boot._replace(files=files))
        with self._closing_on_error():
            self._gdb = self.machine.connect()
            self._watch(_Watched(_LINEAR_MAP + ram.shared - RAM_BASE, ram.shared, 4, False, True))
            self.require("true")
            if boot.firmware:  # Not before, since loading OP-TEE writes there.
                ram.find_secure_ram(self.machine.process.pid)
                self._watch(_Watched(boot.firmware.doorbell, boot.firmware.doorbell, 4, True, True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.machine.close()

    def shell(self, command: str, timeout: float = math.inf) -> tuple[int, str]:
        """The exit status and the output of a command in BusyBox's shell."""
        script = f"{{ {command}\n}} </dev/null; printf '\\0%d\\n' $?\n"
        self._shell.to_guest += script.encode(errors="surrogateescape")
        output = self._shell.from_guest
        self.run_until(lambda: bool(_END_OF_COMMAND.fullmatch(output)), timeout)
        text, _, status = take(output, len(output)).rpartition(b"\0")
        return int(status), text.decode(errors="replace")

    def require(self, command: str) -> str:
        status, output = self.shell(command)
        if status:
            raise self.failure(f"the guest could not run `{command}`: {output.strip()}")
        return output

    def load_modules(self, names: Iterable[str], settings: str = "") -> None:
        """`settings` are for the last."""
        self.require(" && ".join(f"insmod /{name}" for name in names) + f" {settings}")

    def follow_console(self, on_line: Callable[[str], None]) -> None:
        """From now on, have each line that the guest prints there passed on, as harmless text."""
        self._on_line, self._console_read = on_line, self.machine.console_size

    def run_until(self, is_done: Callable[[], bool], timeout: float = math.inf) -> None:
        """Raises `TimeoutError` after `timeout` seconds. Any error ends the guest."""
        deadline = time.monotonic() + timeout
        with self._closing_on_error():
            while not is_done():
                self.machine.raise_only(self.bus.interrupts)
                self._gdb.resume(self._resume_at)
                while not self._wait_for_stop(deadline):
                    pass
                self._pass_console_on()
                self._serve_access()

    def failure(self, what: str) -> GuestError:
        text = self.machine.console(max(0, self.machine.console_size - 200 * _LINES_QUOTED))
        lines = text.decode(errors="replace").splitlines()[-_LINES_QUOTED:]
        ending = "Its console ends with:" if lines else "Its console is empty."
        return GuestError("\n  ".join([f"{printable(what)}. {ending}", *map(printable, lines)]))

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        if not self.machine.close.alive:
            raise GuestError("the guest has ended")
        try:
            yield
        except ConnectionError:
            failure = self.failure("the guest has ended")
            self.machine.close()
            raise failure from None
        except BaseException:
            self.machine.close()
            raise

    def _wait_for_stop(self, deadline: float) -> bool:
        began = time.monotonic()
        stopped = self._gdb.wait_for_stop(seconds=1)
        # While we are suspended, the guest is not at fault.
        self._quiet_seconds += min(time.monotonic() - began, 1)
        if self._quiet_seconds > PATIENCE_SECONDS:
            raise self.failure(f"the guest is stuck: it has done nothing for {PATIENCE_SECONDS} s")
        if began > deadline:
            raise TimeoutError
        return stopped

    def _pass_console_on(self) -> None:
        if self._on_line and self.machine.console_size > self._console_read:
            lines, newline, _ = self.machine.console(self._console_read).rpartition(b"\n")
            self._console_read += len(lines + newline)
            for line in filter(None, lines.decode(errors="replace").splitlines()):
                self._on_line(printable(line))

    def _serve_access(self) -> None:
        registers = self._gdb.registers()
        secure = self._has_two_worlds and self._gdb.is_in_secure_world()
        if (pc := registers[PC]) not in self._instructions:
            self._instructions[pc] = self._gdb.read_word(pc)
        access = decode(self._instructions[pc], registers)
        ours = (w for w in self._watched if w.secure == secure)
        watched = access and next(
            (w for w in ours if 0 <= access.address - w.virtual < w.size), None
        )
        if not access or not watched:
            word = f"{self._instructions[pc]:#010x} at {pc:#x}"
            raise self.failure(f"the board cannot carry out the guest's instruction {word}")
        address = watched.physical + access.address - watched.virtual
        value = 0 if access.register == ZERO_REGISTER else registers[access.register] & WORD_MASK
        if watched.is_doorbell:
            self._answer_doorbell(address, _Request(value), secure)
        elif access.is_load:
            value, self._quiet_seconds = self.bus.read(address, secure=secure), 0
            if access.register != ZERO_REGISTER:
                self._gdb.set_register(access.register, value)
        else:
            self.bus.write(address, value, secure=secure)
        if access.new_base:
            self._gdb.set_register(*access.new_base)
        self._resume_at = pc + 4

    def _answer_doorbell(self, address: int, request: _Request, secure: bool) -> None:
        first, second, third = _DOORBELL.unpack(self.ram.view(address, _DOORBELL.size))
        reply = self.ram.view(address + _DOORBELL.size, 8).cast("q")
        match request:
            case _Request.MAPPED if self.bus.covers(second, third):
                skipped = first % PAGE_SIZE  # A driver may reach all of each page.
                size = skipped + third + -(skipped + third) % PAGE_SIZE
                self._watch(_Watched(first - skipped, second - skipped, size, secure))
            case _Request.UNMAPPING:
                self._instructions.clear()  # A module may be about to go.
                for gone in [w for w in self._watched if w.virtual == first & -PAGE_SIZE]:
                    self._watched.remove(gone)
                    self._gdb.watch(gone.virtual, gone.size, on=False)
            case _Request.TICK:
                if not (self.pauses_after_writes and self.bus.has_written):
                    self.bus.pass_time(first)
                reply[0] = self.bus.is_busy
            case _Request.READ_CHANNEL | _Request.WRITE_CHANNEL:
                reply[0] = self._move_bytes(request, self.channels[first], second)
            case _Request.MAKE_SECURE if secure:
                self.bus.is_secure = bool(first)
                self.ram.show_pool_to_gpu(shown=self.bus.is_secure)

    def _move_bytes(self, request: _Request, channel: Channel, size: int) -> int:
        """How many bytes the guest has got, or a negative errno."""
        data = self.ram.view(self.ram.shared + PAGE_SIZE, min(size, SHARED_SIZE - PAGE_SIZE))
        received: bytes | None = b""
        try:
            if request is _Request.WRITE_CHANNEL:
                channel.write(data)
            else:
                received = channel.read(len(data))
        except OSError as error:
            return -(error.errno or errno.EIO)
        if received is None:
            return -errno.EAGAIN
        data[: len(received)] = received
        self._quiet_seconds, self.bus.has_written = 0, False
        return len(received)

    def _watch(self, watched: _Watched) -> None:
        self._watched.append(watched)
        self._gdb.watch(watched.virtual, watched.size)
