"""What every emulated GPU has in common: RAM, a clock, and the `Device` calls that rest on them."""

from abc import ABC, abstractmethod

import numpy as np

from gpureplay.device import PAGE_SIZE, Bytes, Pages
from gpureplay.snapshot import State
from gpureplay_emulator.clock import Clock
from gpureplay_emulator.memory import PhysicalMemory
from gpureplay_emulator.shader.engine import Engine

REGISTER_ACCESS = 250


class EmulatedGpu(ABC):
    """An emulated `Device`.

    Time passes only while the CPU accesses a register, sleeps, or waits for an interrupt. A cycle
    of the clock is a nanosecond.
    """

    _STATE = State(parts="ram clock")

    def __init__(self, ram: PhysicalMemory, engine: Engine) -> None:
        self.ram = ram
        self.engine = engine
        self.clock = Clock()

    @property
    @abstractmethod
    def raised_lines(self) -> int: ...

    @abstractmethod
    def peek_register(self, offset: int) -> int:
        """Read a register without letting time pass. Unknown and write-only ones read as zero."""

    @abstractmethod
    def poke_register(self, offset: int, value: int) -> None:
        """Write a register without letting time pass."""

    @abstractmethod
    def _is_working(self) -> bool:
        """Whether a shader is running."""

    @abstractmethod
    def _work_until(self, cycle: int) -> None:
        """Run the shaders up to a cycle."""

    @property
    def cycles(self) -> int:
        return self.clock.now

    def read_register(self, offset: int) -> int:
        self._access_bus()
        return self.peek_register(offset)

    def write_register(self, offset: int, value: int) -> None:
        self._access_bus()
        self.poke_register(offset, value)

    def wait_for_interrupt(self, timeout_ns: int) -> int:
        deadline = self.clock.now + timeout_ns
        while not (lines := self.raised_lines) and self.clock.now < deadline:
            self._tick(deadline)
        return lines

    def now_ns(self) -> int:
        return self.clock.now

    def sleep(self, duration_ns: int) -> None:
        deadline = self.clock.now + duration_ns
        while self.clock.now < deadline:
            self._tick(deadline)

    def allocate_pages(self, count: int, *, contiguous: bool = False) -> Pages:
        return self.ram.allocate(count, contiguous=contiguous)

    def free_pages(self, pages: Pages) -> None:
        self.ram.free(pages)

    def read_memory(self, address: int, size: int) -> bytes:
        return self.ram.read(address, size)

    def view_memory(self, address: int, size: int) -> memoryview:
        return self.ram.view(address, size)

    def write_memory(self, address: int, data: Bytes) -> None:
        self.ram.write(address, data)

    def mark_pages(self) -> int:
        return self.ram.mark()

    def pages_changed_since(self, mark: int) -> Pages:
        return (self.ram.base + self.ram.changed_since(mark) * PAGE_SIZE).astype(np.uint64)

    def _access_bus(self) -> None:
        clock = self.clock
        if (
            clock.jitter
            or (end := clock.now + REGISTER_ACCESS) >= clock.next_due
            or self._is_working()
        ):
            self.sleep(clock.with_jitter(REGISTER_ACCESS))
        else:
            clock.now = end  # Most accesses find nothing going on.

    def _tick(self, deadline: int) -> None:
        """Advance to the deadline, or to the next event before it."""
        self._work_until(min(deadline, self.clock.next_due))
        self.clock.tick(deadline)


def is_busy(gpu: EmulatedGpu) -> bool:
    """Whether time alone would change anything."""
    return gpu.clock.has_timers or gpu._is_working()


def let_work(gpu: EmulatedGpu, duration_ns: int) -> None:
    """Pass time until an interrupt line changes or nothing is left to do, at most."""
    lines, deadline = gpu.raised_lines, gpu.clock.now + duration_ns
    while is_busy(gpu) and gpu.raised_lines == lines and gpu.clock.now < deadline:
        gpu._tick(deadline)
