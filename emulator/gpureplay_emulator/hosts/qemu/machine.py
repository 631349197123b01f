"""QEMU's process: its command line, its console, and the wires to its interrupt controller."""

import ctypes
import fcntl
import os
import re
import signal
import socket
import subprocess
import weakref
from collections.abc import Mapping, Set
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from gpureplay_emulator.hosts.qemu import initramfs
from gpureplay_emulator.hosts.qemu.device_tree import INITRAMFS_ADDRESS, device_tree
from gpureplay_emulator.hosts.qemu.families import Soc
from gpureplay_emulator.hosts.qemu.gdb import GdbLink
from gpureplay_emulator.hosts.qemu.installation import Linux
from gpureplay_emulator.hosts.qemu.ram import GuestRam

KERNEL_ADDRESS = 0x4400_0000
"""Where the secure firmware expects Linux."""

_PR_SET_PDEATHSIG = 1
_ANSWER_SECONDS = 60


class Firmware(NamedTuple):
    """For the secure world."""

    flash: bytes
    doorbell: int
    """Its address, which is the same to OP-TEE as to the bus."""


class Boot(NamedTuple):
    files: Mapping[str, bytes]
    """For the initramfs."""
    shares: Mapping[str, Path] = {}
    """The host's folders that the guest may mount, by tag."""
    firmware: Firmware | None = None


class Machine:
    """It starts out stopped. It has no network, and its files exist only in memory."""

    def __init__(self, linux: Linux, soc: Soc, ram: GuestRam, boot: Boot) -> None:
        kept = ExitStack()
        self.close = weakref.finalize(self, kept.close)
        self._console = _memory_file(kept, b"")
        fcntl.fcntl(self._console, fcntl.F_SETFL, os.O_APPEND)
        self._raised: Set[int] = set()
        self._gic = ""
        (self._gdb, gdb), (self._wires, wires) = socket.socketpair(), socket.socketpair()
        for link in (self._gdb, self._wires):
            kept.enter_context(link).settimeout(_ANSWER_SECONDS)
        with ExitStack() as passed, gdb, wires:
            contents = initramfs.archive(linux, boot.files)
            tree = device_tree(linux, soc, ram, len(contents), len(boot.shares))
            flash = boot.firmware.flash if boot.firmware else b""
            files = [ram.file, *(_memory_file(passed, data) for data in (tree, contents, flash))]
            paths = (f"/proc/self/fd/{file}" for file in (self._console, *files))
            command = _command(linux, ram, boot, *paths)
            command += ["-chardev", f"socket,id=gdb,fd={gdb.fileno()}", "-gdb", "chardev:gdb"]
            command += ["-chardev", f"socket,id=wires,fd={wires.fileno()}"]
            command += ["-object", "qtest,id=qtest,chardev=wires,log=none"]
            prctl = ctypes.CDLL(None).prctl
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=self._console,
                stderr=self._console,
                env=linux.environment,
                pass_fds=[self._console, *files, gdb.fileno(), wires.fileno()],
                start_new_session=True,  # Ctrl+C is for us.
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        kept.callback(self.process.wait)
        kept.callback(self.process.kill)

    def connect(self) -> GdbLink:
        gdb = GdbLink(self._gdb)
        devices = gdb.monitor("info qom-tree /machine/unattached")
        self._gic = "/machine/unattached" + re.findall(r"(/\S+) \(arm_gic\)", devices)[0]
        return gdb

    @property
    def console_size(self) -> int:
        return os.fstat(self._console).st_size

    def console(self, start: int = 0) -> bytes:
        """What the guest and QEMU have printed."""
        return os.pread(self._console, self.console_size - start, start)

    def raise_only(self, interrupts: Set[int]) -> None:
        for number in interrupts ^ self._raised:
            level = int(number in interrupts)
            self._wires.sendall(
                f"set_irq_in {self._gic} unnamed-gpio-in {number} {level}\n".encode()
            )
            if self._wires.recv(64) != b"OK\n":
                raise ConnectionResetError
        self._raised = interrupts


def _memory_file(stack: ExitStack, data: bytes) -> int:
    file = stack.enter_context(os.fdopen(os.memfd_create("gpureplay"), "wb"))
    file.write(data)
    file.flush()
    return file.fileno()


def _command(linux: Linux, ram: GuestRam, boot: Boot, *paths: str) -> list[str]:
    console, memory, tree, contents, flash = paths
    world = "secure=on,aux-ram-share=on" if boot.firmware else "secure=off"
    command = [
        *(f"{linux.tools}/usr/bin/qemu-system-aarch64", "-S", "-no-reboot", "-nodefaults"),
        *("-no-user-config", "-nic", "none", "-display", "none", "-m", f"{ram.size >> 20}M"),
        *("-accel", "tcg", "-cpu", "cortex-a53", "-M", f"virt,memory-backend=ram,{world}"),
        *("-object", f"memory-backend-file,id=ram,mem-path={memory},size={ram.size},share=on"),
        *("-dtb", tree, "-device", f"loader,file={contents},addr={INITRAMFS_ADDRESS},force-raw=on"),
    ]
    for uart in ("normal", "secure"):
        command += ["-chardev", f"file,id={uart},path={console},append=on"]
        command += ["-serial", f"chardev:{uart}"]
    if boot.firmware:
        kernel = f"loader,file={linux.kernel},addr={KERNEL_ADDRESS},force-raw=on"
        command += ["-bios", flash, "-device", kernel]
    else:
        command += ["-kernel", str(linux.kernel)]
    for number, (tag, folder) in enumerate(boot.shares.items()):
        path = str(folder).replace(",", ",,")
        command += ["-fsdev", f"local,id={tag},path={path},security_model=none,multidevs=remap"]
        command += [
            "-device",
            f"virtio-9p-device,fsdev={tag},mount_tag={tag},bus=virtio-mmio-bus.{number}",
        ]
    return command
