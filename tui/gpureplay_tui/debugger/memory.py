"""GPU memory for looking at: live where it is mapped, and as recorded where it is not yet."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from attrs import frozen

from gpureplay.device import PAGE_SIZE, physical_runs
from gpureplay.replayer.memory import Mapping
from gpureplay.replayer.ranges import Ranges
from gpureplay_emulator.memory import RAM_BASE
from gpureplay_tui.debugger.atlas import Atlas, Region, RegionClass
from gpureplay_tui.debugger.snapshots import Image
from gpureplay_tui.debugger.timeline import Timeline

SEGMENTS = 8
PAGE_WORDS = PAGE_SIZE // 4

_CHUNK_PAGES = 1024
_LARGEST_DUMPS_COUNTED = 8 << 20


def frames_of(mapping: Mapping, address: int, size: int) -> np.ndarray:
    """The frames behind the part of a range that lies in a mapping."""
    first, last = (max(0, at - mapping.address) for at in (address, address + size))
    pages = mapping.pages[first // PAGE_SIZE : -(-last // PAGE_SIZE)]
    return ((pages - RAM_BASE) // PAGE_SIZE).astype(np.intp)


def word_chunks(ram: np.ndarray, frames: np.ndarray) -> Iterable[np.ndarray]:
    """A row of words for each frame, a few megabytes at a time."""
    words = ram.view(np.uint32).reshape(-1, PAGE_WORDS)
    return (words[frames[at : at + _CHUNK_PAGES]] for at in range(0, len(frames), _CHUNK_PAGES))


def _indexed(mappings: Iterable[Mapping]) -> Ranges[Mapping]:
    ranges: Ranges[Mapping] = Ranges()
    for mapping in mappings:
        ranges.add(mapping)
    return ranges


class Earlier:
    """Memory as it was before the last move."""

    def __init__(self, mappings: Iterable[Mapping], image: Image) -> None:
        self._mappings, self._image = _indexed(mappings), image

    def read(self, address: int, size: int) -> bytes:
        pages = []
        for page in range(address & -PAGE_SIZE, address + size, PAGE_SIZE):
            mapping = self._mappings.containing(page)
            frame = int(frames_of(mapping, page, 1)[0]) if mapping else 1 << 40
            pages.append(self._image.page(frame))
        return b"".join(pages)[address % PAGE_SIZE :][:size]


class MemoryView:
    """It holds no replayer, so another thread may read through it while the replay moves on."""

    def __init__(self, atlas: Atlas, timeline: Timeline, earlier: Earlier | None = None) -> None:
        self.atlas = atlas
        self._ram = timeline.replayer.gpu.ram.bytes
        self._mappings = _indexed(timeline.replayer.memory.mappings)
        self._earlier = earlier

    def is_live(self, address: int, size: int = 1) -> bool:
        return self._mappings.containing(address, size) is not None

    def read(self, address: int, size: int) -> bytes:
        """Stops short at the end of the region. Raises `LookupError` outside every region."""
        mapping = self._mappings.containing(address)
        home = mapping or self.atlas.regions.containing(address)
        if home is None:
            raise LookupError(f"nothing is mapped at {address:#x}")
        size = min(size, home.address + home.size - address)
        if isinstance(home, Region):
            return read_recorded(self.atlas, home, address, size)
        runs = physical_runs(home.pages, address - home.address, size)
        return b"".join(self._ram[at - RAM_BASE :][:length].data for at, length in runs)

    def changed(self, address: int, data: bytes) -> list[bool]:
        """For each of some bytes just read, whether the last move changed it."""
        if self._earlier is None or not self.is_live(address):
            return [False] * len(data)
        return [a != b for a, b in zip(data, self._earlier.read(address, len(data)), strict=True)]


def read_recorded(atlas: Atlas, region: Region, address: int, size: int) -> bytes:
    """What the recording's uploads leave in a region."""
    recorded = bytearray(size)
    for upload in region.uploads:
        dump = atlas.recording.dumps[upload.dump]
        if upload.address < address + size and address < upload.address + dump.size:
            for offset, piece in dump.pieces():
                start = upload.address + offset - address
                part = piece[max(0, -start) : max(0, size - start)]
                recorded[max(0, start) : max(0, start) + len(part)] = part
    return bytes(recorded)


@frozen
class Census:
    """What a region holds."""

    region: Region
    mapped: bool
    zeros: float
    """The share of its words."""
    filled: tuple[bool, ...]
    """For each of `SEGMENTS` equal parts, whether it holds anything but zeros."""

    @property
    def kind(self) -> RegionClass:
        return self.region.purpose if any(self.filled) else RegionClass.ZEROS


class CensusTaker:
    """Counts only the pages that have changed since it last did."""

    def __init__(self, atlas: Atlas, timeline: Timeline) -> None:
        self._atlas, self._timeline = atlas, timeline
        frames = timeline.replayer.gpu.ram.size // PAGE_SIZE
        self._counts = np.zeros(frames, np.uint16)
        self._counted = timeline.snapshots.base
        self._dirty = np.flatnonzero(self._counted.versions)
        self._recorded = cache(self._count_recorded)

    def take(self) -> tuple[Census, ...]:
        replayer, snapshots = self._timeline.replayer, self._timeline.snapshots
        dirty = snapshots.dirty(replayer)
        stale = np.concatenate([self._counted.differences(snapshots.base), self._dirty, dirty])
        self._counted, self._dirty = snapshots.base, dirty
        if len(stale):
            frames = np.flatnonzero(np.bincount(stale))
            chunks = word_chunks(replayer.gpu.ram.bytes, frames)
            self._counts[frames] = np.concatenate([np.count_nonzero(c, axis=1) for c in chunks])
        return tuple(map(self._describe, self._atlas.regions))

    def _describe(self, region: Region) -> Census:
        live = self._timeline.replayer.memory.mappings.containing(region.address, region.size)
        if live is None:
            return self._recorded(region)
        return _census(region, self._counts[frames_of(live, region.address, region.size)], True)

    def _count_recorded(self, region: Region) -> Census:
        dumps = self._atlas.recording.dumps
        counts = np.zeros(region.size // PAGE_SIZE, np.uint16)
        for upload in region.uploads:
            for offset, size in dumps[upload.dump].extents:
                start = upload.address + offset - region.address
                counts[start // PAGE_SIZE : (start + size - 1) // PAGE_SIZE + 1] = PAGE_WORDS
        # Large dumps stay packed until the replay needs them, and count as full pages till then.
        if counts.any() and sum(dump.stored_size for dump in dumps) <= _LARGEST_DUMPS_COUNTED:
            for page in np.flatnonzero(counts).tolist():
                at = region.address + page * PAGE_SIZE
                data = read_recorded(self._atlas, region, at, PAGE_SIZE)
                counts[page] = np.count_nonzero(np.frombuffer(data, np.uint32))
        return _census(region, counts, False)


def _census(region: Region, counts: np.ndarray, mapped: bool) -> Census:
    firsts = np.arange(SEGMENTS) * len(counts) // SEGMENTS
    filled = tuple((np.maximum.reduceat(counts, firsts) > 0).tolist())
    return Census(region, mapped, 1 - int(counts.sum()) / (region.size // 4), filled)
