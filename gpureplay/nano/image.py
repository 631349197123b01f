"""Lays a recording out as core/nano_image.h describes."""

import struct
from collections.abc import Callable
from functools import cache

import numpy as np
from attrs import astuple

from gpureplay.device import PAGE_SIZE, Bytes, Pages
from gpureplay.recording import actions as act
from gpureplay.recording.model import Buffer, Recording, Role

MAGIC = b"\x89GRN\r\n\x1a\n"
VERSION = 1
HEADER = struct.Struct("<8s2I16s8IQ")
ACTION = struct.Struct("<2I3Q")

_JOB = _NAME = _DUMP = struct.Struct("<2IQ")
_BUFFER = struct.Struct("<2I3Q")
_EXTENT = struct.Struct("<3Q")
ROLES = (Role.INPUT, Role.OUTPUT, Role.WEIGHT, Role.STATE)
NO_DUMP = 0xFFFF_FFFF
TABLES = ACTION, _JOB, _BUFFER, _NAME, _DUMP, _EXTENT
KINDS: tuple[tuple[Callable[..., act.Action], tuple[int, ...]], ...] = (
    (act.Write, (0, 1)),
    (act.WriteSaved, (0, 1)),
    (act.Check, (0, 1, 2)),
    (act.Save, (0,)),
    (act.Poll, (0, 1, 2, 3)),
    (act.WaitInterrupt, (0, 3)),
    (act.Map, (1, 2, 0, 3)),
    (act.Unmap, (1,)),
    (act.Upload, (1, 0)),
    (act.SetPageTable, (0,)),
    (act.CopyIn, (0,)),
    (act.CopyOut, (0,)),
)
"""By number: the action, and for each of its fields which of an entry's four holds it."""

_KIND_NUMBERS = {action: number for number, (action, _) in enumerate(KINDS)}
_WIDEST = (1 << 64) - 1


def encode(recording: Recording, regions: int) -> bytes:
    """The image of a recording, unverified: what is unsafe in one is unsafe in the other."""
    pool = _Pool()
    names = [
        _NAME.pack(index, len(name), pool.add(name))
        for name, index in sorted(
            (name.encode(errors="surrogatepass"), index)
            for index, buffer in enumerate(recording.buffers)
            for name in {buffer.name, buffer.alias or buffer.name}
        )
    ]
    dumps: list[bytes] = []
    extents: list[bytes] = []
    for dump in recording.dumps:
        pieces = [(offset, piece) for offset, piece in dump.pieces() if piece]
        dumps.append(_DUMP.pack(len(extents), len(pieces), dump.size))
        extents += [_EXTENT.pack(offset, len(piece), pool.add(piece)) for offset, piece in pieces]
    tables = [
        list(map(cache(_action), recording.actions)),
        [_JOB.pack(_index(job.start), _index(job.end), job.address) for job in recording.jobs],
        list(map(_buffer, recording.buffers)),
        names,
        dumps,
        extents,
    ]
    phases = _index(recording.setup_start), _index(recording.run_start)
    header = HEADER.pack(
        MAGIC, VERSION, regions, recording.gpu.encode(), *phases, *map(len, tables), pool.size
    )
    return b"".join([header, *map(b"".join, tables), *pool.parts])


def regions_needed(recording: Recording) -> int:
    """How many `struct nano_region` are enough for a verified recording."""
    live = most = 0
    for action in recording.actions:
        live += isinstance(action, act.Map) - isinstance(action, act.Unmap)
        most = max(most, live)
    # The verifier holds two lists of mappings, and the replayer one and the page tables.
    return most + max(most, len(_page_tables(recording)))


def page_tables_size(recording: Recording) -> int:
    return sum(_page_tables(recording)) * PAGE_SIZE


def _page_tables(recording: Recording) -> list[int]:
    """How many pages each takes."""
    counter = _TableCounter()
    table = recording.chip.family.page_table(counter)
    assert table.root is not None  # Asking for it makes it.
    for action in recording.actions:
        if isinstance(action, act.Map):
            pages = np.zeros(action.size // PAGE_SIZE, np.uint64)
            table.map(action.address, pages, action.permission, action.attributes)
    return counter.allocations


class _TableCounter:
    """Memory that only notes how many pages a page table asks for, each time."""

    def __init__(self) -> None:
        self.allocations: list[int] = []

    def allocate_pages(self, count: int, *, contiguous: bool = False) -> Pages:
        self.allocations.append(count)
        return np.arange(count, dtype=np.uint64) * PAGE_SIZE

    def free_pages(self, pages: Pages) -> None:
        pass

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(size)

    def write_memory(self, address: int, data: Bytes) -> None:
        pass


class _Pool:
    """The bytes after the tables. Each part is aligned, so that it can be copied by the word."""

    def __init__(self) -> None:
        self.parts: list[Bytes] = []
        self.size = 0

    def add(self, data: Bytes) -> int:
        start, padding = self.size, bytes(-len(data) % 8)
        self.parts += [data, padding]
        self.size += len(data) + len(padding)
        return start


def _index(number: int) -> int:
    """Clamp an index to 32 bits, so that one that is out of range stays out of range."""
    return min(number, NO_DUMP - 1)


def _buffer(buffer: Buffer) -> bytes:
    default = NO_DUMP if buffer.default is None else _index(buffer.default)
    tensor_size = _WIDEST if 0 in (buffer.shape or ()) else min(buffer.tensor_size, _WIDEST)
    return _BUFFER.pack(ROLES.index(buffer.role), default, buffer.address, buffer.size, tensor_size)


def _action(action: act.Action) -> bytes:
    kind = _KIND_NUMBERS[type(action)]
    fields = [0, 0, 0, 0]
    for place, operand in zip(KINDS[kind][1], astuple(action), strict=True):
        fields[place] = operand
    return ACTION.pack(kind, _index(fields[0]), *fields[1:])
