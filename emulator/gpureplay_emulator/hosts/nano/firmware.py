"""Runs a user's own firmware on the bare-metal board. It prints and ends through semihosting."""

import struct
from collections.abc import Callable
from typing import Any

from elftools.common.exceptions import ELFError
from unicorn import UC_HOOK_INTR, Uc, UcError, arm64_const

from gpureplay.device import Device
from gpureplay.errors import GpuReplayError, InputError
from gpureplay_emulator.hosts.nano.baremetal import BareMetal
from gpureplay_emulator.hosts.nano.boards import Board
from gpureplay_emulator.memory import PhysicalMemory

_SEMIHOSTING_CALL = (0xD45E_0000).to_bytes(4, "little")
_WRITE_CHARACTER, _WRITE_TEXT, _EXIT = 0x03, 0x04, 0x18
_APPLICATION_EXIT = 0x20026


def run_firmware(
    elf: bytes, board: Board, device: Device, ram: PhysicalMemory, write: Callable[[bytes], object]
) -> int:
    """Its exit status. It is entered as ports/baremetal/start.S expects."""
    try:
        machine = BareMetal(elf, board, device, ram)
    except ELFError as error:
        raise InputError(f"the firmware is not a whole ELF file: {error}") from None
    host = _Debugger(write)
    machine.cpu.hook_add(UC_HOOK_INTR, host.take_exception)
    try:
        while True:
            machine.run_until_idle()
            if host.status is not None:
                return host.status
            machine.await_interrupt()
    except UcError as error:
        cause = str(error).partition(" (")[0].lower()
        raise _crash(machine.cpu, f"{cause}; is --gpu the chip that it was built for?") from None


class _Debugger:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self.status: int | None = None

    def take_exception(self, cpu: Uc, number: int, data: Any) -> None:
        names = (
            arm64_const.UC_ARM64_REG_PC,
            arm64_const.UC_ARM64_REG_X0,
            arm64_const.UC_ARM64_REG_X1,
        )
        pc, operation, address = map(cpu.reg_read, names)
        if cpu.mem_read(pc, 4) != _SEMIHOSTING_CALL:
            raise _crash(cpu, "it took an exception, and the board delivers none")
        if operation == _WRITE_CHARACTER:
            self._write(bytes(cpu.mem_read(address, 1)))
        elif operation == _WRITE_TEXT:
            text = bytearray()
            while (character := cpu.mem_read(address + len(text), 1)) != b"\0":
                text += character
            self._write(bytes(text))
        elif operation == _EXIT:
            reason, status = struct.unpack("<2Q", cpu.mem_read(address, 16))
            self.status = status & 0xFF if reason == _APPLICATION_EXIT else 1
            cpu.emu_stop()
            return
        else:
            raise _crash(
                cpu, f"of semihosting, {operation:#x} is not SYS_WRITEC, SYS_WRITE0 or SYS_EXIT"
            )
        cpu.reg_write(arm64_const.UC_ARM64_REG_PC, pc + 4)


def _crash(cpu: Uc, cause: str) -> GpuReplayError:
    pc = cpu.reg_read(arm64_const.UC_ARM64_REG_PC)
    return GpuReplayError(f"the firmware stopped near {pc:#x}: {cause}")
