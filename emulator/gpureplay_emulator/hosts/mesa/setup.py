"""`gpureplay setup mesa`: Debian's arm64 Mesa, and whatever the user adds to it.

A new installation shares the old one's files as hard links, so only what is added costs anything.
"""

import platform
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import msgspec

from gpureplay.errors import InputError
from gpureplay.files import write_atomically
from gpureplay_emulator.hosts.mesa import setup_tree
from gpureplay_emulator.hosts.mesa.installation import Installation
from gpureplay_emulator.hosts.setup import debian
from gpureplay_emulator.hosts.setup.folder import current_folder, drafting, only_setup
from gpureplay_emulator.hosts.setup.tool import Reporter

PACKAGES = (
    *("mesa-opencl-icd", "ocl-icd-opencl-dev", "clinfo"),
    *("mesa-vulkan-drivers", "libvulkan-dev", "glslang-tools"),
    *("libegl-mesa0", "libegl-dev", "libgles-dev"),
    *("python3", "python3-numpy", "python3-pyopencl", "python3-mako"),
    *("libblas3", "liblapack3", "libgomp1"),
)
_PIP = "python3-pip"
_PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.\-\[\],<>=!~* ]*")


class Contents(msgspec.Struct, frozen=True):
    """What an installation was asked to hold."""

    packages: list[str] = []
    pip: list[str] = []
    status: str = debian.NOTHING_UNPACKED
    """Every Debian package in it, as dpkg's status file."""

    @classmethod
    def read(cls, folder: Path) -> "Contents":
        """Without a readable list the installation counts as empty, and is made afresh."""
        try:
            return msgspec.json.decode((folder / "contents.json").read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            return cls()

    def write(self, folder: Path) -> None:
        with write_atomically(folder / "contents.json") as file:
            file.write(msgspec.json.encode(self))

    def lacks(self, packages: Iterable[str], pip: Iterable[str]) -> tuple[list[str], list[str]]:
        return (
            [name for name in dict.fromkeys(packages) if name not in self.packages],
            [name for name in dict.fromkeys(pip) if name not in self.pip],
        )

    def version(self, package: str) -> str | None:
        pattern = rf"^Package: {re.escape(package)}\n(?:.+\n)*?Version: (.+)"
        versions = re.findall(pattern, self.status, re.M)
        return versions[-1] if versions else None


def set_up(add: Iterable[str], pip: Iterable[str], reporter: Reporter) -> str:
    """See that Mesa is there, with these Debian and PyPI packages. Returns a line that says so."""
    pip = _checked(pip, _REQUIREMENT, "the name of a Python package")
    add = _checked(add, _PACKAGE_NAME, "the name of a Debian package")
    packages = [*PACKAGES, *add, *([_PIP] if pip else [])]
    if platform.machine() == "aarch64":
        return _native_advice([*PACKAGES, *add], pip)
    current = current_folder("mesa")
    if any(Contents.read(current).lacks(packages, pip)):
        debian.check_tools()
        with only_setup(current, reporter):
            _extend(current, packages, pip, reporter)
    version = Contents.read(current).version("mesa-opencl-icd")
    return f"Mesa {version} is ready in {current.parent}"


def _native_advice(packages: list[str], pip: list[str]) -> str:
    commands = [f"sudo apt install {shlex.join(packages)}"]
    if pip:
        commands.append(f"pip install {shlex.join(pip)}")
    return (
        "Nothing to unpack: on arm64, programs run on the system's own Mesa, which should be 26.1 "
        f"or later. To get it: {' && '.join(commands)}"
    )


def _checked(names: Iterable[str], pattern: re.Pattern[str], kind: str) -> list[str]:
    names = list(names)
    for name in names:
        if not pattern.fullmatch(name):
            raise InputError(f"{name!r} is not {kind}")
    return names


def _extend(current: Path, packages: list[str], pip: list[str], reporter: Reporter) -> None:
    old = Contents.read(current)
    packages, pip = old.lacks(packages, pip)
    if not packages and not pip:  # The setup that we waited for has done it.
        return
    with drafting(current) as (draft, scratch):
        if old.packages:
            setup_tree.link_tree(current.resolve(), draft)
        _add(old, packages, pip, draft, scratch, reporter)


def _add(
    old: Contents,
    packages: list[str],
    pip: list[str],
    draft: Path,
    scratch: Path,
    reporter: Reporter,
) -> None:
    status = old.status
    if packages:
        reporter.say(f"from Debian {debian.SUITE} and its backports: {' '.join(packages)}")
        status = debian.unpack(
            packages,
            scratch / "mesa",
            reporter,
            architecture="arm64",
            backports=True,
            status=status,
        )
        setup_tree.add_unpacked(scratch / "mesa", draft / "root")
    if not old.packages:
        _add_qemu(draft, scratch / "qemu", reporter)
        reporter.show("byte-compiling Python's modules")
        setup_tree.prepare_python(Installation.in_folder(draft))
    if pip:
        reporter.say(f"with pip: {' '.join(pip)}")
        setup_tree.pip_install(Installation.in_folder(draft), pip, reporter)
    Contents(old.packages + packages, old.pip + pip, status).write(draft)


def _add_qemu(draft: Path, tree: Path, reporter: Reporter) -> None:
    reporter.say(f"from Debian {debian.SUITE}, to run arm64 programs: qemu-user")
    host = debian.host_architecture()
    debian.unpack(["qemu-user"], tree, reporter, architecture=host, backports=False)
    (tree / "usr/bin/qemu-aarch64").rename(Installation.in_folder(draft).qemu)
