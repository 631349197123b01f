"""Serves the GPU to a native program that has the C replayer in it, with ports/emulator.c."""

import select
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from gpureplay.device import PAGE_SIZE, Device, Pages
from gpureplay.families import Chip
from gpureplay.text import printable
from gpureplay_emulator.memory import PhysicalMemory

SOCKET_SETTING, RAM_SETTING = "GPUREPLAY_PORT_SOCKET", "GPUREPLAY_PORT_RAM"

_REQUEST, _REPLY = struct.Struct("<3Q"), struct.Struct("<2Q")
_HELLO, _READ, _WRITE, _GET_PAGES, _PUT_PAGES, _WAIT, _SLEEP, _NOW = range(8)


class PortServer:
    """One program at a time has the whole GPU. Call `serve` whenever this is readable.

    `obstacle` says why none may have it now, if so. `hand_back` must reset it.
    """

    def __init__(
        self,
        address: str,
        device: Device,
        chip: Chip,
        ram: PhysicalMemory,
        obstacle: Callable[[], str | None],
        hand_back: Callable[[], None],
        report: Callable[[str], None],
    ) -> None:
        self._device, self._chip, self._ram = device, chip, ram
        self._obstacle, self._hand_back, self._report = obstacle, hand_back, report
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(address)
        self._listener.listen()
        self._events = select.epoll()
        self._events.register(self._listener, select.EPOLLIN)
        self._client: socket.socket | None = None
        self._pages: dict[int, Pages] = {}
        self.was_used = False

    def fileno(self) -> int:
        return self._events.fileno()

    def close(self) -> None:
        for part in (self._client, self._listener, self._events):
            if part is not None:
                part.close()

    def serve(self) -> None:
        ready = dict(self._events.poll(0))
        if self._client and self._client.fileno() in ready:
            try:
                answer = self._answer(*_REQUEST.unpack(self._client.recv(_REQUEST.size)))
                self._client.send(_REPLY.pack(answer, 0))
            except (struct.error, ConnectionError):
                self._drop_client(self._client)
        elif ready:
            self._greet(self._listener.accept()[0])

    def _greet(self, link: socket.socket) -> None:
        self.was_used = True
        with link, suppress(ConnectionError):
            chip = printable(link.recv(_REQUEST.size)[8:].rstrip(b"\0").decode(errors="replace"))
            if self._client:
                self._report("another replayer has the GPU")
            elif obstacle := self._obstacle():
                self._report(obstacle)
            elif chip != self._chip.name:
                self._report(f"the program's replayer is for {chip}; give --gpu {chip}")
            else:
                link.send(_REPLY.pack(self._ram.base, self._ram.size))
                self._client = link.dup()
                self._events.register(self._client, select.EPOLLIN)

    def _drop_client(self, client: socket.socket) -> None:
        self._events.unregister(client)
        client.close()
        self._client = None
        self._hand_back()
        while self._pages:
            self._device.free_pages(self._pages.popitem()[1])

    def _answer(self, request: int, first: int, second: int) -> int:
        device = self._device
        if request == _READ:
            return device.read_register(first)
        if request == _WAIT:
            return device.wait_for_interrupt(first)
        if request == _GET_PAGES:
            return self._allocate(first // PAGE_SIZE)
        if request == _WRITE:
            device.write_register(first, second)
        elif request == _SLEEP:
            device.sleep(first)
        elif request == _PUT_PAGES and first in self._pages:
            device.free_pages(self._pages.pop(first))
        return device.now_ns()

    def _allocate(self, count: int) -> int:
        """The physical address, or 0."""
        if not 0 < count <= self._ram.size // PAGE_SIZE:
            return 0
        try:
            pages = self._device.allocate_pages(count, contiguous=True)
        except MemoryError:
            return 0
        self._pages[int(pages[0])] = pages
        return int(pages[0])
