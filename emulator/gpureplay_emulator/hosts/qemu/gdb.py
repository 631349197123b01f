"""As much of GDB's remote protocol as it takes to trap and carry out a guest's accesses."""

import re
import select
import socket
import struct
from functools import cached_property

_PACKET = re.compile(rb"\$([^#]*)#..")
_REGISTERS = struct.Struct("<33Q")
PC = 32
"""Its number, after X0 to X30 and the stack pointer."""


class GdbLink:
    """Raises `ConnectionError` once QEMU has gone.

    It never interrupts the guest, which would race with a watchpoint and lose its access. Any
    byte would do that, so it acknowledges nothing either.
    """

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._received = b""
        self._arrivals = select.poll()
        self._arrivals.register(link, select.POLLIN)
        self._read_description("target.xml")  # Only then does QEMU serve single registers.

    def watch(self, address: int, size: int, *, on: bool = True) -> None:
        self._order(f"{'Z' if on else 'z'}4,{address:x},{size:x}")

    def registers(self) -> tuple[int, ...]:
        return _REGISTERS.unpack_from(bytes.fromhex(self._ask("g")))

    def set_register(self, number: int, value: int) -> None:
        self._order(f"P{number:x}={value.to_bytes(8, 'little').hex()}")

    def read_word(self, address: int) -> int:
        return _little_endian(self._ask(f"m{address:x},4"))

    def is_in_secure_world(self) -> bool:
        return not _little_endian(self._ask(f"p{self._security_register:x}")) & 1

    def monitor(self, command: str) -> str:
        output = [self._ask(f"qRcmd,{command.encode().hex()}")]
        while output[-1] != "OK":
            output.append(self._receive())
        return "".join(bytes.fromhex(part[1:]).decode() for part in output[:-1])

    def resume(self, address: int | None) -> None:
        self._send("c" if address is None else f"c{address:x}")

    def wait_for_stop(self, seconds: float) -> bool:
        """Whether a watchpoint has stopped the guest by then."""
        while b"$" not in self._received:
            if not self._arrivals.poll(1000 * seconds):
                return False
            self._receive_more()
        reply = self._receive()
        if "watch" not in reply:
            raise ConnectionAbortedError(reply)
        return True

    @cached_property
    def _security_register(self) -> int:
        description = self._read_description("system-registers.xml")
        return int(re.findall(r'name="SCR_EL3"[^>]*regnum="(\d+)"', description)[0])

    def _read_description(self, name: str) -> str:
        text = ""
        while (part := self._ask(f"qXfer:features:read:{name}:{len(text):x},7d0"))[0] == "m":
            text += part[1:]
        return text + part[1:]

    def _order(self, text: str) -> None:
        reply = self._ask(text)
        assert reply == "OK", f"QEMU answers {text} with {reply}"

    def _ask(self, text: str) -> str:
        self._send(text)
        return self._receive()

    def _send(self, text: str) -> None:
        data = text.encode()
        self._link.sendall(b"$%s#%02x" % (data, sum(data) % 256))

    def _receive(self) -> str:
        while not (packet := _PACKET.search(self._received)):
            self._receive_more()
        self._received = self._received[packet.end() :]
        return packet[1].decode()

    def _receive_more(self) -> None:
        if not (data := self._link.recv(1 << 16)):
            raise ConnectionResetError
        self._received += data


def _little_endian(digits: str) -> int:
    return int.from_bytes(bytes.fromhex(digits), "little")
