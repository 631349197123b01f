"""Builds the secure world's firmware: Trusted Firmware, and OP-TEE with the replayer in it."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

import elftools
from filelock import FileLock

from gpureplay.families import Chip
from gpureplay.nano.export import sources, write_sources
from gpureplay_emulator.hosts.qemu import ram
from gpureplay_emulator.hosts.qemu.build import cached
from gpureplay_emulator.hosts.qemu.installation import CROSS_PREFIX, Linux
from gpureplay_emulator.hosts.qemu.machine import KERNEL_ADDRESS, Firmware

_OPTEE_START = 0x0E10_0000
_PACKAGE_OFFSET = 0x4_0000
"""Where in the flash the first stage looks for the others."""
_PARTS = {
    "tb-fw": "bl2.bin",
    "soc-fw": "bl31.bin",
    "tos-fw": "optee/out/core/tee-header_v2.bin",
    "tos-fw-extra1": "optee/out/core/tee-pager_v2.bin",
    "tos-fw-extra2": "optee/out/core/tee-pageable_v2.bin",
}
# With no user TAs there is nothing to sign or to store, and nothing else in the trusted base.
_LEFT_OUT = """
WITH_USER_TA REE_FS REE_FS_TA RPMB_FS GP_SOCKETS SYSTEM_PTA SECSTOR_TA SECSTOR_TA_MGMT_PTA
ENABLE_EMBEDDED_TESTS WITH_STATS CORE_ASYNC_NOTIF CORE_ASLR TEE_CORE_DEBUG DEBUG_INFO
"""
_OPTEE_SETTINGS = (
    *("O=out", "PLATFORM=vexpress-qemu_armv8a", "CFG_TEE_CORE_LOG_LEVEL=1"),
    f"CFG_TZDRAM_SIZE={ram.PRIVATE_POOL - _OPTEE_START:#x}",
    *(f"CFG_{name}=n" for name in _LEFT_OUT.split()),
    "--eval=core-platform-subdirs := gpunano/ports/optee",
)
_POOLS = {
    "BOARD_PRIVATE_POOL": ram.PRIVATE_POOL,
    "BOARD_PRIVATE_SIZE": ram.PRIVATE_SIZE,
    "BOARD_GPU_POOL": ram.GPU_POOL,
    "BOARD_GPU_SIZE": ram.GPU_POOL_SIZE,
}

OnLine = Callable[[str], None]


def build_boot_stages(linux: Linux, source: Path, folder: Path, on_line: OnLine) -> None:
    """They start OP-TEE, and then Linux."""
    settings = ["PLAT=qemu", "SPD=opteed", "BL32_RAM_LOCATION=tdram", "LOG_LEVEL=10"]
    settings += ["ARM_LINUX_KERNEL_AS_BL33=1", f"PRELOADED_BL33_BASE={KERNEL_ADDRESS:#x}"]
    stages = ["bl1", "bl2", "bl31"]
    linux.run("build Trusted Firmware", [*_make(), *settings, *stages], source, on_line)
    for stage in stages:
        (source / f"build/qemu/release/{stage}.bin").rename(folder / f"{stage}.bin")


def build_optee(
    linux: Linux, folder: Path, chip: Chip, pin: str, on_line: OnLine = lambda line: None
) -> None:
    """Only what has changed is compiled again. OP-TEE's own files stay as they are."""
    texts = sources(chip, pin)
    texts["ports/optee/pta.c"] += "".join(
        f'_Static_assert({name} == {value}, "as in ram.py");\n' for name, value in _POOLS.items()
    )
    write_sources(texts, folder / "optee/gpunano")
    targets = [path.removeprefix("optee/") for path in _PARTS.values() if "optee" in path]
    # Its scripts need pyelftools, which the build's empty environment might not find.
    libraries = Path(elftools.__file__).parents[1]
    python = [f"PYTHON3={shlex.quote(sys.executable)}", f"PYTHONPATH={libraries}"]
    command = [*_make(), *python, *_OPTEE_SETTINGS, *targets]
    linux.run("build OP-TEE", command, folder / "optee", on_line)


def firmware(linux: Linux, folder: Path, chip: Chip, pin: str) -> Firmware:
    """`folder` is what `setup tee` made. Its replayer takes only the image with this SHA-256."""

    def make() -> bytes:
        with FileLock(folder / "lock"):
            build_optee(linux, folder, chip, pin)
            parts = [word for kind, path in _PARTS.items() for word in (f"--{kind}", path)]
            linux.run("pack the firmware", ["fiptool", "create", *parts, "fip.bin"], folder)
            symbols = (folder / "optee/out/core/tee.map").read_text("utf-8")
            doorbell = int(re.findall(r"(0x\w+) +board_doorbell$", symbols, re.M)[0], 16)
            first, others = ((folder / name).read_bytes() for name in ("bl1.bin", "fip.bin"))
        return doorbell.to_bytes(8) + first.ljust(_PACKAGE_OFFSET, b"\0") + others

    data = cached(folder, (sources(chip, pin), _OPTEE_SETTINGS), make)
    return Firmware(data[8:], int.from_bytes(data[:8]))


def _make() -> list[str]:
    return ["make", f"-j{len(os.sched_getaffinity(0))}", f"CROSS_COMPILE={CROSS_PREFIX}"]
