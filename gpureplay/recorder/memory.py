"""Follows a driver's mappings, and turns the CPU's physical accesses into GPU addresses."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from gpureplay.device import PAGE_SIZE, Device
from gpureplay.errors import RecordingError
from gpureplay.families.family import Family, PageEntry
from gpureplay.recorder.capture import Transfer
from gpureplay.recording import actions as act


class MemoryWatcher:
    """Is told of the CPU's physical writes, and gives them back as mappings and transfers."""

    def __init__(self, device: Device, family: Family) -> None:
        self._device = device
        self._family = family
        self._entries: dict[int, PageEntry] = {}
        self._addresses: dict[int, int] = {}
        """The GPU address of each mapped physical page."""
        self._mappings: list[act.Map] = []
        self._written: dict[int, list[tuple[int, int]]] = {}
        """By physical page, the offsets between which the CPU wrote since the last dump."""
        self._unmapped: dict[int, list[tuple[int, int]]] = {}
        """The same for pages that the GPU cannot see, or not yet. Page tables are among them."""
        self._freed: set[int] = set()
        """The GPU addresses of the pages freed since the last dump. Each has been wiped, even if
        the page table maps it in the same place again."""

    @property
    def changed(self) -> bool:
        return bool(self._written)

    def note_write(self, physical: int, size: int) -> None:
        for page, start, end in _by_page(physical, size):
            self._written.setdefault(page, []).append((start, end))

    def note_freed(self, pages: Iterable[int]) -> None:
        for page in pages:
            self._written.pop(page, None)
            self._unmapped.pop(page, None)
            if page in self._addresses:
                self._freed.add(self._addresses[page])

    def follow_mappings(self, registers: Mapping[int, int]) -> list[act.Map | act.Unmap]:
        """The actions that repeat the changes to the page table since the last call."""
        if self._written.keys() <= self._addresses.keys():  # A page table is never mapped.
            return []
        old, new = self._entries, self._family.read_page_table(self._device, registers)
        freed, self._freed = self._freed, set()
        changed = freed | {address for address, entry in old.items() if new.get(address) != entry}
        gone = [mapping for mapping in self._mappings if not changed.isdisjoint(_pages_of(mapping))]
        for at in (address for mapping in gone for address in _pages_of(mapping)):
            if at in new and at not in freed and new[at].physical == old[at].physical:
                raise RecordingError(
                    f"the driver changes the mapping around {at:#x} while that page stays in use; "
                    "a recording can only map and unmap whole ranges"
                )
        self._mappings = [mapping for mapping in self._mappings if mapping not in gone]
        covered = {address for mapping in self._mappings for address in _pages_of(mapping)}
        added = list(mappings_of({a: entry for a, entry in new.items() if a not in covered}))
        self._mappings += added
        self._entries = new
        self._addresses = {entry.physical: address for address, entry in new.items()}
        return [*(act.Unmap(mapping.address) for mapping in gone), *added]

    def dump(self) -> Iterator[Transfer]:
        """What the CPU changed since the last dump. The rest of a page may be the GPU's work."""
        for page, ranges in self._written.items():
            self._unmapped.setdefault(page, []).extend(ranges)
        self._written = {}
        visible = sorted(
            self._unmapped.keys() & self._addresses.keys(), key=self._addresses.__getitem__
        )
        pieces = (
            (self._addresses[page] + start, self._device.read_memory(page + start, end - start))
            for page in visible
            for start, end in _merged(self._unmapped.pop(page))
        )
        return join(pieces, is_write=True)

    def locate(self, physical: int, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The GPU address and the bytes of each mapped page of a read."""
        for page, start, end in _by_page(physical, len(data)):
            if page in self._addresses:
                offset = page + start - physical
                yield self._addresses[page] + start, data[offset : offset + end - start]


def join(pieces: Iterable[tuple[int, bytes]], *, is_write: bool) -> Iterator[Transfer]:
    """One transfer for each run of pieces that follow on from each other."""
    start, run = 0, bytearray()
    for address, data in pieces:
        if run and address != start + len(run):
            yield Transfer(start, bytes(run), is_write)
            run.clear()
        start = address - len(run)
        run += data
    if run:
        yield Transfer(start, bytes(run), is_write)


def _by_page(address: int, size: int) -> Iterator[tuple[int, int, int]]:
    for page in range(address - address % PAGE_SIZE, address + size, PAGE_SIZE):
        yield page, max(address - page, 0), min(address + size - page, PAGE_SIZE)


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _pages_of(mapping: act.Map) -> range:
    return range(mapping.address, mapping.address + mapping.size, PAGE_SIZE)


def mappings_of(entries: dict[int, PageEntry]) -> Iterator[act.Map]:
    """A mapping for each run of neighbouring pages that allow the same."""
    keys = (
        (address - PAGE_SIZE * index, entry.permission, entry.attributes, address)
        for index, (address, entry) in enumerate(sorted(entries.items()))
    )
    for (_, permission, attributes), run in groupby(keys, key=lambda key: key[:3]):
        addresses = [key[3] for key in run]
        yield act.Map(addresses[0], PAGE_SIZE * len(addresses), permission, attributes)
