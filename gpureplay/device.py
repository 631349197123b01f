"""The narrow interface of a GPU: all that a real board would have to supply."""

from collections.abc import Iterator
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

PAGE_SIZE = 4096

Bytes: TypeAlias = bytes | bytearray | memoryview
Pages: TypeAlias = NDArray[np.uint64]
"""The physical address of each of some pages."""


class PageMemory(Protocol):
    """Physical pages."""

    def allocate_pages(self, count: int, *, contiguous: bool = False) -> Pages:
        """Hand out zeroed pages, or raise `MemoryError`."""
        ...

    def free_pages(self, pages: Pages) -> None:
        """Wipe pages, and take them back."""
        ...

    def read_memory(self, address: int, size: int) -> bytes:
        """Read physical memory. The range may span pages that are physically adjacent."""
        ...

    def write_memory(self, address: int, data: Bytes) -> None: ...


class Device(PageMemory, Protocol):
    """32-bit registers, physical pages, interrupt lines and a clock."""

    def read_register(self, offset: int) -> int: ...

    def write_register(self, offset: int, value: int) -> None: ...

    def wait_for_interrupt(self, timeout_ns: int) -> int:
        """Return a bit for each raised line as soon as there is one, or 0 after the timeout."""
        ...

    def now_ns(self) -> int: ...

    def sleep(self, duration_ns: int) -> None: ...


@runtime_checkable
class DirtyPages(Protocol):
    """Optional for a device: tracks written pages, so that a checkpoint copies only those."""

    def mark_pages(self) -> int:
        """Return a token for this moment, to give to `pages_changed_since`."""
        ...

    def pages_changed_since(self, mark: int) -> Pages: ...


@runtime_checkable
class MemoryViews(Protocol):
    """Optional for a device: shows memory in place, so that checksums need no copy of it."""

    def view_memory(self, address: int, size: int) -> memoryview: ...


def page_count(size: int) -> int:
    return -(-size // PAGE_SIZE)


def physical_runs(pages: Pages, offset: int, size: int) -> Iterator[tuple[int, int]]:
    """Cut a byte range of `pages` into physically contiguous (address, size) pieces."""
    if not size:
        return
    skip = offset % PAGE_SIZE
    if skip + size <= PAGE_SIZE:  # As most are, for which NumPy would take ten times as long.
        yield pages.item(offset // PAGE_SIZE) + skip, size
        return
    covered = pages[offset // PAGE_SIZE : page_count(offset + size)]
    first = 0
    for end in [*(np.flatnonzero(np.diff(covered) != PAGE_SIZE) + 1).tolist(), len(covered)]:
        length = min(size, (end - first) * PAGE_SIZE - skip)
        yield int(covered[first]) + skip, length
        first, skip, size = end, 0, size - length


def read_pages(device: PageMemory, pages: Pages, offset: int, size: int) -> bytes:
    return b"".join(device.read_memory(*run) for run in physical_runs(pages, offset, size))


def write_pages(device: PageMemory, pages: Pages, offset: int, data: Bytes) -> None:
    rest = memoryview(data)
    for address, size in physical_runs(pages, offset, len(rest)):
        device.write_memory(address, rest[:size])
        rest = rest[size:]
