"""Virtual memory as a shader sees it: loads and stores for many threads, through a TLB."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gpureplay.device import PAGE_SIZE
from gpureplay.snapshot import State
from gpureplay_emulator.memory import PhysicalMemory, zeroed
from gpureplay_emulator.shader.arithmetic import Lanes

PAGE_BITS = 12
TLB_ENTRIES = 1 << 20
SPAN_PAGES = 512

INDEX_MASK = (TLB_ENTRIES - 1) << PAGE_BITS
"""The address bits that choose a TLB entry."""

ENTRY_MASK = (1 << 48) - PAGE_SIZE
"""The bits of a TLB entry that translate."""

_OTHER_BITS = (1 << 64) - 1 - INDEX_MASK
_THRASHING_EVICTIONS = 64
_ROW = 1 + 2 * SPAN_PAGES


class Use(IntEnum):
    READ = auto()
    WRITE = auto()
    EXECUTE = auto()


class AccessError(Exception):
    """The page tables refuse an access. `code` is the GPU's own name for why."""

    def __init__(self, address: int, use: Use, code: int) -> None:
        super().__init__(address, use, code)
        self.address, self.use, self.code = address, use, code


class LanesFaultError(Exception):
    """Some threads' accesses fault, and none has taken place."""

    def __init__(self, faulting: Lanes, errors: Mapping[int, object]) -> None:
        super().__init__()
        self.faulting = faulting
        self.errors = errors


class Span(NamedTuple):
    """The translations of `SPAN_PAGES` aligned pages: offsets into RAM, and what each allows."""

    offsets: Lanes
    readable: Lanes
    writable: Lanes


class PageWalker(Protocol):
    def translate(self, address: int, use: Use) -> int:
        """The offset in RAM, or raise `AccessError`."""
        ...

    def span(self, address: int) -> Span:
        """The span around an address that `translate` accepts."""
        ...


class VirtualMemory:
    """Like a real TLB, it keeps a valid translation until it is invalidated.

    An entry is one word, so that compiled code on another thread never sees half of one. Bits 47:32
    are the address's, and bits 31:12 the page's offset in RAM plus one page. XOR with the address's
    other bits, less that page, gives an offset inside RAM only on a hit. Zero never hits. For
    reading, the bits above and below count the pages before and after it that adjoin it in RAM.
    """

    _STATE = State(tables="_spans_in_use", values="_evictions uniform_pages touched redirect")

    def __init__(self, ram: PhysicalMemory, walker: PageWalker) -> None:
        self.ram = ram
        self._walker = walker
        self._spans: dict[int, int] = {}
        self._evictions = 0
        self.uniform_pages: dict[int, Lanes] = {}
        self.touched: set[int] | None = None
        """If it is a set, it collects the page numbers that all but compiled code accesses.

        Restoring an earlier snapshot detaches it, so that going back adds nothing to it."""
        self.redirect: Callable[[AccessError], int] | None = None
        """Given a refused load or store, it raises, or gives the page in RAM that serves it."""

    @cached_property
    def entries(self) -> dict[Use, Lanes]:
        """The TLB for reads and for writes. Made late, since most address spaces go unused."""
        return {use: zeroed(8 * TLB_ENTRIES).view(np.uint64) for use in (Use.READ, Use.WRITE)}

    @property
    def thrashing(self) -> bool:
        """Whether mappings a multiple of 4 GB apart keep displacing each other."""
        return self._evictions > _THRASHING_EVICTIONS

    def invalidate(self, address: int = 0, size: int = 1 << 64) -> None:
        """Drop the TLB's entries for every span that a range touches."""
        self._evictions = 0
        for index, start in list(self._spans.items()):
            if start < address + size and address < start + SPAN_PAGES * PAGE_SIZE:
                del self._spans[index]
                for entries in self.entries.values():
                    entries[index : index + SPAN_PAGES] = 0

    def read(self, address: int, size: int, use: Use = Use.READ) -> bytes:
        data = self.ram.data
        if 0 < size <= PAGE_SIZE - address % PAGE_SIZE:
            at = self.resolve(address % (1 << 64), use)
            return data[at : at + size].tobytes()
        return b"".join(data[at : at + length] for at, length in self._pieces(address, size, use))

    def write(self, address: int, data: bytes) -> None:
        for at, length in self._pieces(address, len(data), Use.WRITE):
            self.ram.data[at : at + length] = data[:length]
            self.ram.written[at >> PAGE_BITS] = True
            data = data[length:]

    def load(self, addresses: Lanes, size: int) -> Lanes:
        """An array of words, threads. The last word is padded with zeros."""
        offsets, slow, slow_bytes = self._locate(addresses, size, Use.READ)
        items = self._items(size)[offsets]
        if slow_bytes is not None:
            items[slow] = self.ram.bytes[slow_bytes].view(items.dtype)[:, 0]
        if size % 4:
            return as_words(items.view(np.uint8).reshape(-1, size))
        return np.ascontiguousarray(items.view(np.uint32).reshape(-1, size // 4).T)

    def store(self, addresses: Lanes, size: int, *words: Lanes) -> None:
        count = max(len(addresses), *map(len, words))
        data = as_bytes(words, count, size)
        if len(addresses) < count:
            addresses = np.repeat(addresses, count)
        offsets, slow, slow_bytes = self._locate(addresses, size, Use.WRITE)
        if slow_bytes is not None:
            self.ram.bytes[slow_bytes] = data[slow]
            self.ram.written[slow_bytes >> PAGE_BITS] = True
            offsets, data = np.delete(offsets, slow), np.delete(data, slow, axis=0)
        items = self._items(size)
        items[offsets] = data.view(items.dtype)[:, 0]
        self.ram.written[offsets >> PAGE_BITS] = True

    def uniform_page(self, address: int) -> Lanes:
        """A page's words as they were when first asked for, like a cache that no store updates.

        The GPU clears `uniform_pages` between jobs.
        """
        start = address & -PAGE_SIZE
        if start not in self.uniform_pages:
            offset = self.resolve(address, Use.READ) & -PAGE_SIZE
            self.resolve(start, Use.READ)  # `redirect` hears the same, whichever word came first.
            words = self.ram.bytes[offset : offset + PAGE_SIZE].view(np.uint32).copy()
            self.uniform_pages.setdefault(start, words)  # Another host thread may have been first.
        return self.uniform_pages[start]

    def check(self, address: int, size: int, use: Use) -> None:
        """Raise the `AccessError` that this access would, if any."""
        self._pieces(address, size, use)

    def resolve(self, address: int, use: Use) -> int:
        """The offset of one byte in RAM, filling the TLB on a miss."""
        if self.touched is not None:
            self.touched.add(address >> PAGE_BITS)
        if use is Use.EXECUTE:
            return self._walker.translate(address, use)
        entry: int = self.entries[use].item((address & INDEX_MASK) >> PAGE_BITS)
        offset = (entry & ENTRY_MASK ^ address & _OTHER_BITS) - PAGE_SIZE
        if not 0 <= offset < self.ram.size:
            try:
                offset = self._walker.translate(address, use)
            except AccessError as error:
                if self.redirect is None:
                    raise
                return self.redirect(error) + address % PAGE_SIZE
            self._fill(address & -(SPAN_PAGES * PAGE_SIZE), self._walker.span(address))
        return offset

    def cache_redirect(self, address: int, use: Use, page: int) -> None:
        """Enter what `redirect` gave in the TLB, so that it is not asked again for that page."""
        start = address & -(SPAN_PAGES * PAGE_SIZE)
        if self._spans.setdefault((start & INDEX_MASK) >> PAGE_BITS, start) == start:
            entry = page + (start & _OTHER_BITS | PAGE_SIZE)
            self.entries[use][(address & INDEX_MASK) >> PAGE_BITS] = entry

    @property
    def _spans_in_use(self) -> Lanes:
        """A row for each span in the TLB: its address, its read entries and its write entries."""
        rows = np.empty((len(self._spans), _ROW), np.uint64)
        for row, (index, start) in zip(rows, self._spans.items(), strict=True):
            row[0] = start
            np.concatenate([e[index:][:SPAN_PAGES] for e in self.entries.values()], out=row[1:])
        return rows

    @_spans_in_use.setter
    def _spans_in_use(self, rows: Lanes) -> None:
        self.invalidate()
        for row in rows.reshape(-1, _ROW):
            start = int(row[0])
            self._spans[index := (start & INDEX_MASK) >> PAGE_BITS] = start
            for entries, saved in zip(self.entries.values(), row[1:].reshape(2, -1), strict=True):
                entries[index : index + SPAN_PAGES] = saved

    def _fill(self, start: int, span: Span) -> None:
        index = (start & INDEX_MASK) >> PAGE_BITS
        if self._spans.get(index, start) != start:
            self._evictions += 1
        self._spans[index] = start
        entries = span.offsets + (start & _OTHER_BITS | PAGE_SIZE)
        place = slice(index, index + SPAN_PAGES)
        self.entries[Use.READ][place] = np.where(span.readable, entries | _neighbours(span), 0)
        self.entries[Use.WRITE][place] = np.where(span.writable, entries, 0)

    def _pieces(self, address: int, size: int, use: Use) -> list[tuple[int, int]]:
        pieces = []
        while size:
            length = min(size, PAGE_SIZE - address % PAGE_SIZE)
            pieces.append((self.resolve(address % (1 << 64), use), length))
            address, size = address + length, size - length
        return pieces

    def _items(self, size: int) -> Lanes:
        """RAM as overlapping items, one starting at every byte."""
        dtype = f"u{size}" if size in (1, 2, 4, 8) else f"V{size}"
        return np.ndarray(self.ram.size - size + 1, dtype, self.ram.bytes.data, 0, (1,))

    def _locate(self, addresses: Lanes, size: int, use: Use) -> tuple[Lanes, Lanes, Lanes | None]:
        """Offsets in RAM, the threads that miss or cross a page, and their bytes' offsets."""
        if self.touched is not None:
            self.touched.update(np.unique(addresses >> PAGE_BITS).tolist())
        indices = ((addresses & INDEX_MASK) >> PAGE_BITS).view(np.int64)
        entries = self.entries[use].take(indices) & ENTRY_MASK
        found = (entries ^ (addresses & _OTHER_BITS)) - PAGE_SIZE
        missed = (found >= self.ram.size) | (addresses & (PAGE_SIZE - 1) > PAGE_SIZE - size)
        offsets = found.view(np.int64)
        slow = missed.nonzero()[0]
        if not len(slow):
            return offsets, slow, None
        offsets[slow] = 0
        each_byte = addresses[slow, None] + np.arange(size, dtype=np.uint64)
        ends, which = np.unique(each_byte[:, [0, -1]] >> PAGE_BITS, return_inverse=True)
        which = which.reshape(-1, 2)
        in_page = (each_byte & (PAGE_SIZE - 1)).view(np.int64)
        crossed = in_page < in_page[:, :1]
        lowest = np.full(len(ends), PAGE_SIZE)
        np.minimum.at(lowest, which[:, 0], in_page[:, 0])
        lowest[which[crossed[:, -1], 1]] = 0
        starts, errors = np.zeros(len(ends), np.int64), {}
        for index, (page, first) in enumerate(zip(ends.tolist(), lowest.tolist(), strict=True)):
            try:
                starts[index] = self.resolve(page << PAGE_BITS | first, use) - first
            except AccessError as error:
                errors[index] = error
        if errors:
            raise _lanes_fault(addresses, slow, which, errors)
        return offsets, slow, starts[np.where(crossed, which[:, 1:], which[:, :1])] + in_page


def as_words(data: Lanes) -> Lanes:
    """From an array of threads, bytes to one of words, threads."""
    if padding := -data.shape[1] % 4:
        data = np.pad(data, ((0, 0), (0, padding)))
    return np.ascontiguousarray(np.ascontiguousarray(data).view(np.uint32).T)


def as_bytes(words: Sequence[Lanes], threads: int, size: int) -> Lanes:
    """An array of threads, bytes: the first `size` of each thread's words."""
    data = np.empty((threads, len(words)), np.uint32)
    for column, word in enumerate(words):
        data[:, column] = word
    return np.ascontiguousarray(data.view(np.uint8)[:, :size])


def _neighbours(span: Span) -> Lanes:
    """For each read entry, the bits that count the pages that adjoin it in RAM."""
    adjoins = (np.diff(span.offsets) == PAGE_SIZE) & span.readable[1:] & span.readable[:-1]
    edges = np.concatenate([[0], np.flatnonzero(~adjoins) + 1, [SPAN_PAGES]])
    lengths, pages = np.diff(edges), np.arange(SPAN_PAGES)
    before, after = pages - edges[:-1].repeat(lengths), edges[1:].repeat(lengths) - 1 - pages
    return np.asarray(before << 48 | after, np.uint64)


def _lanes_fault(
    addresses: Lanes, slow: Lanes, pages: Lanes, errors: dict[int, AccessError]
) -> LanesFaultError:
    faulting = np.zeros(len(addresses), np.bool_)
    by_lane = {}
    for lane, (first, last) in zip(slow.tolist(), pages.tolist(), strict=True):
        if first in errors:
            by_lane[lane] = AccessError(int(addresses[lane]), errors[first].use, errors[first].code)
        elif last in errors:
            by_lane[lane] = errors[last]
    faulting[list(by_lane)] = True
    return LanesFaultError(faulting, by_lane)
