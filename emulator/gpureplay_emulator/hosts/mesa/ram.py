"""The board's RAM as a file, so that a program can map its buffers."""

import fcntl
import mmap
import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from gpureplay_emulator.memory import RAM_BASE, RAM_SIZE, PhysicalMemory, affordable

_FLOCK = struct.Struct("hhqqi4x")


class SharedRam:
    """Build the GPU on `memory`.

    Each mapping is made from an opening of the file that holds a lock on its range. Linux keeps
    the lock for as long as any process keeps the mapping, so the locks say what is still mapped.
    """

    def __init__(self) -> None:
        size = affordable(RAM_SIZE)
        self._fd = os.memfd_create("gpureplay-ram")
        weakref.finalize(self, os.close, self._fd)
        os.ftruncate(self._fd, size)
        self.memory = PhysicalMemory(size, buffer=mmap.mmap(self._fd, size))

    @property
    def path(self) -> str:
        """By which the user's other processes can open it."""
        return f"/proc/{os.getpid()}/fd/{self._fd}"

    @contextmanager
    def opened_for(self, physical: int, size: int) -> Iterator[int]:
        fd = os.open(f"/proc/self/fd/{self._fd}", os.O_RDWR)
        try:
            fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _lock(fcntl.F_RDLCK, physical, size))
            yield fd
        finally:
            os.close(fd)

    def is_mapped(self, physical: int, size: int) -> bool:
        found = fcntl.fcntl(self._fd, fcntl.F_OFD_GETLK, _lock(fcntl.F_WRLCK, physical, size))
        return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)


def file_offset(physical: int) -> int:
    return physical - RAM_BASE


def _lock(kind: int, physical: int, size: int) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, file_offset(physical), size, 0)
