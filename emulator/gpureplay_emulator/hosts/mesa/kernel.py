"""What all of a program's openings of the device share: the driver, its buffers and its jobs."""

import errno
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from attrs import define

from gpureplay.device import PAGE_SIZE, Device
from gpureplay.families.family import Permission
from gpureplay_emulator.drivers.driver import Driver, GpuError, StrayAccessError
from gpureplay_emulator.drivers.memory import BufferObject
from gpureplay_emulator.hosts.mesa.calls import Call, CallError, require
from gpureplay_emulator.hosts.mesa.ram import SharedRam, file_offset


class Watcher:
    """Is told what the kernel does. A subclass overrides what it cares about."""

    def allocated(self, buffer: BufferObject) -> None:
        """The program has yet to hear of it."""

    def mapped(self, buffer: BufferObject) -> None: ...

    def freeing(self, buffer: BufferObject) -> None: ...

    def before_job(self) -> None: ...

    def after_job(self) -> None:
        """Follows each `before_job`, and the reset if the job failed."""

    def job_failed(self, error: GpuError) -> None:
        """The GPU is still as it failed. It is then reset, unless this is a `StrayAccessError`."""

    def refused(self, reason: str) -> None:
        """The program asked for what is not emulated, and gets an error."""

    def advise(self, advice: str) -> None:
        """The program has not found the GPU, and this may help."""


@define(eq=False)
class Buffer:
    memory: BufferObject
    mappable: bool = True
    users: int = 0
    """The handles and dma-bufs that hold it."""

    @property
    def map_offset(self) -> int:
        return file_offset(self.memory.physical_address)


class Kernel:
    """A job runs to its end within its ioctl, so every fence that exists has signalled."""

    def __init__(
        self,
        device: Device,
        driver: Driver[Any],
        parameters: Mapping[int, int],
        ram: SharedRam,
        watcher: Watcher,
    ) -> None:
        self.device, self.parameters, self.watcher = device, parameters, watcher
        self._driver, self._ram = driver, ram
        self._unused: list[BufferObject] = []
        """No handle holds them, but a process may still have them mapped."""
        self.was_used = False
        self.resets = 0

    def allocate(self, size: int, permission: Permission) -> BufferObject:
        self._free_unused()
        require(size <= self._ram.memory.size, errno.ENOMEM)
        try:
            memory = self._driver.allocate(size, permission, shared=True)
        except GpuError:
            raise CallError(errno.ENOMEM) from None
        self.was_used = True
        self.watcher.allocated(memory)
        return memory

    def release(self, buffer: Buffer) -> None:
        buffer.users -= 1
        if not buffer.users:
            self._unused.append(buffer.memory)
            self._free_unused()

    def map(self, call: Call, buffer: Buffer, offset: int, size: int) -> int:
        """Give the program the RAM's file. The result has its number, and above that the page."""
        require(
            buffer.mappable and offset % PAGE_SIZE == 0 and 0 < size <= buffer.memory.size - offset
        )
        self.watcher.mapped(buffer.memory)
        with self._ram.opened_for(buffer.memory.physical_address + offset, size) as fd:
            return (buffer.map_offset + offset) // PAGE_SIZE << 24 | call.install(fd)

    def read(self, buffer: Buffer, offset: int, size: int) -> bytes:
        require(offset + size <= buffer.memory.size)
        return self.device.read_memory(buffer.memory.physical_address + offset, size)

    def write(self, buffer: Buffer, offset: int, data: bytes) -> None:
        require(offset + len(data) <= buffer.memory.size)
        self.device.write_memory(buffer.memory.physical_address + offset, data)

    def run(self, job: object) -> None:
        """As in Linux, a job that fails still signals its fence, and its ioctl succeeds."""

        def submit_and_wait() -> None:
            self._driver.submit(job)
            self._driver.wait()

        self.watcher.before_job()
        self._reset_if_it_fails(submit_and_wait)
        self.watcher.after_job()

    def reset(self) -> None:
        self.resets += 1
        try:
            self._driver.reset()
        except GpuError as error:  # The next job fails too, and brings another try.
            self.watcher.job_failed(error)

    def refuse(self, reason: str) -> CallError:
        self.watcher.refused(reason)
        return CallError(errno.EOPNOTSUPP)

    def _free_unused(self) -> None:
        for memory in self._unused.copy():
            if not self._ram.is_mapped(memory.physical_address, memory.size):
                self._unused.remove(memory)
                self.watcher.freeing(memory)
                self._reset_if_it_fails(partial(self._driver.free, memory))

    def _reset_if_it_fails(self, work: Callable[[], None]) -> None:
        try:
            work()
        except StrayAccessError as error:
            self.watcher.job_failed(error)
            self._reset_if_it_fails(self._driver.resume)
        except GpuError as error:
            self.watcher.job_failed(error)
            self.reset()
