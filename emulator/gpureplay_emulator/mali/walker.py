"""The MMU's walk through four levels of AArch64 page tables."""

from typing import NamedTuple

import numpy as np

from gpureplay.device import PAGE_SIZE
from gpureplay.families.mali import page_table as pt
from gpureplay.families.mali.codes import AddressMode, Status
from gpureplay_emulator.memory import RAM_BASE, BusError, PhysicalMemory
from gpureplay_emulator.shader.translation import SPAN_PAGES, AccessError, Span, Use

_LAST_LEVEL = pt.LEVELS - 1
_USABLE = pt.READABLE | pt.ACCESSED
_OPEN_BLOCK = _USABLE | pt.BLOCK
_FORBIDDING = {Use.READ: 0, Use.WRITE: pt.READ_ONLY, Use.EXECUTE: pt.NO_EXECUTE}


class Leaf(NamedTuple):
    level: int
    slot: int | None
    """The entry's physical address. Identity mode has no entries."""
    entry: int

    def physical(self, address: int) -> int:
        size = 1 << pt.level_shift(self.level)
        return self.entry & pt.FRAME_MASK & -size | address % size


class PageWalker:
    def __init__(self, ram: PhysicalMemory) -> None:
        self._ram = ram
        self.mode: int = AddressMode.UNMAPPED
        self.root = 0

    def leaf(self, address: int, use: Use = Use.READ) -> Leaf:
        """The valid entry that maps an address, whatever it permits."""
        if address >> pt.ADDRESS_BITS:
            raise AccessError(address, use, Status.ADDRESS_SIZE_FAULT)
        if self.mode == AddressMode.IDENTITY:
            return Leaf(1, None, address & pt.FRAME_MASK | _OPEN_BLOCK)
        if self.mode != AddressMode.AARCH64_4K:
            raise AccessError(address, use, Status.TRANSLATION_FAULT)
        table = self.root
        for level in range(pt.LEVELS):
            slot = table + 8 * pt.entry_index(address, level)
            try:
                entry = int.from_bytes(self._ram.read(slot, 8), "little")
            except BusError:
                raise AccessError(address, use, Status.TRANSTAB_BUS_FAULT + level) from None
            kind = entry & pt.TYPE_MASK
            if level and kind == (pt.TABLE_OR_PAGE if level == _LAST_LEVEL else pt.BLOCK):
                return Leaf(level, slot, entry)
            if kind != pt.TABLE_OR_PAGE:
                break
            table = entry & pt.FRAME_MASK
        raise AccessError(address, use, Status.TRANSLATION_FAULT + level)

    def translate(self, address: int, use: Use) -> int:
        leaf = self.leaf(address, use)
        if not leaf.entry & pt.ACCESSED:
            raise AccessError(address, use, Status.ACCESS_FLAG_FAULT + leaf.level)
        if not leaf.entry & pt.READABLE or leaf.entry & _FORBIDDING[use]:
            raise AccessError(address, use, Status.PERMISSION_FAULT + leaf.level)
        try:
            return self._ram.offset(leaf.physical(address), 1)
        except BusError:
            raise AccessError(address, use, Status.JOB_BUS_FAULT) from None

    def mapped_pages(self) -> list[tuple[int, int]]:
        """The virtual and the physical address of each. Raises `BusError` in a broken table."""
        if self.mode != AddressMode.AARCH64_4K:
            return []
        entries = pt.read_entries(self._ram.read, self.root)
        return [(address, entry.physical) for address, entry in entries]

    def span(self, address: int) -> Span:
        leaf = self.leaf(address)
        if leaf.level == _LAST_LEVEL and leaf.slot is not None:
            entries = np.frombuffer(self._ram.read(leaf.slot & -PAGE_SIZE, PAGE_SIZE), "<u8")
        else:
            first = leaf.physical(address & -(SPAN_PAGES * PAGE_SIZE))
            flags = leaf.entry & ~pt.FRAME_MASK | pt.TABLE_OR_PAGE
            entries = np.arange(SPAN_PAGES, dtype=np.uint64) * PAGE_SIZE + (first | flags)
        offsets = (entries & pt.FRAME_MASK) - RAM_BASE
        needed = _USABLE | pt.TABLE_OR_PAGE
        readable = (entries & needed == needed) & (offsets < self._ram.size)
        return Span(offsets, readable, readable & (entries & pt.READ_ONLY == 0))
