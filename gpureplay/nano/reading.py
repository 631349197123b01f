"""Reads an image back as a recording, by the rules of core/parts/load.c."""

import re
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from gpureplay.errors import RecordingError
from gpureplay.families import CHIPS
from gpureplay.families.family import Permission
from gpureplay.nano import image
from gpureplay.recording import actions as act
from gpureplay.recording.dump import Dump
from gpureplay.recording.limits import MAX_ACTIONS, MAX_DUMPS_SIZE
from gpureplay.recording.model import Buffer, Job, Recording

_DESCRIPTION = "An image for the C replayer. Its buffers have no types, and hold raw bytes."
_ALIAS = re.compile(r"buf\d+")
_ALL_PERMISSIONS = Permission.READ | Permission.WRITE | Permission.EXECUTE

_Row = tuple[int, ...]


def decode(data: bytes) -> Recording:
    """Unverified. An image has no types, symbols or names of jobs."""
    _require(len(data) >= image.HEADER.size, "it ends inside its header")
    magic, version, _, chip, setup_start, run_start, *counts, size = image.HEADER.unpack_from(data)
    _require(magic == image.MAGIC, "it was copied as text")
    if version != image.VERSION:
        raise RecordingError(f"it is an image of version {version}, which this one does not read")
    if (gpu := chip.rstrip(b"\0").decode(errors="replace")) not in CHIPS:
        raise RecordingError(f"it is for the GPU '{gpu}', which this version does not know")
    sizes = [count * row.size for count, row in zip(counts, image.TABLES, strict=True)]
    _require(image.HEADER.size + sum(sizes) + size == len(data), "it has another size than it says")
    if counts[0] > MAX_ACTIONS:
        raise RecordingError(f"it has more than the limit of {MAX_ACTIONS:,} actions")
    tables: list[list[_Row]] = []
    rest = memoryview(data)[image.HEADER.size :]
    for row, length in zip(image.TABLES, sizes, strict=True):
        tables.append(list(struct.iter_unpack(row.format, rest[:length])))
        rest = rest[length:]
    rows, jobs, buffers, names, dumps, extents = tables
    actions = tuple(_action(*row) for row in rows)
    _require(all(a[1] <= b[0] for a, b in pairwise(jobs)), "its jobs overlap")
    return Recording(
        gpu=gpu,
        actions=actions,
        setup_start=setup_start,
        run_start=run_start,
        jobs=tuple(Job(a, b, address, _duration(actions[a:b])) for a, b, address in jobs),
        buffers=tuple(_buffers(buffers, names, rest)),
        dumps=tuple(_dumps(dumps, extents, rest)),
        description=_DESCRIPTION,
    )


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RecordingError(f"the image is damaged: {otherwise}")


def _action(kind: int, index: int, first: int, second: int, third: int) -> act.Action:
    _require(kind < len(image.KINDS), f"it has an action of the unknown kind {kind}")
    action_type, places = image.KINDS[kind]
    operands = [(index, first, second, third)[place] for place in places]
    if action_type is act.Map:
        _require(index <= _ALL_PERMISSIONS, f"a mapping has the unknown permission {index:#x}")
        operands[2] = Permission(index)
    return action_type(*operands)


def _duration(actions: Sequence[act.Action]) -> int:
    return next((a.duration_ns for a in actions if isinstance(a, act.WaitInterrupt)), 0)


def _buffers(rows: list[_Row], names: list[_Row], pool: memoryview) -> Iterator[Buffer]:
    """Without their aliases, under which an array of another type would be cast in silence."""
    found: dict[int, str] = {}
    previous, end = b"", 0
    for buffer, size, start in names:
        _require(buffer < len(rows) and end <= start <= len(pool) - size, "a name lies astray")
        name, end = bytes(pool[start : start + size]), start + size
        _require(name > previous, "its names are out of order")
        if buffer not in found or _ALIAS.fullmatch(found[buffer]):
            found[buffer] = name.decode(errors="replace")
        previous = name
    for index, (role, dump, address, size, tensor_size) in enumerate(rows):
        _require(role < len(image.ROLES), f"a buffer has the unknown role {role}")
        default = None if dump == image.NO_DUMP else dump
        shape = (tensor_size,) if size or tensor_size else None
        yield Buffer(
            found.get(index, ""), image.ROLES[role], address, size, "uint8", shape, None, default
        )


def _dumps(rows: list[_Row], extents: list[_Row], pool: memoryview) -> Iterator[Dump]:
    _require(sum(size for _, size, _ in extents) <= MAX_DUMPS_SIZE, "its dumps are too large")
    taken = 0
    for first, count, size in rows:
        _require(first == taken and count <= len(extents) - taken, "a dump's extents lie astray")
        own, taken, end = extents[first : first + count], taken + count, 0
        for offset, length, start in own:
            fits = length > 0 and end <= offset <= size - length and start <= len(pool) - length
            _require(fits, "a dump's extents overlap or exceed its size")
            end = offset + length
        parts = [pool[start : start + length] for _, length, start in own]
        yield Dump(size, tuple((offset, n) for offset, n, _ in own), partial(b"".join, parts))
