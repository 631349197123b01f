"""Runs a program and Mesa in the guest, on Linux's own driver, with this machine's files."""

import math
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from gpureplay.families import Chip
from gpureplay_emulator.hosts.mesa import surroundings
from gpureplay_emulator.hosts.mesa.architecture import mesa_root, require_runs_in_guest
from gpureplay_emulator.hosts.mesa.families import drm_family
from gpureplay_emulator.hosts.mesa.process import Stream
from gpureplay_emulator.hosts.qemu.bus import GpuBus
from gpureplay_emulator.hosts.qemu.channels import HostFile, Name
from gpureplay_emulator.hosts.qemu.guest import Guest
from gpureplay_emulator.hosts.qemu.initramfs import SHARING_MODULES, debian_modules
from gpureplay_emulator.hosts.qemu.installation import find_linux
from gpureplay_emulator.hosts.qemu.machine import Boot
from gpureplay_emulator.hosts.qemu.ram import GuestRam

RAM_SIZE = 2 << 30

_BY_SIGNAL = 128
_THE_GUESTS_OWN = {"bin", "dev", "etc", "init", "lib", "proc", "sys", "usr", ".host", ".mesa"}
_MOUNT = "mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000"
# Mesa's /usr has no shell, so /usr/bin is made of links, to which BusyBox's `env` can be added.
_JOIN_FILES = f"""\
mkdir -p /.host /.mesa /usr/bin /dev/shm &&
{_MOUNT},cache=mmap host /.host && {_MOUNT},cache=loose mesa /.mesa &&
for part in /.mesa/usr/*; do [ -e "${{part#/.mesa}}" ] || ln -s "$part" /usr; done &&
ln -s /.mesa/usr/bin/* /usr/bin && ln -sf /bin/env /usr/bin && ln -s /.mesa/etc /usr/lib / &&
ln -s /proc/self/fd /dev && ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout &&
ln -s fd/2 /dev/stderr && {{ mount --bind /.host/dev/shm /dev/shm || true; }}"""
_KEEP_POWERED = "echo on > $(echo /sys/bus/platform/devices/*.gpu)/power/control"
# Inside the script, or the guest's shell would add its own "Terminated" to the program's errors.
_TAKE_STREAMS = "exec </dev/board-in >/dev/board-out 2>/dev/board-errors"


def run(
    command: Sequence[str],
    chip: Chip,
    ram: GuestRam,
    bus: GpuBus,
    on_log: Callable[[str], None],
    *,
    on_ready: Callable[[], None] | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    timeout: float = math.inf,
) -> int:
    """As `mesa.process.run`. `on_log` gets each warning and error of Linux's from then on.

    With `on_ready`, that is called once the driver has the GPU up, and it is never powered down.
    """
    linux, root = find_linux(), mesa_root()
    require_runs_in_guest(command[0], root)
    sharing = debian_modules(linux, SHARING_MODULES)
    driver = debian_modules(linux, [bus.soc.driver])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpureplay-")))
        settings = surroundings.mesa_settings(folder.resolve(), drm_family(chip))
        files = {**sharing, **driver, ".program": _script(command, settings)}
        boot = Boot(files, {"host": Path("/"), "mesa": root})
        guest = stack.enter_context(Guest(linux, ram, bus, boot))
        guest.load_modules(sharing)
        guest.require(" && ".join([_JOIN_FILES, *map(_share, _top_folders())]))
        if on_ready:
            guest.require(_KEEP_POWERED)
        guest.load_modules(driver)
        guest.require("ls /dev/dri/renderD128")
        if on_ready:
            on_ready()
        for name, stream in {Name.IN: stdin, Name.OUT: stdout, Name.ERRORS: stderr}.items():
            guest.channels[name] = HostFile(_descriptor(name, stream, stack))
        if stderr == subprocess.STDOUT:
            guest.channels[Name.ERRORS] = guest.channels[Name.OUT]
        guest.follow_console(on_log)
        guest.require("while sleep 10; do echo >/dev/board-pulse; done &")
        status, _ = guest.shell("sh /.program", timeout)
        guest.require("sync")
    return _BY_SIGNAL - status if status - _BY_SIGNAL in signal.valid_signals() else status


def _top_folders() -> list[Path]:
    """This machine's, which the guest gets at the same paths."""
    return [
        p
        for p in Path("/").iterdir()
        if p.name not in _THE_GUESTS_OWN and os.access(p, os.X_OK) and p.is_dir()
    ]


def _share(folder: Path) -> str:
    path = shlex.quote(str(folder))
    if folder.is_symlink():
        return f"{{ rmdir {path}; ln -s {shlex.quote(str(folder.readlink()))} {path}; }}"
    return f"mkdir -p {path} && mount --bind /.host{path} {path}"


def _script(command: Sequence[str], settings: dict[str, str]) -> bytes:
    here = Path.cwd()
    if here.parent == here or here.parts[1] in _THE_GUESTS_OWN:
        here = Path(f"/.host{here}")
    settings = settings | {"PATH": "/usr/bin:/bin", "PWD": str(here)}
    settings.pop("LD_PRELOAD", None)
    words = ["env", "-i", "--", *map("=".join, settings.items()), "sh", "-c", 'exec "$0" "$@"']
    start = f"cd {shlex.quote(str(here))} && exec {shlex.join([*words, *command])}"
    return os.fsencode(f"{_TAKE_STREAMS}\n{start}\n")


def _descriptor(name: Name, stream: Stream, stack: ExitStack) -> int:
    if stream is None:
        return int(name)
    if stream == subprocess.DEVNULL:
        stack.callback(os.close, stream := os.open(os.devnull, os.O_RDWR))
    return stream if isinstance(stream, int) else stream.fileno()
