"""A V3D kernel driver in the manner of Linux's: bring-up, memory, compute jobs and interrupts."""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from typing import NoReturn

from gpureplay.device import PAGE_SIZE, Bytes, Device, Pages, read_pages, write_pages
from gpureplay.families.family import Permission, Routine, Write
from gpureplay.families.v3d import registers as reg
from gpureplay.families.v3d.interface import V3d, compute_submission, configuration
from gpureplay.families.v3d.registers import REGISTERS, Line
from gpureplay.text import format_duration
from gpureplay_emulator.stack.backend import GpuError

_TIMEOUT_NS = 5 * 10**9
_FIRST_ADDRESS = 0x2_0000
_POLL_NS = 2_000


class V3dDriver:
    """Runs one job at a time. Creating it brings the GPU up."""

    def __init__(self, device: Device, identity: tuple[int, int]) -> None:
        self._device = device
        self._family = family = V3d()
        self._starts: list[int] = []
        self._pages: list[Pages] = []
        self._next_address = _FIRST_ADDRESS
        self._mappings_changed = self._running = self._closed = False
        self._queue: deque[Sequence[int]] = deque()
        self._failure: str | None = None

        register, expected = identity
        if (found := device.read_register(register)) != expected:
            raise GpuError(f"the GPU identifies itself as {found:#x}, not {expected:#x}")
        self._table = family.page_table(device)
        self._run(family.reset(hard=False))
        self._run([*family.point_at_page_table(0, self._table.root), *configuration()])

    def map(self, size: int, permission: Permission) -> int:
        """Map zeroed pages. An unmapped one follows them, so that an overrun faults."""
        address = self._next_address
        if address + size > 1 << self._family.address_bits:
            raise GpuError("out of GPU memory: the V3D has 4 GB of addresses")
        try:
            pages = self._device.allocate_pages(size // PAGE_SIZE)
        except MemoryError as error:
            raise GpuError(f"out of GPU memory: {error}") from None
        self._table.map(address, pages, permission, 0)
        self._starts.append(address)
        self._pages.append(pages)
        self._next_address += size + PAGE_SIZE
        self._mappings_changed = True
        return address

    def read(self, address: int, size: int) -> bytes:
        return read_pages(self._device, *self._locate(address), size)

    def write(self, address: int, data: Bytes) -> None:
        write_pages(self._device, *self._locate(address), data)

    def submit(self, config: Sequence[int]) -> None:
        """Queue a job, given as the dispatcher's seven words, without waiting for it."""
        self._check()
        self._queue.append(config)
        # A CPU takes a raised interrupt at once. This is where that can happen.
        while self._start_next() and (lines := self._device.wait_for_interrupt(0)):
            self._handle(lines)

    def wait(self) -> None:
        self._check()
        self._flush_mappings()
        while self._start_next():
            if not (lines := self._device.wait_for_interrupt(_TIMEOUT_NS)):
                self._fail(f"no interrupt within {format_duration(_TIMEOUT_NS)}")
            self._handle(lines)

    def close(self) -> None:
        """Stop the GPU, and give back its memory."""
        if not self._closed:
            self._run(self._family.reset(hard=False))
            while self._pages:
                self._device.free_pages(self._pages.pop())
            self._table.release()
        self._closed, self._failure = True, "the context is closed"

    def _flush_mappings(self) -> None:
        """One flush covers all the mappings made since the last."""
        if self._mappings_changed:
            self._mappings_changed = False
            self._run(self._family.flush_translations(0))

    def _start_next(self) -> bool:
        """Return whether a job is running."""
        if self._queue and not self._running:
            self._flush_mappings()
            self._run(compute_submission(self._queue.popleft()))
            self._running = True
        return self._running

    def _handle(self, lines: int) -> None:
        if lines & 1 << Line.HUB:
            self._fail("the hub interrupted")
        events = self._device.read_register(REGISTERS.offset("CORE_INT_STS"))
        if events != reg.COMPUTE_DONE.mask:
            self._fail(f"CORE_INT_STS is {events:#x}")
        # Nothing else tells a spurious interrupt from a real one, since a job leaves no mark.
        if reg.HAS_CURRENT.extract(self._device.read_register(REGISTERS.offset("CSD_STATUS"))):
            self._fail("the interrupt came early")
        self._device.write_register(REGISTERS.offset("CORE_INT_CLR"), events)
        self._run(self._family.flush_caches())
        self._running = False

    def _run(self, routine: Routine) -> None:
        device = self._device
        for step in routine:
            if isinstance(step, Write):
                device.write_register(step.register, step.value)
                continue
            deadline = device.now_ns() + _TIMEOUT_NS
            while device.read_register(step.register) & step.mask != step.value:
                if device.now_ns() > deadline:
                    self._fail(f"{REGISTERS.name(step.register)} stays busy")
                device.sleep(_POLL_NS)

    def _fail(self, symptom: str) -> NoReturn:
        diagnosis = self._family.diagnose(self._device.read_register)
        self._failure = f"the GPU failed: {diagnosis.cause if diagnosis else symptom}"
        raise GpuError(self._failure)

    def _check(self) -> None:
        if self._failure is not None:
            raise GpuError(self._failure)

    def _locate(self, address: int) -> tuple[Pages, int]:
        self._check()
        index = bisect_right(self._starts, address) - 1
        return self._pages[index], address - self._starts[index]
