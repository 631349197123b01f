"""The GPU as the guest's CPU sees it: its registers, its interrupts, and how far it has got."""

from typing import Protocol

from gpureplay.device import PAGE_SIZE
from gpureplay_emulator.board import EmulatedGpu, is_busy, let_work
from gpureplay_emulator.hosts.qemu.families import BUSY_INTERRUPT, Soc

_POLL_NS = 1_000_000


class Registers(Protocol):
    """The GPU's own, or a stand-in that passes accesses on to it."""

    def read_register(self, offset: int) -> int: ...

    def write_register(self, offset: int, value: int) -> None: ...


class GpuBus:
    """The GPU works only while the guest is stopped, so the emulator's speed does not show.

    It gets the time that the guest says has passed, and some whenever the guest polls a register.
    """

    def __init__(self, soc: Soc, gpu: EmulatedGpu, registers: Registers | None = None) -> None:
        self.soc, self._gpu, self._registers = soc, gpu, registers or gpu
        self._read_since_write: set[int] = set()
        self.has_written = False
        """Whether the last access was a write."""
        self.is_secure = False
        """The normal world then reads zeros, writes nothing, and gets none of its interrupts."""
        self.refused = 0
        """How many accesses have met with that."""

    def covers(self, address: int, size: int) -> bool:
        constants = ((at & -PAGE_SIZE, PAGE_SIZE, 0) for at in self.soc.constants)
        blocks = (*self.soc.board.windows, *constants)
        return any(start < address + size and address < start + n for start, n, _ in blocks)

    @property
    def is_busy(self) -> bool:
        return is_busy(self._gpu)

    @property
    def interrupts(self) -> set[int]:
        lines = 0 if self.is_secure else self._gpu.raised_lines
        raised = {number for line, number in enumerate(self.soc.interrupts) if lines >> line & 1}
        return raised | {BUSY_INTERRUPT} if self.is_busy else raised

    def read(self, address: int, *, secure: bool) -> int:
        if address in self.soc.constants:
            return self.soc.constants[address]
        if (offset := self._admit(address, secure)) is None:
            return 0
        if offset in self._read_since_write:
            self.pass_time(_POLL_NS)
        self._read_since_write.add(offset)
        self.has_written = False
        return self._registers.read_register(offset)

    def write(self, address: int, value: int, *, secure: bool) -> None:
        if (offset := self._admit(address, secure)) is not None:
            self._read_since_write.clear()
            self.has_written = True
            self._registers.write_register(offset, value)

    def pass_time(self, duration_ns: int) -> None:
        let_work(self._gpu, duration_ns)

    def _admit(self, address: int, secure: bool) -> int | None:
        """The register's offset, if there is one and this world may reach it."""
        if self.is_secure and not secure:
            self.refused += 1
            return None
        windows = self.soc.board.windows
        return next(
            (first + address - at for at, n, first in windows if 0 <= address - at < n), None
        )
