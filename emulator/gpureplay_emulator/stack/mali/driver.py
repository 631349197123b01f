"""A Mali kernel driver in the manner of Arm's kbase: bring-up, memory, jobs and interrupts."""

from bisect import bisect_right
from collections import deque
from typing import NoReturn

from gpureplay.device import PAGE_SIZE, Bytes, Device, Pages, read_pages, write_pages
from gpureplay.families import Chip
from gpureplay.families.family import Permission
from gpureplay.families.mali import page_table
from gpureplay.families.mali import registers as reg
from gpureplay.families.mali.codes import (
    AddressMode,
    CacheFlush,
    GpuCommand,
    JobCommand,
    Line,
    MmuCommand,
)
from gpureplay.families.mali.diagnosis import diagnose
from gpureplay.families.mali.interface import Mali
from gpureplay.families.registers import WORD_MASK
from gpureplay.text import format_duration
from gpureplay_emulator.stack.backend import GpuError

_SLOT = 1
_SLOT_DEPTH = 2
"""A slot runs one chain, and holds the next in its NEXT registers."""
_FIRST_ADDRESS = 0x1000_0000
_TIMEOUT_NS = 5 * 10**9
_POLL_NS = 1_000

_GPU_EVENTS = reg.GPU_FAULT.mask | reg.RESET_COMPLETED.mask | reg.POWER_CHANGED_ALL.mask
_WRITE_BACK, _LPAE_WRITE_BACK = 0x8D, 0x4D
_TRANSLATION = reg.ADDRESS_MODE.insert(AddressMode.AARCH64_4K) | reg.WALK_POLICY[0].insert(2)
_JOB_CONFIG = (
    reg.START_FLUSH.insert(CacheFlush.CLEAN_INVALIDATE)
    | reg.END_FLUSH.insert(CacheFlush.CLEAN_INVALIDATE)
    | reg.THREAD_PRIORITY.insert(8)
)


class MaliDriver:
    """Uses job slot 1 and address space 0. Creating it brings the GPU up."""

    def __init__(self, device: Device, chip: Chip) -> None:
        assert isinstance(chip.family, Mali)
        self._device = device
        self._format = chip.family.table_format
        self._starts: list[int] = []
        self._pages: list[Pages] = []
        self._next_address = _FIRST_ADDRESS
        self._mappings_changed = False
        self._queue: deque[int] = deque()
        self._in_slot = 0
        self._failure: str | None = None

        register, expected = chip.identity
        if (found := device.read_register(register)) != expected:
            raise GpuError(f"the GPU identifies itself as {found:#x}, not {expected:#x}")
        self._cores = self._get("SHADER_PRESENT_LO")
        self._reset()
        self._power_up()
        self._table = page_table.MaliPageTable(device, self._format)
        self._enable_translation()

    def map(self, size: int, permission: Permission) -> int:
        """Map zeroed pages. An unmapped one follows them, so that an overrun faults."""
        address = self._next_address
        try:
            pages = self._device.allocate_pages(size // PAGE_SIZE)
        except MemoryError as error:
            raise GpuError(f"out of GPU memory: {error}") from None
        self._table.map(address, pages, permission, page_table.INNER_SHAREABLE)
        self._starts.append(address)
        self._pages.append(pages)
        self._next_address += size + PAGE_SIZE
        self._mappings_changed = True
        return address

    def read(self, address: int, size: int) -> bytes:
        return read_pages(self._device, *self._locate(address), size)

    def write(self, address: int, data: Bytes) -> None:
        write_pages(self._device, *self._locate(address), data)

    def submit(self, chain: int) -> None:
        """Queue the chain of jobs at an address, without waiting for it."""
        self._settle()
        self._queue.append(chain)
        self._fill_slot()

    def wait(self) -> None:
        self._settle()
        while self._in_slot:
            self._await_interrupt()
            self._fill_slot()

    def close(self) -> None:
        """Stop the GPU, and give back its memory."""
        if self._pages:
            self._reset()
            while self._pages:
                self._device.free_pages(self._pages.pop())
            self._table.release()
        self._failure = "the context is closed"

    def _reset(self) -> None:
        self._set("GPU_IRQ_CLEAR", WORD_MASK)
        self._set("GPU_COMMAND", GpuCommand.SOFT_RESET)
        self._set("GPU_IRQ_MASK", _GPU_EVENTS)
        self._await_interrupt()
        self._set("JOB_IRQ_MASK", WORD_MASK)
        self._set("MMU_IRQ_MASK", WORD_MASK)

    def _power_up(self) -> None:
        for domain, units in (("L2", self._get("L2_PRESENT_LO")), ("SHADER", self._cores)):
            self._set(f"{domain}_PWRON_LO", units)
            self._await_interrupt()
            if self._get(f"{domain}_READY_LO") != units:
                self._fail(f"the {domain} power domain did not come up")

    def _enable_translation(self) -> None:
        self._set_pair("AS0_TRANSTAB", self._table.root | self._format.root_flags)
        lpae = self._format is page_table.LPAE
        self._set("AS0_MEMATTR_LO", _LPAE_WRITE_BACK if lpae else _WRITE_BACK)
        self._set("AS0_TRANSCFG_LO", AddressMode.LEGACY if lpae else _TRANSLATION)
        self._command_mmu(MmuCommand.UPDATE)

    def _settle(self) -> None:
        """One flush covers all the mappings made since the last."""
        if self._failure is not None:
            raise GpuError(self._failure)
        if self._mappings_changed:
            self._mappings_changed = False
            self._set_pair("AS0_LOCKADDR", reg.LOCK_SIZE.insert(page_table.ADDRESS_BITS - 1))
            self._command_mmu(MmuCommand.LOCK)
            self._command_mmu(MmuCommand.FLUSH_PT)

    def _command_mmu(self, command: MmuCommand) -> None:
        self._set("AS0_COMMAND", command)
        deadline = self._device.now_ns() + _TIMEOUT_NS
        while reg.MMU_BUSY.extract(self._get("AS0_STATUS")):
            if self._device.now_ns() > deadline:
                self._fail(f"the MMU does not finish its {command.name} command")
            self._device.sleep(_POLL_NS)

    def _fill_slot(self) -> None:
        while self._queue and self._in_slot < _SLOT_DEPTH:
            self._set_pair(f"JS{_SLOT}_HEAD_NEXT", self._queue.popleft())
            self._set(f"JS{_SLOT}_AFFINITY_NEXT_LO", self._cores)
            self._set(f"JS{_SLOT}_CONFIG_NEXT", _JOB_CONFIG)
            self._set(f"JS{_SLOT}_FLUSH_ID_NEXT", self._get("LATEST_FLUSH"))
            self._set(f"JS{_SLOT}_COMMAND_NEXT", JobCommand.START)
            self._in_slot += 1
            # A CPU takes a raised interrupt at once. This is where that can happen.
            self._handle(self._device.wait_for_interrupt(0))

    def _await_interrupt(self) -> None:
        lines = self._device.wait_for_interrupt(_TIMEOUT_NS)
        if not lines:
            self._fail(f"no interrupt within {format_duration(_TIMEOUT_NS)}")
        self._handle(lines)

    def _handle(self, lines: int) -> None:
        if lines & 1 << Line.MMU:
            self._fail("a page fault")
        if lines & 1 << Line.GPU:
            self._acknowledge(Line.GPU, failures=reg.GPU_FAULT.mask)
        if lines & 1 << Line.JOB:
            self._acknowledge(Line.JOB, failures=reg.JOB_FAILED[_SLOT].mask)
            # One interrupt may stand for two chains, so count those that are left.
            state = self._get("JOB_IRQ_JS_STATE") >> _SLOT
            self._in_slot = (state & 1) + (state >> 16 & 1)

    def _acknowledge(self, line: Line, failures: int) -> None:
        events = self._get(f"{line.name}_IRQ_STATUS")
        if events & failures:
            self._fail(f"{line.name}_IRQ_STATUS is {events:#x}")
        self._set(f"{line.name}_IRQ_CLEAR", events)

    def _fail(self, symptom: str) -> NoReturn:
        diagnosis = diagnose(self._device.read_register)
        self._failure = f"the GPU failed: {diagnosis.cause if diagnosis else symptom}"
        raise GpuError(self._failure)

    def _locate(self, address: int) -> tuple[Pages, int]:
        if self._failure is not None:
            raise GpuError(self._failure)
        index = bisect_right(self._starts, address) - 1
        return self._pages[index], address - self._starts[index]

    def _get(self, name: str) -> int:
        return self._device.read_register(reg.REGISTERS.offset(name))

    def _set(self, name: str, value: int) -> None:
        self._device.write_register(reg.REGISTERS.offset(name), int(value))

    def _set_pair(self, name: str, value: int) -> None:
        self._set(f"{name}_LO", value & WORD_MASK)
        self._set(f"{name}_HI", value >> 32)
