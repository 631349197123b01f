"""GPU memory for looking at: live where it is mapped, and as recorded where it is not yet."""

from contextlib import suppress
from enum import StrEnum
from functools import cached_property

import numpy as np
from attrs import frozen

from gpureplay.device import PAGE_SIZE
from gpureplay.families.family import Permission
from gpureplay.recording import actions as act
from gpureplay.replayer.ranges import Ranges
from gpureplay_emulator.memory import RAM_BASE
from gpureplay_tui.debugger.session import Session

SEGMENTS = 8
_SCAN_PAGES = 64


class RegionClass(StrEnum):
    ZEROS = "zeros"
    SHADER = "shader"
    DESCRIPTORS = "descriptors"
    DATA = "data"


@frozen
class Region:
    address: int
    size: int
    permission: Permission
    kind: RegionClass
    mapped: bool
    filled: tuple[bool, ...]
    """For each of `SEGMENTS` equal parts, whether it holds anything but zeros."""


class MemoryView:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._recording = session.recording
        self._maps: Ranges[act.Map] = Ranges()
        self._uploads: dict[int, list[act.Upload]] = {}
        for action in dict.fromkeys(self._recording.actions):
            if isinstance(action, act.Map):
                if not self._maps.overlapping(action.address, action.size):
                    self._maps.add(action)
            elif isinstance(action, act.Upload) and (home := self._maps.containing(action.address)):
                self._uploads.setdefault(home.address, []).append(action)

    def region_start(self, address: int) -> int | None:
        mapping = self._maps.containing(address)
        return mapping.address if mapping else None

    def read(self, address: int, size: int) -> bytes:
        """Stops short at the end of the region. Raises `LookupError` outside every region."""
        mapping = self._maps.containing(address)
        if mapping is None:
            raise LookupError(f"nothing is mapped at {address:#x}")
        size = min(size, mapping.address + mapping.size - address)
        with suppress(LookupError):
            return self._session.replayer.memory.read(address, size)
        recorded = bytearray(size)
        for upload in self._uploads.get(mapping.address, ()):
            for offset, piece in self._recording.dumps[upload.dump].pieces():
                start = upload.address + offset - address
                part = piece[max(0, -start) : max(0, size - start)]
                recorded[max(0, start) : max(0, start) + len(part)] = part
        return bytes(recorded)

    def regions(self) -> list[Region]:
        return [self._describe(mapping) for mapping in self._maps]

    def _describe(self, mapping: act.Map) -> Region:
        live = self._session.replayer.memory.mappings.containing(mapping.address, mapping.size)
        pages = mapping.size // PAGE_SIZE
        candidates = np.zeros(pages, np.bool_)
        if live:
            frames = (live.pages[:pages] - RAM_BASE) // PAGE_SIZE
            candidates = self._session.replayer.gpu.ram.used(frames)
        else:
            for upload in self._uploads.get(mapping.address, ()):
                for offset, size in self._recording.dumps[upload.dump].extents:
                    start = upload.address + offset - mapping.address
                    candidates[start // PAGE_SIZE : (start + size - 1) // PAGE_SIZE + 1] = True
        step = mapping.size // SEGMENTS
        filled = tuple(
            self._holds_anything(mapping.address, start, start + step, candidates)
            for start in range(0, mapping.size, step)
        )
        kind = self._classify(mapping) if any(filled) else RegionClass.ZEROS
        return Region(mapping.address, mapping.size, mapping.permission, kind, bool(live), filled)

    def _holds_anything(self, base: int, start: int, end: int, candidates: np.ndarray) -> bool:
        while start < end:
            page = start // PAGE_SIZE
            ahead = candidates[page : (end - 1) // PAGE_SIZE + 1]
            if not ahead.any():
                break
            start = max(start, (page + int(ahead.argmax())) * PAGE_SIZE)
            data = self.read(base + start, min(end - start, _SCAN_PAGES * PAGE_SIZE))
            if data != bytes(len(data)):
                return True
            start += len(data)
        return False

    def _classify(self, mapping: act.Map) -> RegionClass:
        if mapping.address in self._descriptor_regions:
            return RegionClass.DESCRIPTORS
        is_code = mapping.permission == Permission.READ | Permission.EXECUTE
        return RegionClass.SHADER if is_code else RegionClass.DATA

    @cached_property
    def _descriptor_regions(self) -> set[int | None]:
        return {self.region_start(job.address) for job in self._recording.jobs}
