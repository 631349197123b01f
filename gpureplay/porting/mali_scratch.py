"""Thread stacks and workgroup memory have a share for each core, so more cores need more."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpureplay.device import PAGE_SIZE, page_count
from gpureplay.families.family import Permission
from gpureplay.families.mali.interface import Mali
from gpureplay.families.mali.page_table import INNER_SHAREABLE
from gpureplay.porting.patch import Patch
from gpureplay.recording import actions as act
from gpureplay.recording.dump import Dump
from gpureplay.recording.model import Recording
from gpureplay.text import format_size

_TYPE_OFFSET, _STORAGE_OFFSET, _COMPUTE = 16, 176, 4
_STORAGE = struct.Struct("<IIQQ")
_STACK_POINTER, _SHARED_POINTER = 8, 16
_NO_SHARED_MEMORY = 31


class _Use(NamedTuple):
    action: int
    pointer: int
    """Where a descriptor holds the region's address."""
    old_size: int
    new_size: int


def grow_scratch(
    recording: Recording,
    old: Mali,
    new: Mali,
    before: dict[int, list[act.Action]],
    dumps: list[Dump],
) -> list[Patch]:
    """Map a larger region for each, and point the descriptors at it just before their job."""
    uses: dict[tuple[str, int], list[_Use]] = defaultdict(list)
    memory = _UploadedMemory(recording)
    for job in recording.jobs:
        memory.advance(job.start)
        for storage in _storage_descriptors(memory, old, job.address):
            stack, shared, stack_base, shared_base = _STORAGE.unpack(memory.read(storage, 24))
            if stack_base:
                sizes = (chip.resident_threads * (16 << (stack & 31)) for chip in (old, new))
                use = _Use(job.start, storage + _STACK_POINTER, *sizes)
                uses["stack size", stack_base].append(use)
            if shared & 31 != _NO_SHARED_MEMORY and shared_base:
                base, scale = shared >> 5 & 3, shared >> 8 & 31
                each = (base + 1 << scale if base else 1 << scale >> 1) << (shared & 31)
                sizes = (chip.cores.bit_count() * each for chip in (old, new))
                use = _Use(job.start, storage + _SHARED_POINTER, *sizes)
                uses["workgroup memory", shared_base].append(use)

    patches = []
    maps = [action for action in recording.actions if isinstance(action, act.Map)]
    free = max((m.address + m.size for m in maps), default=0) + PAGE_SIZE
    for (kind, address), users in uses.items():
        had, needs = max(use.old_size for use in users), max(use.new_size for use in users)
        if needs <= had:
            continue
        size = page_count(needs) * PAGE_SIZE
        region = act.Map(free, size, Permission.READ | Permission.WRITE, INNER_SHAREABLE)
        before[recording.setup_start].append(region)
        for use in users:
            before[use.action].append(act.Upload(use.pointer, len(dumps)))
        dumps.append(Dump.of(free.to_bytes(8, "little")))
        change = f"{format_size(had)} at {address:#x} -> {format_size(needs)} at {free:#x}"
        patches.append(Patch(kind, change, tuple(use.action for use in users)))
        free += size + PAGE_SIZE
    return patches


def _storage_descriptors(memory: "_UploadedMemory", family: Mali, chain: int) -> Iterator[int]:
    for job, _ in family.job_results(chain, memory.read):
        if job and memory.read(job + _TYPE_OFFSET, 1)[0] >> 1 == _COMPUTE:
            yield int.from_bytes(memory.read(job + _STORAGE_OFFSET, 8), "little")


class _UploadedMemory:
    """What the recording's uploads have put in memory so far. Elsewhere it reads as zeros."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._by_page: dict[int, list[act.Upload]] = defaultdict(list)
        self._position = 0

    def advance(self, position: int) -> None:
        for action in self._recording.actions[self._position : position]:
            if isinstance(action, act.Upload):
                end = action.address + self._recording.dumps[action.dump].size
                for page in range(action.address // PAGE_SIZE, page_count(end)):
                    self._by_page[page].append(action)
        self._position = position

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._byte(at) for at in range(address, address + size))

    def _byte(self, address: int) -> int:
        for upload in reversed(self._by_page.get(address // PAGE_SIZE, ())):
            dump, at = self._recording.dumps[upload.dump], address - upload.address
            if 0 <= at < dump.size:
                held = (p[at - start] for start, p in dump.pieces() if 0 <= at - start < len(p))
                return next(held, 0)
        return 0
