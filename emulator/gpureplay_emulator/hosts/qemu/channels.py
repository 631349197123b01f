"""The host's ends of the guest's /dev/board-* files."""

import os
import select
from enum import IntEnum
from typing import Protocol


class Name(IntEnum):
    """In the order of `channels` in guest/board.c."""

    IN = 0
    OUT = 1
    ERRORS = 2
    SHELL = 3
    PULSE = 4
    """Writing to it shows that the guest is alive."""


class Channel(Protocol):
    """An `OSError` from either becomes the guest's."""

    def read(self, size: int) -> bytes | None:
        """None if there is nothing yet, and no bytes at the end."""
        ...

    def write(self, data: memoryview) -> None: ...


class Queues:
    def __init__(self) -> None:
        self.to_guest, self.from_guest = bytearray(), bytearray()
        self.has_ended = False

    def read(self, size: int) -> bytes | None:
        return take(self.to_guest, size) or (b"" if self.has_ended else None)

    def write(self, data: memoryview) -> None:
        self.from_guest += data


class HostFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self, size: int) -> bytes | None:
        is_ready = select.select([self._descriptor], [], [], 0)[0]
        return os.read(self._descriptor, size) if is_ready else None

    def write(self, data: memoryview) -> None:
        while data:
            data = data[os.write(self._descriptor, data) :]


def take(queue: bytearray, size: int) -> bytes:
    data = bytes(queue[:size])
    del queue[:size]
    return data
