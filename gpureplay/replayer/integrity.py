"""Checksums over the memory that the GPU may not write: shaders, constants and page tables."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest as checksum

from gpureplay.device import PAGE_SIZE, Bytes, MemoryViews, PageMemory, Pages, physical_runs
from gpureplay.snapshot import State

_BLANK = checksum(bytes(PAGE_SIZE))
_BLOCK = 1 << 20


class SealedMemory:
    """Physical pages that must hold what was last written through this object.

    It reads every page rather than ask which are dirty, since a flipped bit sets no dirty flag.
    A block of pages that has not been written since it was last checked is read in long runs.
    """

    _STATE = State(tables="_sums _unseen", values="_blocks _damaged")

    def __init__(self, memory: PageMemory) -> None:
        self._memory = memory
        self._view = memory.view_memory if isinstance(memory, MemoryViews) else memory.read_memory
        self._sums: dict[int, int] = {}
        self._blocks: dict[int, tuple[tuple[int, int, int], ...] | None] = {}
        """The address, size and checksum of each run in a block, or None after a change."""
        self._unseen: set[int] = set()
        self._damaged: int | None = None

    @property
    def page_count(self) -> int:
        return len(self._sums)

    def allocate_pages(self, count: int, *, contiguous: bool = False) -> Pages:
        pages = self._memory.allocate_pages(count, contiguous=contiguous)
        self._sums |= dict.fromkeys(pages.tolist(), _BLANK)
        self._unseen.update(pages.tolist())
        self._note_change(pages.tolist())
        return pages

    def free_pages(self, pages: Pages) -> None:
        for page in pages.tolist():
            del self._sums[page]
        self._note_change(pages.tolist())
        self._memory.free_pages(pages)

    def read_memory(self, address: int, size: int) -> bytes:
        return self._memory.read_memory(address, size)

    def write_memory(self, address: int, data: Bytes) -> None:
        end = address + len(data)
        pages = range(address & -PAGE_SIZE, end, PAGE_SIZE)
        # Sealing anew would hide damage, unless it is all overwritten before any job has seen it.
        self.inspect(
            page
            for page in pages
            if page not in self._unseen or not address <= page <= end - PAGE_SIZE
        )
        self._memory.write_memory(address, data)
        for page in pages:
            self._sums[page] = self._sum(page)
        self._note_change(pages)

    def begin_job(self) -> None:
        """From here on any page may have been read, so overwriting it must not hide damage."""
        self._unseen.clear()

    def inspect(self, pages: Iterable[int]) -> None:
        """Check these pages, and keep the first that has changed for `find_damage`."""
        if self._damaged is None:
            self._damaged = next((p for p in pages if self._sum(p) != self._sums[p]), None)

    def find_damage(self) -> int | None:
        """The physical address of a page that has changed, at any time since `clear_damage`."""
        for block, runs in self._blocks.items():
            if runs is None or any(self._sum(at, size) != known for at, size, known in runs):
                self._check_block(block)
        return self._damaged

    def clear_damage(self) -> None:
        self._damaged = None

    def _note_change(self, pages: Iterable[int]) -> None:
        self._blocks |= dict.fromkeys(page & -_BLOCK for page in pages)

    def _check_block(self, block: int) -> None:
        pages = list(filter(self._sums.__contains__, range(block, block + _BLOCK, PAGE_SIZE)))
        runs = physical_runs(np.array(pages, np.uint64), 0, len(pages) * PAGE_SIZE)
        # The runs come first, so that a bit that flips meanwhile is not sealed in.
        sealed = tuple((at, size, self._sum(at, size)) for at, size in runs)
        self.inspect(pages)
        self._blocks[block] = sealed if self._damaged is None else None

    def _sum(self, address: int, size: int = PAGE_SIZE) -> int:
        return checksum(self._view(address, size))
