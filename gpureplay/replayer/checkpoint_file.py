"""Reads and writes checkpoint files. docs/checkpoints.md describes the layout."""

import hashlib
import struct
from collections.abc import Mapping
from pathlib import Path

import zstandard

from gpureplay.device import PAGE_SIZE, Bytes
from gpureplay.errors import InputError, RecordingError
from gpureplay.files import read_bytes, write_atomically
from gpureplay.recording import grp, limits
from gpureplay.recording.model import Recording, Role
from gpureplay.replayer.checkpoint import Checkpoint
from gpureplay.text import abridge

MAGIC = b"\x89GRC\r\n\x1a\n"
VERSION = 1

_HEADER = struct.Struct("<8sI32sQQ")
"""Magic, version, the recording's fingerprint, the position, and the number of pages."""
_BUFFER = struct.Struct("<32sQQ")
"""The hash of the caller's data, then the sizes of the state and of the output that follow."""
_ABSENT = (1 << 64) - 1
_ADDRESS = struct.Struct("<Q")
_DIGEST_SIZE = 32


def write_checkpoint(
    path: Path, recording: Recording, checkpoint: Checkpoint, supplied: Mapping[str, memoryview]
) -> None:
    parts: list[Bytes] = []
    for buffer in recording.buffers:
        given = supplied.get(buffer.name)
        blobs = given if buffer.role is Role.STATE else None, checkpoint.copied_out.get(buffer.name)
        parts.append(_BUFFER.pack(_hash(given), *(_ABSENT if b is None else len(b) for b in blobs)))
        parts += [blob for blob in blobs if blob is not None]
    for address, page in checkpoint.pages.items():
        parts += [_ADDRESS.pack(address), page]
    identity = MAGIC, VERSION, grp.fingerprint(recording)
    content = _HEADER.pack(*identity, checkpoint.position, len(checkpoint.pages))
    content += zstandard.compress(b"".join(parts), 1)
    with write_atomically(path) as file:
        file.write(content)
        file.write(hashlib.sha256(content).digest())


def read_checkpoint(
    path: Path, recording: Recording, supplied: Mapping[str, memoryview]
) -> tuple[Checkpoint, dict[str, bytes]]:
    """The checkpoint, and the state with which its run began."""
    try:
        position, pages, body = _open(read_bytes(path, limits.MAX_FILE_SIZE), recording)
        hashes, state, copied_out = {}, {}, {}
        for buffer in recording.buffers:
            hashes[buffer.name], state_size, output_size = _BUFFER.unpack(body.take(_BUFFER.size))
            if state_size != _ABSENT:
                _require(buffer.role is Role.STATE and state_size <= buffer.size)
                state[buffer.name] = body.take(state_size)
            if output_size != _ABSENT:
                _require(buffer.role in (Role.STATE, Role.OUTPUT) and output_size == buffer.size)
                copied_out[buffer.name] = body.take(output_size)
        held = {}
        for _ in range(pages):
            (address,) = _ADDRESS.unpack(body.take(_ADDRESS.size))
            held[address] = body.take(PAGE_SIZE)
    except RecordingError as error:
        raise RecordingError(f"{path}: {error}") from error
    if other := [n for n in hashes if n not in state and hashes[n] != _hash(supplied.get(n))]:
        raise InputError(f"{path} was made with other data for {abridge(other)}; supply the same")
    return Checkpoint(position, held, copied_out), state


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def take(self, size: int) -> bytes:
        self._offset += size
        _require(self._offset <= len(self._data))
        return self._data[self._offset - size : self._offset]


def _open(data: bytes, recording: Recording) -> tuple[int, int, _Reader]:
    if not data.startswith(MAGIC):
        raise RecordingError("it is not a checkpoint")
    _require(len(data) >= _HEADER.size + _DIGEST_SIZE)
    _, version, fingerprint, position, pages = _HEADER.unpack_from(data)
    if version > VERSION:
        raise RecordingError(f"it has the newer format version {version}; upgrade gpureplay")
    content = memoryview(data)[:-_DIGEST_SIZE]
    _require(hashlib.sha256(content).digest() == data[-_DIGEST_SIZE:])
    if fingerprint != grp.fingerprint(recording):
        raise RecordingError("it is a checkpoint of another recording")
    between_jobs = {recording.run_start, *(job.end for job in recording.jobs)}
    _require(position in between_jobs and position < len(recording.actions))
    body = grp.decompress(content[_HEADER.size :], "pages", limits.MAX_FILE_SIZE)
    return position, pages, _Reader(body)


def _require(condition: bool) -> None:
    if not condition:
        raise RecordingError("it is truncated or damaged; replay from the start instead")


def _hash(data: memoryview | None) -> bytes:
    return bytes(_DIGEST_SIZE) if data is None else hashlib.sha256(data).digest()
