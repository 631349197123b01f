"""Answers the shim's calls, one at a time, from all of a program's threads and processes."""

import errno
import select
import socket
import time

from gpureplay_emulator.hosts.mesa.calls import Blocked, Call, CallError, Kind
from gpureplay_emulator.hosts.mesa.drm import DrmFile
from gpureplay_emulator.hosts.mesa.files import FileTable
from gpureplay_emulator.hosts.mesa.kernel import Kernel
from gpureplay_emulator.hosts.nano.port_server import PortServer

_LONGEST_SLEEP_MS = 60_000


class Server:
    def __init__(
        self, address: str, kernel: Kernel, file_type: type[DrmFile], port: PortServer
    ) -> None:
        self._kernel, self._file_type, self._port = kernel, file_type, port
        self._files = FileTable()
        self._blocked: dict[Call, int] = {}
        """The calls that wait for another, and their deadlines."""
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(address)
        self._listener.listen(socket.SOMAXCONN)

    def serve_until(self, stop: int, deadline_ns: float) -> None:
        """Return when the file descriptor `stop` turns readable, or raise `TimeoutError`."""
        events = select.poll()
        for fd in (stop, self._listener, self._port):
            events.register(fd, select.POLLIN)
        while stop not in (ready := dict(events.poll(self._sleep_ms(deadline_ns)))):
            if time.monotonic_ns() >= deadline_ns:
                raise TimeoutError
            if self._port.fileno() in ready:
                self._port.serve()
            if self._listener.fileno() in ready:
                self._accept()
            for call in list(self._blocked):
                self._answer(call)

    def close(self) -> None:
        """Whoever still calls finds the device gone."""
        self._listener.close()
        self._port.close()
        for call in self._blocked:
            call.finish(-errno.ENODEV)
        self._files.close()

    def _sleep_ms(self, latest_ns: float) -> float:
        deadline = min([latest_ns, *self._blocked.values()])
        return max(0, min((deadline - time.monotonic_ns()) / 1e6, _LONGEST_SLEEP_MS))

    def _accept(self) -> None:
        link, _ = self._listener.accept()
        try:
            call = Call(link)
        except CallError:
            link.close()
        else:
            # What was closed before this call is freed before it, so addresses are repeatable.
            self._files.drop_closed()
            self._answer(call)

    def _answer(self, call: Call) -> None:
        self._blocked.pop(call, None)
        try:
            call.finish(self._result(call))
        except CallError as error:
            call.finish(-error.number)
        except Blocked as blocked:
            self._blocked[call] = blocked.deadline_ns

    def _result(self, call: Call) -> int:
        if call.kind == Kind.OPEN:
            opened = self._file_type(self._files, self._kernel, call.first)
            return self._files.install(call, opened, close_on_exec=bool(call.second))
        file = self._files.find(call.file)
        match call.kind:
            case Kind.MINOR:
                return file.minor()
            case Kind.SIZE:
                return file.size()
            case Kind.MMAP:
                return file.map(call, call.first, call.second)
        file.ioctl(call, call.first, call.second)
        return 0
