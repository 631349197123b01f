"""`gpureplay setup linux`: Debian's arm64 kernel, QEMU to boot it, and a compiler for modules."""

import lzma
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from gpureplay.errors import InputError
from gpureplay_emulator.hosts.qemu import build
from gpureplay_emulator.hosts.qemu.initramfs import MODULES, needed_modules
from gpureplay_emulator.hosts.qemu.installation import TOOLS_SETTING, Linux
from gpureplay_emulator.hosts.setup import debian
from gpureplay_emulator.hosts.setup.folder import current_folder, drafting, only_setup
from gpureplay_emulator.hosts.setup.tool import Reporter

GUEST_PACKAGES = ("linux-image-arm64", "linux-headers-arm64", "busybox-static")
TOOL_PACKAGES = (
    *("qemu-system-arm", "device-tree-compiler", "arm-trusted-firmware-tools"),
    *("gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "make"),
)
_NOT_NEEDED = "initramfs-tools (= 9), kmod, linux-base (= 9), pahole"
_PROGRAM_FOLDERS = ("usr/bin", "usr/libexec/gcc*", "usr/lib/linux-kbuild-*")


def set_up(reporter: Reporter) -> str:
    """See that a guest can boot. Returns a line that says so."""
    current = current_folder("linux")
    if not current.is_dir():
        if sys.platform != "linux":
            raise InputError("a guest needs a Linux host")
        # Neither make nor the kernel's build scripts can quote a path.
        if not re.fullmatch(r"[\w@+./-]+", str(current.resolve())):
            raise InputError(
                f"Linux cannot be built for in {current.parent}; set XDG_DATA_HOME to a folder "
                "whose path has no space or punctuation"
            )
        debian.check_tools()
        with only_setup(current, reporter):
            if not current.is_dir():  # Or the setup that we waited for has done it.
                with drafting(current) as (draft, scratch):
                    _install(Linux(draft.resolve()), scratch / "guest", reporter)
    release = Linux(current).headers.name.removeprefix("linux-headers-")
    return f"Linux {release} is ready in {current.parent}"


def _install(linux: Linux, guest: Path, reporter: Reporter) -> None:
    def unpack(packages: list[str], tree: Path, architecture: str, provided: str) -> None:
        reporter.say(f"from Debian {debian.SUITE}: {' '.join(packages)}")
        status = debian.NOTHING_UNPACKED.replace("Provides: ", f"Provides: {provided}, ")
        debian.unpack(
            packages, tree, reporter, architecture=architecture, backports=False, status=status
        )

    unpack([*GUEST_PACKAGES], guest, "arm64", f"{_NOT_NEEDED}, gcc-14")
    kbuild = next(guest.glob("usr/lib/linux-kbuild-*")).name
    unpack([*TOOL_PACKAGES, kbuild], linux.tools, debian.host_architecture(), _NOT_NEEDED)
    reporter.show("putting the guest together")
    shutil.rmtree(linux.tools / "var")
    next(guest.glob("boot/vmlinuz-*")).rename(linux.kernel)
    (guest / "usr/bin/busybox").rename(linux.busybox)
    _keep_modules(guest, linux.modules)
    _move_headers(guest, linux)
    _wrap_programs(linux.tools)
    reporter.show("building a module")
    build.board_module(linux)


def _keep_modules(guest: Path, folder: Path) -> None:
    packed = {path.name.removesuffix(".ko.xz"): path for path in guest.rglob("*.ko.xz")}
    folder.mkdir()
    for name, data in needed_modules(MODULES, lambda n: lzma.decompress(packed[n].read_bytes())):
        (folder / f"{name}.ko").write_bytes(data)


def _move_headers(guest: Path, linux: Linux) -> None:
    """They belong beside the build scripts, and name their other half by its place in /usr/src."""
    (linux.tools / "usr/src").mkdir(exist_ok=True)
    for headers in guest.glob("usr/src/linux-headers-*"):
        headers.rename(linux.tools / "usr/src" / headers.name)
    makefile = linux.headers / "Makefile"
    text = makefile.read_text("utf-8").replace("/usr/src/", f"$({TOOLS_SETTING})/usr/src/")
    makefile.write_text(text, "utf-8")


def _wrap_programs(tools: Path) -> None:
    """They need Debian's own C library, whatever this system has, and so do those they start."""
    loader = next(tools.glob("usr/lib/*-linux-gnu/ld-linux-*")).relative_to(tools)
    root = f'"${TOOLS_SETTING}"/'
    start = f'exec {root}{loader} --library-path {root}{loader.parent} --argv0 "$0"'
    paths = [path for top in _PROGRAM_FOLDERS for path in tools.glob(f"{top}/**/*")]
    for path in filter(_is_program, paths):
        program = path.rename(path.with_name(f"{path.name}.elf")).relative_to(tools)
        path.write_text(f'#!/bin/sh\n{start} {root}{shlex.quote(str(program))} "$@"\n', "utf-8")
        path.chmod(0o755)


def _is_program(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or ".so" in path.suffixes:
        return False
    with path.open("rb") as file:
        return os.access(path, os.X_OK) and file.read(4) == b"\x7fELF"
