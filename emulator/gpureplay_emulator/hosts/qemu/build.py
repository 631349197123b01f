"""Compiles our modules and programs for the guest, with Debian's compiler. Results are cached."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path

from gpureplay.families import Chip
from gpureplay.nano.export import sources, write_sources
from gpureplay_emulator.disk_cache import DiskCache
from gpureplay_emulator.hosts.compiler import WARNINGS
from gpureplay_emulator.hosts.nano.mailbox import call_layout_checks
from gpureplay_emulator.hosts.qemu.installation import CROSS_PREFIX, Linux


def cached(tools: Path, recipe: object, make: Callable[[], bytes]) -> bytes:
    """`tools` is the installation's folder, and `recipe` all else that the result depends on."""
    cache = DiskCache("guest", tools.name.encode())
    key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]
    if (binary := cache.read(key)) is None:
        cache.write(key, binary := make())
    return binary


def board_module(linux: Linux) -> bytes:
    texts = {"board.c": _guest_source("board.c"), "Kbuild": "obj-m := board.o\n"}
    return _module(linux, texts, Path("board.ko"))


def replayer_module(linux: Linux, chip: Chip, pin: str | None = None) -> bytes:
    return _module(linux, sources(chip, pin), Path("ports/linux/gpunano.ko"))


def agent(linux: Linux, chip: Chip, port: str) -> bytes:
    return client_program(linux, chip, port, _guest_source("agent.c") + call_layout_checks())


def client_program(linux: Linux, chip: Chip, port: str, source: str) -> bytes:
    """A static program, with the `nano_client.h` of the port "linux" or "optee"."""
    command = [f"{CROSS_PREFIX}gcc", f"--sysroot={linux.tools}", *WARNINGS, "-O2", "-static", "-s"]
    command += ["-I.", "-Iports", "main.c", f"ports/{port}/client.c", "-o", "main"]
    return _build(linux, sources(chip) | {"main.c": source}, lambda _: command, Path("main"))


def _module(linux: Linux, texts: dict[str, str], result: Path) -> bytes:
    def command(folder: Path) -> list[str]:
        # With no debugging information, there are no types to describe for BPF.
        settings = [f"M={folder / result.parent}", "CONFIG_DEBUG_INFO_BTF_MODULES="]
        return ["make", "-C", str(linux.headers), *settings, "KCFLAGS=-Werror -g0", "modules"]

    return _build(linux, texts, command, result)


def _build(
    linux: Linux, texts: dict[str, str], command: Callable[[Path], Sequence[str]], result: Path
) -> bytes:
    def make() -> bytes:
        with tempfile.TemporaryDirectory(prefix="gpureplay-") as name:
            write_sources(texts, folder := Path(name))
            linux.run(f"build {result.name} for the guest", command(folder), folder)
            return (folder / result).read_bytes()

    return cached(linux.folder, (texts, command(Path())), make)


def _guest_source(name: str) -> str:
    return files(__package__).joinpath("guest", name).read_text("utf-8")
