"""The guest's whole file system: BusyBox, kernel modules, and a shell that takes our commands."""

import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping

from gpureplay_emulator.hosts.qemu.installation import Linux

SHARING_MODULES = ("virtio_mmio", "9pnet_virtio", "9p")
MODULES = (*SHARING_MODULES, "panfrost", "v3d", "optee")
"""Those of Debian's that a guest may load."""

_INIT = b"""\
#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
insmod /board.ko && exec sh </dev/board-shell >/dev/board-shell 2>&1
"""


def needed_modules(
    names: Iterable[str], read: Callable[[str], bytes]
) -> Iterator[tuple[str, bytes]]:
    """The name and the file of each module, after those of all that it depends on."""
    seen: set[str] = set()

    def visit(name: str) -> Iterator[tuple[str, bytes]]:
        if name and name not in seen:
            seen.add(name)
            data = read(name)
            for others in re.findall(rb"\0depends=([^\0]*)", data):
                for other in others.decode().split(","):
                    yield from visit(other)
            yield name, data

    for name in names:
        yield from visit(name)


def debian_modules(linux: Linux, names: Iterable[str]) -> dict[str, bytes]:
    """By file name, in the order in which to load them."""
    found = needed_modules(names, lambda name: (linux.modules / f"{name}.ko").read_bytes())
    return {f"{name}.ko": data for name, data in found}


def archive(linux: Linux, files: Mapping[str, bytes]) -> bytes:
    """A cpio archive, in the format that Linux calls newc. All of the files are executable."""
    files = {"init": _INIT, "bin/busybox": linux.busybox.read_bytes(), **files}
    entries = [("bin", stat.S_IFDIR, b""), *((n, stat.S_IFREG, d) for n, d in files.items())]
    parts = []
    for inode, (name, kind, data) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0
        header = f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
        parts += [header, bytes(-len(header) % 4), data, bytes(-len(data) % 4)]
    return b"".join(parts)
