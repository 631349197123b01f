"""The board's RAM, which the CPU and the GPU share, and its page allocator."""

import mmap
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureplay.device import PAGE_SIZE, Bytes, Pages
from gpureplay.snapshot import State

RAM_BASE = 0x1_0000_0000
RAM_SIZE = 3 << 30

_LEAST_RESERVED = 1 << 20


class BusError(Exception):
    """An access to a physical address with no memory behind it."""


def zeroed(size: int) -> NDArray[np.uint8]:
    """Bytes for which the host commits a page only once it is written."""
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)


def affordable(wanted: int, needed: int | None = None) -> int:
    """How many bytes of address space to reserve: all that are wanted, if as many remain.

    On a host that limits address space, it is those `needed`, or else at most half of the rest.
    """
    size = wanted
    while size > _LEAST_RESERVED and not _fits_twice(size):
        size = size * 3 // 4 & -_LEAST_RESERVED
        if needed is not None:
            return min(wanted, needed + -needed % PAGE_SIZE)
    return size


def _fits_twice(size: int) -> bool:
    try:
        _both_at_once = zeroed(size), zeroed(size)
    except OSError:
        return False
    return True


class PhysicalMemory:
    """`size` bytes from the physical address `base`.

    They lie at the start of `buffer` if one is given, such as a mapping that another process
    shares. It must hold zeros at first, and that process's writes count as changes only if their
    pages are flagged in `written`.

    A snapshot leaves out `bytes`. Whoever takes one keeps the pages, with `changed_since`.
    """

    _STATE = State(
        tables="_free _used _changed_in _written_frames",
        values="_epoch _free_from in_use _random_state",
    )

    def __init__(
        self,
        size: int = RAM_SIZE,
        page_seed: int | None = None,
        *,
        base: int = RAM_BASE,
        buffer: mmap.mmap | memoryview | None = None,
    ) -> None:
        self.base, self.size = base, size
        self.bytes = zeroed(size) if buffer is None else np.frombuffer(buffer, np.uint8, size)
        self.data = self.bytes.data
        """The same bytes, for small pieces, which NumPy is slow to cut out."""
        self.written = np.zeros(size // PAGE_SIZE, np.bool_)
        """Every writer sets its page's flag here. Only `_collect_written` reads and clears them."""
        self._epoch = 1
        self._changed_in = np.zeros(0, np.int64)
        self._used = np.zeros(0, np.bool_)
        self._free = np.ones(size // PAGE_SIZE, np.bool_)
        self._free_from = 0
        self.in_use = 0
        """How many bytes are allocated."""
        self._random = None if page_seed is None else np.random.default_rng(page_seed)

    def mark(self) -> int:
        """Name this moment for `changed_since`. Many marks may be in use; 0 is power-on."""
        self._collect_written()
        self._epoch += 1
        return self._epoch - 1

    def changed_since(self, mark: int) -> NDArray[np.intp]:
        """The frames that were written or wiped after a mark, in order."""
        self._collect_written()
        return np.flatnonzero(self._changed_in > mark)

    def used(self, frames: np.ndarray) -> NDArray[np.bool_]:
        """For each frame, whether it may hold anything but zeros."""
        self._collect_written()
        return self._known_used(frames)

    def allocate(self, count: int, *, contiguous: bool = False) -> Pages:
        frames = self._free_run(count) if contiguous else self._free_frames(count)
        if len(frames) < count:
            raise MemoryError(f"the emulated GPU has no {count:,} pages left")
        self._free[frames] = False
        self.in_use += count * PAGE_SIZE
        self._wipe(frames)  # A job with a damaged page table can write to free pages.
        return np.array(self.base + frames * PAGE_SIZE, np.uint64)

    def free(self, pages: Pages) -> None:
        frames = (pages - self.base) // PAGE_SIZE
        self._wipe(frames)
        self._free[frames] = True
        self.in_use -= len(frames) * PAGE_SIZE
        self._free_from = int(frames.min(initial=self._free_from))

    def read(self, address: int, size: int) -> bytes:
        return self.view(address, size).tobytes()

    def view(self, address: int, size: int) -> memoryview:
        offset = self.offset(address, size)
        return self.data[offset : offset + size].toreadonly()

    def write(self, address: int, data: Bytes) -> None:
        values = memoryview(data).cast("B") if len(data) else b""
        offset = self.offset(address, len(values))
        self.data[offset : offset + len(values)] = values
        self.written[offset // PAGE_SIZE : (offset + len(values) - 1) // PAGE_SIZE + 1] = True

    def offset(self, address: int, size: int) -> int:
        """Where a physical range lies in `bytes`."""
        if not self.base <= address <= self.base + self.size - size:
            raise BusError(f"no memory at physical address {address:#x}")
        return address - self.base

    @property
    def _written_frames(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.written)

    @_written_frames.setter
    def _written_frames(self, frames: NDArray[np.intp]) -> None:
        self.written[self._written_frames] = False
        self.written[frames] = True

    @property
    def _random_state(self) -> Mapping[str, Any] | None:
        return self._random.bit_generator.state if self._random else None

    @_random_state.setter
    def _random_state(self, state: Mapping[str, Any] | None) -> None:
        if self._random and state:
            self._random.bit_generator.state = state

    def _collect_written(self) -> None:
        frames = self._written_frames
        if not len(frames):
            return
        if (missing := frames[-1] + 1 - len(self._used)) > 0:
            more = (0, missing + len(self._used) // 4)
            self._changed_in, self._used = np.pad(self._changed_in, more), np.pad(self._used, more)
        self.written[frames] = False
        self._changed_in[frames] = self._epoch
        self._used[frames] = True

    def _known_used(self, frames: np.ndarray) -> NDArray[np.bool_]:
        known = frames < len(self._used)
        known[known] = self._used[frames[known]]
        return known

    def _wipe(self, frames: np.ndarray) -> None:
        if self.written[frames].any():
            self._collect_written()
        stale = frames[self._known_used(frames)]
        self.bytes.reshape(-1, PAGE_SIZE)[stale] = 0
        self._changed_in[stale] = self._epoch
        self._used[stale] = False

    def _free_frames(self, count: int) -> np.ndarray:
        start = self._free_from
        wanted = count if self._random is None else 2 * count + 64
        frames = start + np.flatnonzero(self._free[start : start + wanted])
        if len(frames) < wanted:
            frames = start + np.flatnonzero(self._free[start:])[:wanted]
        if self._random is not None:
            return self._random.permutation(frames)[:count]
        if 0 < count == len(frames):
            self._free_from = int(frames[-1]) + 1
        return frames

    def _free_run(self, count: int) -> np.ndarray:
        edges = np.flatnonzero(np.diff(self._free, prepend=False, append=False))
        starts = edges[::2][edges[1::2] - edges[::2] >= count]
        return np.arange(starts[0], starts[0] + count) if len(starts) else starts
