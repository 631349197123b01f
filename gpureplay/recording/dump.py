"""A piece of recorded memory, kept without its zero pages."""

from collections.abc import Callable, Iterator

import numpy as np

from gpureplay.device import PAGE_SIZE, Bytes
from gpureplay.errors import RecordingError


class Dump:
    """`size` bytes, all zero outside `extents`. `load` gives the extents' bytes, back to back."""

    def __init__(
        self,
        size: int,
        extents: tuple[tuple[int, int], ...],
        load: Callable[[], Bytes],
        missing: str = "",
    ) -> None:
        self.missing = missing
        """The name of its file, if the trace came without that file."""
        self.size = size
        self.extents = extents
        self.load = load

    @classmethod
    def of(cls, data: Bytes) -> "Dump":
        raw = np.frombuffer(data, np.uint8)
        extents: list[tuple[int, int]] = []
        for offset in range(0, len(raw), PAGE_SIZE):
            page = raw[offset : offset + PAGE_SIZE]
            if not page.any():
                continue
            start = extents.pop()[0] if extents and sum(extents[-1]) == offset else offset
            extents.append((start, offset + len(page) - start))
        if isinstance(data, bytes) and extents == [(0, len(data))]:
            return cls(len(raw), tuple(extents), lambda: data)
        stored = b"".join(raw[start : start + size].data for start, size in extents)
        return cls(len(raw), tuple(extents), lambda: stored)

    @classmethod
    def absent(cls, file: str) -> "Dump":
        return cls(0, (), bytes, file)

    def require(self) -> None:
        if self.missing:
            raise RecordingError(
                f"the dump {self.missing} is missing; put it beside the trace, and open that"
            )

    @property
    def stored_size(self) -> int:
        return sum(size for _, size in self.extents)

    def pieces(self) -> Iterator[tuple[int, memoryview]]:
        """The offset and the bytes of each extent."""
        self.require()
        stored = memoryview(self.load()) if self.extents else memoryview(b"")
        for offset, size in self.extents:
            yield offset, stored[:size]
            stored = stored[size:]

    def gaps(self) -> Iterator[tuple[int, int]]:
        """The offset and the size of each run of zero pages."""
        end = 0
        for offset, size in (*self.extents, (self.size, 0)):
            if offset > end:
                yield end, offset - end
            end = offset + size

    def __bytes__(self) -> bytes:
        whole = bytearray(self.size)
        for offset, piece in self.pieces():
            whole[offset : offset + len(piece)] = piece
        return bytes(whole)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Dump)
            and (self.size, self.extents, self.missing)
            == (other.size, other.extents, other.missing)
            and self.load() == other.load()
        )

    def __repr__(self) -> str:
        return f"<Dump of {self.size} bytes, {self.stored_size} stored>"
