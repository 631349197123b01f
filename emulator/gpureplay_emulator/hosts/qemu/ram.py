"""The guest's RAM, which the emulated GPU shares, and the secure RAM that it may be shown too."""

import ctypes
import mmap
import os
import weakref
from pathlib import Path

from gpureplay.errors import InputError
from gpureplay.text import format_size
from gpureplay_emulator.memory import PhysicalMemory

RAM_BASE = 0x4000_0000
LARGEST_RAM = 2560 << 20
"""It must end below the GPU's registers."""
SECURE_BASE, SECURE_SIZE = 0x0E00_0000, 16 << 20
PRIVATE_POOL, PRIVATE_SIZE = 0x0E40_0000, 4 << 20
GPU_POOL, GPU_POOL_SIZE = 0x0E80_0000, 8 << 20
SHARED_SIZE = 1 << 20
"""At the end of RAM, for the doorbell and the bytes that pass through it."""

_MAP_FIXED = 0x10


class GuestRam:
    """Build the GPU on `memory`. The guest's writes do not count as changes there."""

    def __init__(self, size: int) -> None:
        self.size = size + -size % (2 << 20)
        if self.size > LARGEST_RAM:
            raise InputError(
                f"that needs a guest with {format_size(self.size)} of RAM, and the board has room "
                f"for {format_size(LARGEST_RAM)}"
            )
        self.file, self._secure_file = self._keep(os.memfd_create("gpureplay-guest")), -1
        os.ftruncate(self.file, self.size)
        self.shared = RAM_BASE + self.size - SHARED_SIZE
        span = RAM_BASE + self.size - GPU_POOL
        self.memory = PhysicalMemory(span, base=GPU_POOL)
        self._show(RAM_BASE, self.size, self.file)
        self.secure = memoryview(b"")
        """From `SECURE_BASE`, once it has been found."""

    def find_secure_ram(self, qemu: int) -> None:
        """QEMU makes it itself, and takes no file for it."""
        files = Path(f"/proc/{qemu}/fd").iterdir()
        path = next(file for file in files if "secure-ram" in str(file.readlink()))
        self._secure_file = self._keep(os.open(path, os.O_RDWR))
        self.secure = memoryview(mmap.mmap(self._secure_file, SECURE_SIZE))

    def show_pool_to_gpu(self, *, shown: bool) -> None:
        """Otherwise the GPU finds zeros there, and what it writes reaches nobody."""
        file, offset = (self._secure_file, GPU_POOL - SECURE_BASE) if shown else (-1, 0)
        self._show(GPU_POOL, GPU_POOL_SIZE, file, offset)

    def view(self, address: int, size: int) -> memoryview:
        if address < RAM_BASE:
            return self.secure[address - SECURE_BASE :][:size]
        return self.memory.bytes[self.memory.offset(address, size) :][:size].data

    def _show(self, address: int, size: int, file: int, offset: int = 0) -> None:
        """Python cannot map a file at a given place."""
        place = self.memory.bytes.ctypes.data + self.memory.offset(address, size)
        kind = mmap.MAP_SHARED if file >= 0 else mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        arguments = place, size, mmap.PROT_READ | mmap.PROT_WRITE, kind | _MAP_FIXED, file, offset
        if ctypes.CDLL(None, use_errno=True).mmap(*map(ctypes.c_long, arguments)) == -1:
            raise OSError(ctypes.get_errno(), "cannot map the guest's RAM")

    def _keep(self, file: int) -> int:
        weakref.finalize(self, os.close, file)
        return file
