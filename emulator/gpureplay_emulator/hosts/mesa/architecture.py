"""Whether a program runs natively or under qemu, and what to do if it can do neither."""

import platform
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from gpureplay.errors import InputError
from gpureplay_emulator.hosts.mesa.installation import Installation, find_installation

_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_GPU_LIBRARIES = ("libOpenCL", "libvulkan", "libEGL", "libGLES")
_SET_UP = "run `gpureplay setup mesa`"


class Executable(NamedTuple):
    command: list[str]
    """With qemu in front, if it needs that."""
    path: str
    """Of the file to execute."""
    links_native_gpu_library: bool = False


def examine(command: Sequence[str], path: str | None, tree: Installation | None) -> Executable:
    """Find a command's program in `path`. Raises `InputError` if it cannot be given a GPU."""
    name, *arguments = command
    found = _find(name, path, tree is not None)
    if (binary := _read_binary(found)) is None:
        return Executable(list(command), found)
    machine, is_dynamic, libraries = binary
    if machine == platform.machine():
        uses_gpu = any(library.startswith(_GPU_LIBRARIES) for library in libraries)
        return Executable(list(command), found, uses_gpu)
    if machine != "aarch64":
        raise InputError(f"{name} is built for {machine}; build it for arm64 (aarch64-linux-gnu)")
    if tree is None:
        raise InputError(f"{name} is an arm64 program, and needs an arm64 Mesa; {_SET_UP}")
    if not is_dynamic:
        raise InputError(
            f"{name} is linked statically, so it cannot load Mesa; link it dynamically"
        )
    return Executable([str(tree.qemu), "-0", name, found, *arguments], str(tree.qemu))


def mesa_root() -> Path:
    """The folder whose usr/ holds an arm64 Mesa."""
    if tree := find_installation():
        return tree.root.resolve()
    if platform.machine() != "aarch64":
        raise InputError(f"a program in the guest needs an arm64 Mesa; {_SET_UP}")
    return Path("/")


def require_runs_in_guest(name: str, root: Path) -> None:
    """Of the guest's own commands, only its shell may be the program."""
    binary = None if name == "sh" else _read_binary(_find(name, f"{root}/usr/bin", True))
    if binary and binary[0] != "aarch64":
        raise InputError(f"{name} is built for {binary[0]}, and the guest runs arm64 programs only")


def _find(name: str, path: str | None, is_set_up: bool) -> str:
    if (found := shutil.which(name, path=path)) is None:
        if "/" in name:
            problem = "is not executable" if Path(name).exists() else "does not exist"
            raise InputError(f"{name} {problem}")
        hint = "`gpureplay setup mesa --add PACKAGE` adds Debian's" if is_set_up else _SET_UP
        raise InputError(f"there is no program '{name}'; {hint}")
    return found


def _read_binary(path: str) -> tuple[str, bool, list[str]] | None:
    """Its machine, whether it is linked dynamically, and to which libraries."""
    try:
        with Path(path).open("rb") as file:
            elf = ELFFile(file)
            machine = _MACHINES.get(elf["e_machine"], elf.get_machine_arch())
            segments = (s for s in elf.iter_segments() if isinstance(s, DynamicSegment))
            libraries = [vars(tag)["needed"] for s in segments for tag in s.iter_tags("DT_NEEDED")]
            return machine, any(elf.iter_segments("PT_INTERP")), libraries
    except (ELFError, OSError):  # A script, most likely.
        return None


def native_advice(driver: str, tree: Installation | None) -> str:
    """For a native program that wanted a GPU, and never used it."""
    machine = platform.machine()
    problem = f"the program did not use the GPU: this machine's own Mesa ({machine}) seems to lack"
    if machine == "aarch64":
        return f"{problem} the {driver} driver; `gpureplay setup mesa` names the packages"
    first = "" if tree else f"{_SET_UP}, and then "
    return (
        f"{problem} the {driver} driver, which Debian builds only for Arm; {first}give `python3` "
        "as the program, or build yours for arm64 (aarch64-linux-gnu)"
    )
