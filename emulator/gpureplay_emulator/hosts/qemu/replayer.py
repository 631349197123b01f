"""The C replayer in the guest's kernel or in its TEE, and a client that calls it from outside."""

import ctypes
import errno
import hashlib
import os
from collections.abc import Mapping

from gpureplay.device import Bytes
from gpureplay.errors import RecordingError
from gpureplay.nano import image
from gpureplay.recording.model import Recording, Role
from gpureplay.text import format_size
from gpureplay_emulator.board import EmulatedGpu
from gpureplay_emulator.hosts.nano.client import require_accepted
from gpureplay_emulator.hosts.nano.mailbox import COMMANDS, EVENTS, VERDICTS, Call, Report
from gpureplay_emulator.hosts.qemu import build, tee
from gpureplay_emulator.hosts.qemu.bus import GpuBus
from gpureplay_emulator.hosts.qemu.channels import Name, Queues, take
from gpureplay_emulator.hosts.qemu.families import soc_of
from gpureplay_emulator.hosts.qemu.guest import Guest
from gpureplay_emulator.hosts.qemu.initramfs import debian_modules
from gpureplay_emulator.hosts.qemu.installation import find_folder, find_linux
from gpureplay_emulator.hosts.qemu.machine import Boot
from gpureplay_emulator.hosts.qemu.ram import GPU_POOL_SIZE, LARGEST_RAM, PRIVATE_SIZE, GuestRam

_RAM_FOR_LINUX = 320 << 20
_COPIES = {Role.INPUT: 2, Role.WEIGHT: 2, Role.OUTPUT: 1, Role.STATE: 4}
"""How many a session may hold of a buffer. New data arrives before the old is freed."""
_BOOKKEEPING = 256
"""At most, in bytes, for each region and each buffer."""
_CODE_SIZE = 8


def ram_for(recording: Recording, flat: bytes, mapped: int, *, secure: bool) -> GuestRam:
    """Raises `RecordingError` if the recording, with its image `flat`, cannot fit."""
    pages = mapped + image.page_tables_size(recording)
    copies = len(flat) + sum(_COPIES[buffer.role] * buffer.size for buffer in recording.buffers)
    copies += _BOOKKEEPING * (image.regions_needed(recording) + len(recording.buffers))
    # The agent holds a call's data too.
    in_kernel = pages + copies + max([len(flat), *(buffer.size for buffer in recording.buffers)])
    limits = (
        [("the GPU's pages", pages, GPU_POOL_SIZE), ("its image and buffers", copies, PRIVATE_SIZE)]
        if secure
        else [("its pages, image and buffers", in_kernel, LARGEST_RAM - _RAM_FOR_LINUX)]
    )
    for what, needed, room in limits:
        if needed > room:
            place = "secure RAM; try --nano kernel" if secure else "guest; try --nano baremetal"
            raise RecordingError(
                f"the recording needs {format_size(needed)} for {what}, over the limit of "
                f"{format_size(room)} in the board's {place}"
            )
    return GuestRam(_RAM_FOR_LINUX + in_kernel)


def boot(
    recording: Recording,
    flat: bytes,
    gpu: EmulatedGpu,
    ram: GuestRam,
    pin: str | None,
    *,
    secure: bool,
) -> Guest:
    """A guest with the replayer in it. In the TEE it is always pinned, by default to `flat`."""
    folder = find_folder("tee") if secure else None
    linux, chip, firmware = find_linux(), recording.chip, None
    if folder:
        firmware = tee.firmware(linux, folder, chip, pin or hashlib.sha256(flat).hexdigest())
        modules, settings = debian_modules(linux, ["optee"]), ""
    else:
        modules = {"gpunano.ko": build.replayer_module(linux, chip, pin)}
        settings = f"max_megabytes={ram.size >> 20}"
    files = {**modules, "bin/agent": build.agent(linux, chip, "optee" if secure else "linux")}
    bus = GpuBus(soc_of(chip), gpu)
    guest = Guest(linux, ram, bus, Boot(files, firmware=firmware))
    guest.load_modules(modules, settings)
    return guest


class GuestClient:
    """What `Client` is to the other deployments. Each call goes through guest/agent.c."""

    def __init__(self, guest: Guest, recording: Recording) -> None:
        self.guest, self._recording = guest, recording
        self.report = Report()
        self._pipe = guest.channels[Name.IN] = guest.channels[Name.OUT] = Queues()
        guest.require("{ agent </dev/board-in >/dev/board-out 2>/dev/console || poweroff -f; } &")

    def load(self, flat: bytes) -> None:
        """Raises `RecordingError` if the C verifier refuses the image."""
        verdict = tuple(VERDICTS)[self._ask("LOAD", data=flat)]
        require_accepted(verdict, self.report)

    def call(self, request: str, argument: int = 0) -> str:
        # So that a job is still running, for a fault to strike, after the step that starts it.
        self.guest.pauses_after_writes = request == "STEP"
        event = EVENTS[self._ask(request, argument)]
        self.guest.pauses_after_writes = False
        return event

    def supply(self, given: Mapping[str, memoryview]) -> None:
        for index, buffer in enumerate(self._recording.buffers):
            if buffer.name in given or buffer.role is Role.INPUT:
                # No data at all would stand for the default.
                data = (given[buffer.name] or b"\0") if buffer.name in given else b""
                self._ask("WRITE", index, data)

    def read(self, name: str) -> bytes:
        buffer = self._recording.buffer(name)
        self._ask("READ", self._recording.buffers.index(buffer), size=buffer.size)
        return self._receive(buffer.size)

    def hang_up(self) -> None:
        """End the agent, and so its session. The guest runs on."""
        self._pipe.has_ended = True
        self.guest.require("wait")

    def _ask(self, command: str, argument: int = 0, data: Bytes = b"", size: int = 0) -> int:
        call = Call(size=size or len(data), argument=argument)
        self._pipe.to_guest += COMMANDS.index(command).to_bytes(_CODE_SIZE, "little") + bytes(call)
        self._pipe.to_guest += data
        answer = self._receive(_CODE_SIZE + ctypes.sizeof(Call))
        call = Call.from_buffer_copy(answer, _CODE_SIZE)
        self.report = call.report
        if (error := int.from_bytes(answer[:_CODE_SIZE], "little")) == errno.ENOMEM:
            raise MemoryError("the C replayer was refused the memory that it asked for")
        if error:
            raise self.guest.failure(f"the C replayer refuses {command}: {os.strerror(error)}")
        return int(call.reply)

    def _receive(self, size: int) -> bytes:
        self.guest.run_until(lambda: len(self._pipe.from_guest) >= size)
        return take(self._pipe.from_guest, size)
