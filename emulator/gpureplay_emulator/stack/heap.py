"""Hands out small pieces of large buffer objects."""

from typing import Any

from gpureplay.families.family import Permission
from gpureplay_emulator.drivers.driver import Driver

_ALIGNMENT = 128
_FIRST_CHUNK = 16 << 10
_LARGEST_CHUNK = 1 << 20


class Heap:
    """Memory with one permission. Its pieces are freed all at once."""

    def __init__(self, driver: Driver[Any], permission: Permission) -> None:
        self._driver = driver
        self._permission = permission
        self._chunks = [driver.allocate(_FIRST_CHUNK, permission)]
        self._current = self._used = 0

    def allocate(self, size: int) -> int:
        while self._used + size > self._chunks[self._current].size:
            if self._current + 1 == len(self._chunks):
                usual = min(_FIRST_CHUNK << len(self._chunks), _LARGEST_CHUNK)
                self._chunks.append(self._driver.allocate(max(usual, size), self._permission))
            self._current, self._used = self._current + 1, 0
        address = self._chunks[self._current].address + self._used
        self._used += -(-size // _ALIGNMENT) * _ALIGNMENT
        return address

    def clear(self) -> None:
        self._current = self._used = 0


class Scratch:
    """Memory that each job in turn may use as it likes."""

    def __init__(self, driver: Driver[Any], permission: Permission) -> None:
        self._driver = driver
        self._permission = permission
        self._address = self._size = 0

    def at_least(self, size: int) -> int:
        """Its address. When it grows, earlier jobs keep the old one."""
        if size > self._size:
            self._size = max(size, 2 * self._size)
            self._address = self._driver.allocate(self._size, self._permission).address
        return self._address
