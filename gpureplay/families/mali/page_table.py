"""Four-level page tables in the AArch64 format with 4 KB pages."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from gpureplay.device import PAGE_SIZE, PageMemory, Pages
from gpureplay.families.family import PageEntry, Permission

LEVELS = 4
ENTRIES = 512
ADDRESS_BITS = 48

TYPE_MASK = 0b11
TABLE_OR_PAGE = 0b11
BLOCK = 0b01
INVALID = 0b10
READABLE = 1 << 6
READ_ONLY = 1 << 7
ACCESSED = 1 << 10
NO_EXECUTE = 1 << 54
FRAME_MASK = (1 << ADDRESS_BITS) - PAGE_SIZE

INNER_SHAREABLE = 3 << 8
OUTER_SHAREABLE = 2 << 8
CACHE_POLICY_SHIFT = 2
ATTRIBUTE_MASK = 7 << CACHE_POLICY_SHIFT | INNER_SHAREABLE


def level_shift(level: int) -> int:
    return 39 - 9 * level


def entry_index(address: int, level: int) -> int:
    return (address >> level_shift(level)) % ENTRIES


def _entry_flags(permission: Permission, attributes: int) -> int:
    flags = TABLE_OR_PAGE | ACCESSED | READABLE | attributes
    if Permission.WRITE not in permission:
        flags |= READ_ONLY
    if Permission.EXECUTE not in permission:
        flags |= NO_EXECUTE
    return flags


@cache
def _permission(flags: int) -> Permission:
    return (
        (Permission.READ if flags & READABLE else Permission(0))
        | (Permission(0) if flags & READ_ONLY else Permission.WRITE)
        | (Permission(0) if flags & NO_EXECUTE else Permission.EXECUTE)
    )


def read_entries(
    read: Callable[[int, int], bytes], table: int, level: int = 0, base: int = 0
) -> Iterator[tuple[int, PageEntry]]:
    """Walk a table that a driver built, for the address and the entry of each mapped page."""
    size = 1 << level_shift(level)
    for index, entry in enumerate(np.frombuffer(read(table, PAGE_SIZE), "<u8").tolist()):
        address, frame, kind = base + index * size, entry & FRAME_MASK, entry & TYPE_MASK
        if kind == TABLE_OR_PAGE and level < LEVELS - 1:
            yield from read_entries(read, frame, level + 1, address)
        elif level and kind == (TABLE_OR_PAGE if level == LEVELS - 1 else BLOCK):
            access = _permission(entry & ~FRAME_MASK), entry & ATTRIBUTE_MASK
            for offset in range(0, size, PAGE_SIZE):
                yield address + offset, PageEntry(frame + offset, *access)


class MaliPageTable:
    """Builds the tables in device memory, and never trusts what it could read back from there."""

    def __init__(self, device: PageMemory) -> None:
        self._device = device
        self._tables: dict[tuple[int, int], int] = {}

    @property
    def root(self) -> int:
        return self._table(0, 0)

    def map(self, address: int, pages: Pages, permission: Permission, attributes: int) -> None:
        self._write_entries(address, pages | np.uint64(_entry_flags(permission, attributes)))

    def unmap(self, address: int, count: int) -> None:
        self._write_entries(address, np.full(count, INVALID, np.uint64))

    def release(self) -> None:
        self._device.free_pages(np.array(list(self._tables.values()), np.uint64))
        self._tables.clear()

    def _write_entries(self, address: int, entries: Pages) -> None:
        for slot, part in self._by_table(address, entries):
            self._device.write_memory(slot, part.astype("<u8").tobytes())

    def _by_table(self, address: int, entries: Pages) -> Iterator[tuple[int, Pages]]:
        while len(entries):
            index = entry_index(address, LEVELS - 1)
            part, entries = entries[: ENTRIES - index], entries[ENTRIES - index :]
            yield self._table(LEVELS - 1, address) + 8 * index, part
            address += len(part) * PAGE_SIZE

    def _table(self, level: int, address: int) -> int:
        key = level, address >> level_shift(level - 1)
        if key not in self._tables:
            table = self._tables[key] = int(self._device.allocate_pages(1)[0])
            if level:
                slot = self._table(level - 1, address) + 8 * entry_index(address, level - 1)
                entry = table | ACCESSED | TABLE_OR_PAGE
                self._device.write_memory(slot, entry.to_bytes(8, "little"))
        return self._tables[key]
