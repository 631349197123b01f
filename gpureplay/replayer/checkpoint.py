"""Checkpoints: the pages that jobs have written. The rest of memory is rebuilt from its source."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

from gpureplay.device import PAGE_SIZE, Device, DirtyPages, Pages
from gpureplay.families.family import Permission
from gpureplay.replayer.memory import GpuMemory


@frozen(eq=False)
class Checkpoint:
    """A replay between two jobs."""

    position: int
    """The index of the next action."""
    pages: Mapping[int, bytes] = field(repr=False)
    """By GPU virtual address."""
    copied_out: Mapping[str, bytes] = field(repr=False)

    @property
    def size(self) -> int:
        return len(self.pages) * PAGE_SIZE

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _among(pages: Pages, others: Pages) -> NDArray[np.bool_]:
    """Like `np.isin`, and many times faster on addresses that are nearly in order."""
    if not len(others):
        return np.zeros(len(pages), np.bool_)
    ordered = np.sort(others, kind="stable")
    return np.asarray(ordered.take(np.searchsorted(ordered, pages), mode="clip") == pages)


class Journal:
    """Follows which pages jobs write. Without `DirtyPages`, that may be any writable page."""

    def __init__(self, device: Device, memory: GpuMemory) -> None:
        self._device = device
        self._dirty = device if isinstance(device, DirtyPages) else None
        self._memory = memory
        self._job_mark = self._checkpoint_mark = 0
        self._written: Pages = np.empty(0, np.uint64)
        self._last: Checkpoint | None = None
        self._held: Pages = self._written
        """The virtual addresses of the last checkpoint's pages."""

    def clear(self) -> None:
        self._written = self._held = np.empty(0, np.uint64)
        self._last = None

    def begin_job(self) -> None:
        if self._dirty:
            self._job_mark = self._dirty.mark_pages()

    def end_job(self) -> None:
        if self._dirty:
            changed = self._dirty.pages_changed_since(self._job_mark)
            self._written = np.concatenate([self._written, changed])

    def take(self, position: int, copied_out: Mapping[str, bytes]) -> Checkpoint:
        """Pages that have not changed since the last checkpoint are shared with it."""
        addresses, physical = self._writable_pages()
        pages = dict(self._last.pages) if self._last else {}
        if self._dirty:
            written = _among(physical, self._written)
            addresses, physical = addresses[written], physical[written]
        for address in self._held[~_among(self._held, addresses)].tolist():
            del pages[address]
        stale = np.ones(len(physical), np.bool_)
        if self._dirty:
            stale = _among(physical, self._dirty.pages_changed_since(self._checkpoint_mark))
            stale |= ~_among(addresses, self._held)
            self._written, self._checkpoint_mark = physical, self._dirty.mark_pages()
        for address, page in zip(addresses[stale].tolist(), physical[stale].tolist(), strict=True):
            pages[address] = self._device.read_memory(page, PAGE_SIZE)
        self._last, self._held = Checkpoint(position, pages, dict(copied_out)), addresses
        return self._last

    def put_back(self, checkpoint: Checkpoint) -> None:
        addresses, physical = self._writable_pages()
        self.begin_job()
        for address, page in zip(addresses.tolist(), physical.tolist(), strict=True):
            if address in checkpoint.pages:
                self._device.write_memory(page, checkpoint.pages[address])
        self.end_job()

    def _writable_pages(self) -> tuple[Pages, Pages]:
        """Their virtual and their physical addresses."""
        virtual, physical = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)]
        for mapping in self._memory.mappings:
            if Permission.WRITE in mapping.permission:
                numbers = np.arange(len(mapping.pages), dtype=np.uint64)
                virtual.append(numbers * PAGE_SIZE + mapping.address)
                physical.append(mapping.pages)
        return np.concatenate(virtual), np.concatenate(physical)
