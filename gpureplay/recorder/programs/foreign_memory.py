"""The memory that another system's driver maps, as its page table shows it from time to time.

The program and the GPU share its pages. So the true bytes are kept here, and are put into the
pages for each job, in place of any noise that the program is shown.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
from attrs import evolve

from gpureplay.device import PAGE_SIZE, PageMemory, Pages, read_pages, write_pages
from gpureplay.families.family import PageEntry
from gpureplay.recorder.capture import Transfer
from gpureplay.recorder.memory import mappings_of
from gpureplay.recorder.programs.mirror import Mask, Mirror, Noise, runs
from gpureplay.recording import actions as act

_STILL_MAPPED = np.iinfo(np.int64).max


class Block:
    """Neighbouring pages that appeared together. Buffers among them may go one by one."""

    def __init__(self, memory: PageMemory, mapping: act.Map, pages: Pages, step: int) -> None:
        self._memory, self.mapping, self._pages = memory, mapping, pages
        self.born = step
        self.died = np.full(len(pages), _STILL_MAPPED)
        """For each page, the first step that lacks it."""
        self._view = memoryview(bytearray(mapping.size))
        self._truth = memoryview(bytearray(mapping.size))
        self.mirror = Mirror(mapping.address, 0, self._view)

    @property
    def is_mapped(self) -> Mask:
        return np.asarray(self.died == _STILL_MAPPED)

    def before_job(self) -> list[Transfer]:
        """Give the GPU the true bytes, and return what the CPU has written."""
        self._copy(self.is_mapped, self._view, to_pages=False)
        writes = []
        for offset, data in self.mirror.take_writes():
            self._truth[offset : offset + len(data)] = data
            writes.append(Transfer(self.mapping.address + offset, data, is_write=True))
        self._copy(self.mirror.noisy, self._truth, to_pages=True)
        return writes

    def after_job(
        self, changed: Pages, step: int, noise: Noise | None
    ) -> tuple[list[Transfer], dict[int, bool]]:
        """Give the program its view again. Returns a step's `results` and `shown`."""

        def read(start: int, end: int) -> bytes:
            return bytes(self._truth[start * PAGE_SIZE : end * PAGE_SIZE])

        address, is_mapped = self.mapping.address, self.is_mapped
        written = np.isin(self._pages, changed) & is_mapped
        self._copy(written, self._truth, to_pages=False)
        shown = self.mirror.show_results(written, read, step, noise)
        self._copy(self.mirror.noisy, self._view, to_pages=True)
        results = [Transfer(address + a * PAGE_SIZE, read(a, b), False) for a, b in runs(written)]
        return results, {at: n for at, n in shown.items() if is_mapped[(at - address) // PAGE_SIZE]}

    def pieces(self) -> Iterator[tuple[act.Map, int]]:
        """A mapping for each run of pages that went together, and the first step without it."""
        address = self.mapping.address
        for died, pages in groupby(self.died.tolist()):
            size = PAGE_SIZE * len(list(pages))
            if died > self.born:  # Or no job saw it.
                yield evolve(self.mapping, address=address, size=size), died
            address += size

    def _copy(self, which: Mask, content: memoryview, *, to_pages: bool) -> None:
        for first, last in runs(which & self.is_mapped):
            start, end = first * PAGE_SIZE, last * PAGE_SIZE
            if to_pages:
                write_pages(self._memory, self._pages, start, content[start:end])
            else:
                content[start:end] = read_pages(self._memory, self._pages, start, end - start)


class ForeignMemory:
    def __init__(self, memory: PageMemory) -> None:
        self._memory = memory
        self._entries: Mapping[int, PageEntry] = {}
        self._owners: dict[int, Block] = {}
        """Of each mapped page."""
        self.blocks: list[Block] = []
        """All that there have been."""

    @property
    def mapped(self) -> list[Block]:
        return [block for block in self.blocks if block.is_mapped.any()]

    def follow(self, entries: Mapping[int, PageEntry], step: int) -> None:
        """Take the page table as it is now, some time before a step's job."""
        for address, _ in self._entries.items() - entries.items():
            block = self._owners.pop(address)
            block.died[(address - block.mapping.address) // PAGE_SIZE] = step
        for mapping in mappings_of(dict(entries.items() - self._entries.items())):
            addresses = range(mapping.address, mapping.address + mapping.size, PAGE_SIZE)
            pages = np.array([entries[address].physical for address in addresses], np.uint64)
            self.blocks.append(block := Block(self._memory, mapping, pages, step))
            self._owners |= dict.fromkeys(addresses, block)
        self._entries = entries


def cut_to_fit(transfers: Sequence[Transfer], mappings: Sequence[act.Map]) -> Iterator[Transfer]:
    """The parts of the transfers that lie in each mapping."""
    for transfer in transfers:
        for mapping in mappings:
            start = max(transfer.address, mapping.address)
            end = min(transfer.end, mapping.address + mapping.size)
            if start < end:
                data = transfer.data[start - transfer.address : end - transfer.address]
                yield Transfer(start, data, transfer.is_write)
