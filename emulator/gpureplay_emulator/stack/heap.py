"""Hands out small pieces of large GPU mappings."""

from collections.abc import Callable

from gpureplay.device import PAGE_SIZE, page_count

_ALIGNMENT = 128
_FIRST_CHUNK = 16 << 10
_LARGEST_CHUNK = 1 << 20


class Heap:
    """`map_chunk(size)` returns the address of a new mapping. Pieces are freed all at once."""

    def __init__(self, map_chunk: Callable[[int], int]) -> None:
        self._map_chunk = map_chunk
        self._chunks = [(map_chunk(_FIRST_CHUNK), _FIRST_CHUNK)]
        self._current = self._used = 0

    def allocate(self, size: int) -> int:
        while self._used + size > self._chunks[self._current][1]:
            self._current, self._used = self._current + 1, 0
            if self._current == len(self._chunks):
                usual = min(_FIRST_CHUNK << self._current, _LARGEST_CHUNK)
                length = max(usual, page_count(size) * PAGE_SIZE)
                self._chunks.append((self._map_chunk(length), length))
        address = self._chunks[self._current][0] + self._used
        self._used += -(-size // _ALIGNMENT) * _ALIGNMENT
        return address

    def clear(self) -> None:
        self._current = self._used = 0
