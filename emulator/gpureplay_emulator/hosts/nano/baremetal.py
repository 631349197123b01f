"""The C replayer as AArch64 firmware, on an emulated board: a core, a timer, a GIC and the GPU."""

import io
from typing import Any

from elftools.elf.elffile import ELFFile
from unicorn import UC_ARCH_ARM64, UC_HOOK_INSN, UC_MODE_ARM, UC_PROT_ALL, Uc, arm64_const

from gpureplay.device import PAGE_SIZE, Device
from gpureplay.errors import GpuReplayError, InputError
from gpureplay_emulator.hosts.nano.boards import Board
from gpureplay_emulator.hosts.nano.target import Target, host_address
from gpureplay_emulator.memory import PhysicalMemory, zeroed

_FIRMWARE_ROOM = 1 << 30
_SPINNING_AFTER, _SPIN_NS = 64, 10_000
_TRANSLATION_CACHE = 16 << 20  # Unicorn would reserve a gigabyte.
_TICKS_PER_SECOND = 10**9
_TIMER_INTERRUPT = 27
_GICD_CTLR, _ISENABLER, _ICENABLER, _ISPENDR, _ITARGETSR = 0x000, 0x100, 0x180, 0x200, 0x800
_GICC_CTLR, _GICC_PMR = 0x1000, 0x1004
_BANK_SIZE = 0x80
# The generic timer's system registers have CRn 14. These are their CRm and op2.
_TIMER_CRN = 14
_CNTFRQ, _CNTV_CTL, _CNTV_CVAL = (0, 0), (3, 1), (3, 2)
_COUNTS = (0, 1), (0, 2)
# SCR_EL3 and HCR_EL2, by CRn, CRm, op0, op1 and op2: EL1 is not secure, and has 64 bits.
_BOOT_REGISTERS = {(1, 1, 3, 6, 0): 1 << 10 | 1, (1, 1, 3, 4, 0): 1 << 31}


class _Gic:
    """The part of a GIC-400 interrupt controller that decides what wakes the core from a WFI."""

    def __init__(self, device: Device, interrupts: tuple[int, ...]) -> None:
        self._device = device
        self._interrupts = interrupts
        self._enabled = 0
        self._written = dict.fromkeys(range(_ITARGETSR, _ITARGETSR + 32), 1)

    def reaches_core(self, interrupt: int) -> bool:
        gates = (_GICD_CTLR, _GICC_CTLR, _GICC_PMR, _ITARGETSR + interrupt)
        return bool(self._enabled >> interrupt & 1) and all(map(self._written.get, gates))

    def read(self, _: Uc, offset: int, size: int, data: None) -> int:
        if not 0 <= offset - _ISPENDR < _BANK_SIZE:
            return self._written.get(offset, 0)
        lines = self._device.wait_for_interrupt(0)
        pending = sum({1 << number for n, number in enumerate(self._interrupts) if lines >> n & 1})
        return pending >> 8 * (offset - _ISPENDR) & 0xFFFF_FFFF

    def write(self, _: Uc, offset: int, size: int, value: int, data: None) -> None:
        if 0 <= offset - _ISENABLER < _BANK_SIZE:
            self._enabled |= value << 8 * (offset - _ISENABLER)
        elif 0 <= offset - _ICENABLER < _BANK_SIZE:
            self._enabled &= ~(value << 8 * (offset - _ICENABLER))
        else:
            self._written[offset] = value


def _end_of(elf: ELFFile) -> int:
    """The first page after it."""
    segments = list(elf.iter_segments("PT_LOAD"))
    if elf["e_machine"] != "EM_AARCH64" or elf["e_type"] != "ET_EXEC" or not segments:
        raise InputError("the firmware is no static AArch64 executable")
    end = max(s["p_paddr"] + max(s["p_memsz"], s["p_filesz"]) for s in segments)
    if end > _FIRMWARE_ROOM:
        raise InputError(f"the firmware ends at {end:#x}; link it below {_FIRMWARE_ROOM:#x}")
    if any(s["p_offset"] + s["p_filesz"] > elf.stream_len for s in segments):
        raise InputError("the firmware's file is cut short")
    return int(end + -end % PAGE_SIZE)


class BareMetal(Target):
    """Runs firmware, which gets all the GPU's RAM. Its instructions take no emulated time."""

    def __init__(self, firmware: bytes, board: Board, device: Device, ram: PhysicalMemory) -> None:
        elf = ELFFile(io.BytesIO(firmware))
        super().__init__(base=0, reserved=_end_of(elf))
        self._device = device
        self._board = board
        self._gic = _Gic(device, board.interrupts)
        self._timer = {_CNTFRQ: _TICKS_PER_SECOND, _CNTV_CTL: 0, _CNTV_CVAL: 0}
        self._last_count = self._repeats = 0
        for segment in elf.iter_segments("PT_LOAD"):
            self.view(segment["p_paddr"], segment["p_filesz"])[:] = segment.data()
        pool = ram.allocate(ram.size // PAGE_SIZE, contiguous=True)
        zeroed(2 * _TRANSLATION_CACHE)  # Raises if there is no room, where Unicorn would exit.
        self.cpu = cpu = Uc(UC_ARCH_ARM64, UC_MODE_ARM)
        cpu.ctl_set_tcg_buffer_size(_TRANSLATION_CACHE)
        cpu.mem_map_ptr(0, len(self._arena), UC_PROT_ALL, host_address(self._arena))
        cpu.mem_map_ptr(int(pool[0]), ram.size, UC_PROT_ALL, ram.bytes.ctypes.data)
        for address, size, first in board.windows:
            cpu.mmio_map(address, size, self._read_gpu, first, self._write_gpu, first)
        cpu.mmio_map(board.gic, 2 * PAGE_SIZE, self._gic.read, None, self._gic.write, None)
        cpu.hook_add(UC_HOOK_INSN, self._read_timer, aux1=arm64_const.UC_ARM64_INS_MRS)
        cpu.hook_add(UC_HOOK_INSN, self._write_timer, aux1=arm64_const.UC_ARM64_INS_MSR)
        for register, bits in _BOOT_REGISTERS.items():
            cpu.reg_write(arm64_const.UC_ARM64_REG_CP_REG, (*register, bits))
        arguments = self.mailbox_address, int(pool[0]), len(pool), self.reserve(len(pool))
        for number, value in enumerate(arguments):
            cpu.reg_write(arm64_const.UC_ARM64_REG_X0 + number, value)
        cpu.reg_write(arm64_const.UC_ARM64_REG_PC, elf["e_entry"])

    def run_until_idle(self) -> None:
        """Unicorn comes back at each WFI."""
        self.cpu.emu_start(self.cpu.reg_read(arm64_const.UC_ARM64_REG_PC), 0)

    def _serve(self) -> None:
        self.run_until_idle()
        while self.mailbox.posted:
            self.await_interrupt()
            self.run_until_idle()

    def await_interrupt(self) -> None:
        if self._timer[_CNTV_CTL] != 1 or not self._gic.reaches_core(_TIMER_INTERRUPT):
            raise GpuReplayError("the firmware waits in WFI, with no timer that is sure to wake it")
        left = max(0, self._timer[_CNTV_CVAL] - self._device.now_ns())
        if all(map(self._gic.reaches_core, self._board.interrupts)):
            self._device.wait_for_interrupt(left)
        else:
            self._device.sleep(left)

    def _read_gpu(self, _: Uc, offset: int, size: int, first: int) -> int:
        return self._device.read_register(first + offset)

    def _write_gpu(self, _: Uc, offset: int, size: int, value: int, first: int) -> None:
        self._device.write_register(first + offset, value)

    def _read_timer(self, cpu: Uc, register: int, system: Any, data: None) -> bool:
        if system.crn == _TIMER_CRN:
            name = system.crm, system.op2
            cpu.reg_write(register, self._count() if name in _COUNTS else self._timer.get(name, 0))
        return bool(system.crn == _TIMER_CRN)

    def _count(self) -> int:
        """Time passes for firmware that does nothing but look at it."""
        self._repeats = self._repeats + 1 if self._device.now_ns() == self._last_count else 0
        if self._repeats > _SPINNING_AFTER:
            self._device.sleep(_SPIN_NS)
        self._last_count = self._device.now_ns()
        return self._last_count

    def _write_timer(self, cpu: Uc, register: int, system: Any, data: None) -> bool:
        if system.crn == _TIMER_CRN:
            self._timer[system.crm, system.op2] = system.val
        return bool(system.crn == _TIMER_CRN)
