"""The JSON part of a `.grp` file: everything but the actions and the dumps' bytes."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from attrs import asdict

from gpureplay.device import Bytes
from gpureplay.errors import RecordingError
from gpureplay.families import CHIPS
from gpureplay.recording.actions import Action
from gpureplay.recording.dump import Dump
from gpureplay.recording.model import DTYPES, Buffer, Job, Recording, Role

T = TypeVar("T")

MAX_DIMENSIONS = 32


def encode_manifest(recording: Recording) -> bytes:
    manifest = {
        "gpu": recording.gpu,
        "description": recording.description,
        "setup_start": recording.setup_start,
        "run_start": recording.run_start,
        "jobs": [asdict(job) for job in recording.jobs],
        "buffers": [asdict(buffer) for buffer in recording.buffers],
        "dumps": list(map(_describe, recording.dumps)),
    }
    return json.dumps(manifest, separators=(",", ":")).encode()


def decode_manifest(
    data: bytes, actions: tuple[Action, ...], stored: Callable[[int, int], Bytes]
) -> Recording:
    """`stored(offset, size)` reads the dump section, and is only called on demand."""
    try:
        manifest = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RecordingError("its manifest is not valid JSON") from error
    gpu = _get(manifest, "gpu", str)
    if gpu not in CHIPS:
        raise RecordingError(f"it is for the GPU '{gpu}', which this version does not know")
    dumps, offset = [], 0
    for entry in _get(manifest, "dumps", list):
        size, extents = _get(entry, "size", int), _extents(entry)
        length = sum(length for _, length in extents)
        missing = _optional(entry, "missing", str) or ""
        dumps.append(Dump(size, extents, partial(stored, offset, length), missing))
        offset += length
    return Recording(
        gpu=gpu,
        actions=actions,
        setup_start=_get(manifest, "setup_start", int),
        run_start=_get(manifest, "run_start", int),
        jobs=tuple(_job(entry) for entry in _get(manifest, "jobs", list)),
        buffers=tuple(_buffer(entry) for entry in _get(manifest, "buffers", list)),
        dumps=tuple(dumps),
        description=_get(manifest, "description", str),
    )


def _describe(dump: Dump) -> dict[str, object]:
    entry = {"size": dump.size, "extents": dump.extents}
    return entry | {"missing": dump.missing} if dump.missing else entry


def _job(entry: Any) -> Job:
    start, end, address, duration_ns = (
        _get(entry, key, int) for key in ("start", "end", "address", "duration_ns")
    )
    return Job(start, end, address, duration_ns, _get(entry, "name", str))


def _buffer(entry: Any) -> Buffer:
    name, role, dtype = (_get(entry, key, str) for key in ("name", "role", "dtype"))
    if role not in list(Role) or dtype not in DTYPES:
        raise RecordingError(f"buffer '{name}' has an unknown role or type")
    shape = _optional(entry, "shape", list)
    if shape is not None and len(shape) > MAX_DIMENSIONS:
        raise RecordingError(f"buffer '{name}' has more than {MAX_DIMENSIONS} dimensions")
    return Buffer(
        name=name,
        role=Role(role),
        address=_get(entry, "address", int),
        size=_get(entry, "size", int),
        dtype=dtype,
        shape=None if shape is None else tuple(_typed(n, "shape", int) for n in shape),
        alias=_optional(entry, "alias", str),
        default=_optional(entry, "default", int),
    )


def _extents(entry: Any) -> tuple[tuple[int, int], ...]:
    extents, end = [], 0
    for pair in _get(entry, "extents", list):
        numbers = [_typed(number, "extents", int) for number in _typed(pair, "extents", list)]
        if len(numbers) != 2 or numbers[0] < end or sum(numbers) > entry["size"]:
            raise RecordingError("a dump's extents overlap or exceed its size")
        extents.append((numbers[0], numbers[1]))
        end = sum(numbers)
    return tuple(extents)


def _get(entry: Any, key: str, kind: type[T]) -> T:
    return _typed(entry.get(key) if isinstance(entry, dict) else None, key, kind)


def _optional(entry: dict[str, Any], key: str, kind: type[T]) -> T | None:
    return None if entry.get(key) is None else _get(entry, key, kind)


def _typed(value: Any, key: str, kind: type[T]) -> T:
    if type(value) is not kind or (isinstance(value, int) and not 0 <= value < 1 << 64):
        raise RecordingError(f"its manifest lacks a valid '{key}'")
    return value
