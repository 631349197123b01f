"""Reads and writes `.grp` files. docs/grp-format.md describes the layout."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import zstandard
from attrs import astuple, fields

from gpureplay.device import Bytes
from gpureplay.errors import RecordingError
from gpureplay.families.family import Permission
from gpureplay.files import PathLike, write_atomically
from gpureplay.recording import actions as act
from gpureplay.recording.limits import MAX_ACTIONS, MAX_DUMPS_SIZE, MAX_FILE_SIZE, MAX_MANIFEST_SIZE
from gpureplay.recording.manifest import decode_manifest, encode_manifest
from gpureplay.recording.model import Recording
from gpureplay.text import format_size

MAGIC = b"\x89GRP\r\n\x1a\n"
VERSION = 1

SIGNATURE_MAGIC = b"\x89GRPSIG1"

_TRAILER = struct.Struct("<8s32s64s")
_PREFIX = struct.Struct("<8sI")
_HEADER = struct.Struct("<8sI3Q")
_RECORD = struct.Struct("<5Q")
_UNPARSED = struct.Struct(f"{_RECORD.size}s")  # Most records repeat, and are parsed only once.
_DIGEST_SIZE = 32
_SMALL_SECTION = 4 << 20

# A file stores an action's place in this list, so it may only grow at its end.
_KINDS: tuple[type[act.Action], ...] = (
    act.Write,
    act.WriteSaved,
    act.Check,
    act.Save,
    act.Poll,
    act.WaitInterrupt,
    act.Map,
    act.Unmap,
    act.Upload,
    act.SetPageTable,
    act.CopyIn,
    act.CopyOut,
)


class Signature(NamedTuple):
    key: bytes
    value: bytes


def save(recording: Recording, path: PathLike) -> None:
    """Write a `.grp` file. An existing file is replaced only by a complete one."""
    pieces = _pieces(recording)
    if sum(map(len, pieces)) > MAX_FILE_SIZE:
        raise RecordingError(f"{path} would be over the limit of {format_size(MAX_FILE_SIZE)}")
    with write_atomically(Path(path)) as file:
        file.writelines(pieces)


def encode(recording: Recording) -> bytes:
    return b"".join(_pieces(recording))


def _pieces(recording: Recording) -> list[bytes]:
    """The file's bytes. Joining them would take the memory for another copy of the weights."""
    sections = [
        _compress([encode_manifest(recording)]),
        _compress([b"".join(map(cache(_encode_action), recording.actions))]),
        _compress([dump.load() for dump in recording.dumps]),
    ]
    header = _HEADER.pack(MAGIC, VERSION, *(sum(map(len, section)) for section in sections))
    digest = hashlib.sha256()
    for piece in (pieces := [header, *chain(*sections)]):
        digest.update(piece)
    return [*pieces, digest.digest()]


def decode(data: bytes) -> Recording:
    """Parse a `.grp` file. Its dumps stay packed until one is read."""
    manifest, actions, packed_dumps = _sections(split_signature(data)[0])
    records = decompress(actions, "actions", MAX_ACTIONS * _RECORD.size)
    if len(records) % _RECORD.size:
        raise RecordingError("its actions end in the middle of one")
    dumps = _PackedDumps(packed_dumps)
    recording = decode_manifest(
        decompress(manifest, "manifest", MAX_MANIFEST_SIZE),
        tuple(map(cache(_decode_action), _UNPARSED.iter_unpack(records))),
        dumps.read,
    )
    stored = sum(dump.stored_size for dump in recording.dumps)
    if stored != _unpacked_size(packed_dumps, "dumps", MAX_DUMPS_SIZE):
        raise RecordingError("its dumps do not have the size that its manifest gives")
    return recording


def split_signature(data: bytes) -> tuple[memoryview, Signature | None]:
    """The content of a file, and the signature after it, which this does not check."""
    if len(data) > _TRAILER.size:
        magic, key, value = _TRAILER.unpack(data[-_TRAILER.size :])
        if magic == SIGNATURE_MAGIC:
            return memoryview(data)[: -_TRAILER.size], Signature(key, value)
    return memoryview(data), None


def signer(data: bytes) -> str | None:
    """The key that a file claims to be signed with."""
    signature = split_signature(data)[1]
    return key_id(signature.key) if signature else None


def key_id(public_key: bytes) -> str:
    return hashlib.sha256(public_key).hexdigest()[:16]


def fingerprint(recording: Recording) -> bytes:
    """A hash of all that a replay does, however the file was packed, described or signed."""
    digest = hashlib.sha256(b"".join(map(cache(_encode_action), recording.actions)))
    for buffer in recording.buffers:
        default = -1 if buffer.default is None else buffer.default
        digest.update(struct.pack("<2Qq", buffer.address, buffer.size, default))
    for dump in recording.dumps:
        digest.update(
            struct.pack(f"<{1 + 2 * len(dump.extents)}Q", dump.size, *chain(*dump.extents))
        )
        digest.update(dump.load())
    return digest.digest()


class _PackedDumps:
    def __init__(self, packed: memoryview) -> None:
        self._packed = packed

    def read(self, offset: int, size: int) -> memoryview:
        return self._unpacked[offset : offset + size]

    @cached_property
    def _unpacked(self) -> memoryview:
        return memoryview(decompress(self._packed, "dumps", MAX_DUMPS_SIZE))


def _sections(data: memoryview) -> Iterator[memoryview]:
    if not data:
        raise RecordingError("the file is empty")
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise RecordingError("it is not a .grp recording")
    if len(data) < _HEADER.size:
        raise RecordingError("it is truncated, inside its header; copy or make it again")
    version = _PREFIX.unpack_from(data)[1]
    if version > VERSION:
        raise RecordingError(
            f"it has format version {version}, newer than the {VERSION} that this gpureplay "
            "reads; upgrade gpureplay"
        )
    sizes = _HEADER.unpack_from(data)[2:]
    expected = _HEADER.size + sum(sizes) + _DIGEST_SIZE
    if len(data) < expected:
        raise RecordingError(
            f"it is truncated: {len(data):,} of {expected:,} bytes; copy or make it again"
        )
    content = data[:-_DIGEST_SIZE]
    if len(data) > expected or hashlib.sha256(content).digest() != data[-_DIGEST_SIZE:]:
        raise RecordingError(
            "its checksum does not match, so it was altered or damaged; copy or make it again"
        )
    if version < 1:
        raise RecordingError(f"there is no format version {version}")
    offset = _HEADER.size
    for size in sizes:
        yield content[offset : offset + size]
        offset += size


def _compress(parts: Sequence[Bytes]) -> list[bytes]:
    """The pieces of one frame."""
    if (size := sum(map(len, parts))) <= _SMALL_SECTION:
        return [zstandard.ZstdCompressor(level=19).compress(b"".join(parts))]
    stream = zstandard.ZstdCompressor(level=3).compressobj(size)
    return [*map(stream.compress, parts), stream.flush()]


def _unpacked_size(packed: memoryview, what: str, limit: int) -> int:
    try:
        size = zstandard.frame_content_size(packed)
    except zstandard.ZstdError as error:
        raise RecordingError(f"its {what} section is not valid zstd") from error
    if not 0 <= size <= limit:
        raise RecordingError(f"its {what} section may unpack to more than {format_size(limit)}")
    return size


def decompress(packed: memoryview, what: str, limit: int) -> bytes:
    _unpacked_size(packed, what, limit)
    try:
        return zstandard.ZstdDecompressor().decompress(packed)
    except zstandard.ZstdError as error:
        raise RecordingError(f"the file's {what} section is not valid zstd") from error


def _encode_action(action: act.Action) -> bytes:
    operands = (*astuple(action), 0, 0, 0)[:4]
    return _RECORD.pack(_KINDS.index(type(action)), *operands)


def _decode_action(record: tuple[bytes]) -> act.Action:
    numbers: tuple[int, ...] = _RECORD.unpack(record[0])
    code, *operands = numbers
    if code >= len(_KINDS):
        raise RecordingError(f"it holds an unknown kind of action, {code}")
    kind = _KINDS[code]
    if kind is act.Map:
        address, size, permission, attributes = operands
        if permission > sum(Permission):
            raise RecordingError(f"a mapping has the unknown permission {permission:#x}")
        return act.Map(address, size, Permission(permission), attributes)
    return kind(*operands[: len(fields(kind))])  # type: ignore[arg-type]
