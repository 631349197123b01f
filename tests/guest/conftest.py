"""A test that asks for `linux`, `tee` or `guest_mesa` needs that `gpureplay setup` to have run."""

from pathlib import Path

import pytest

from gpureplay_emulator.hosts.mesa.installation import find_installation
from gpureplay_emulator.hosts.qemu.installation import (
    CROSS_PREFIX,
    find_folder,
    find_linux,
    is_set_up,
)

PROGRAMS = Path(__file__).parent / "programs"


def _require(name):
    if not is_set_up(name):
        pytest.skip(f"run `gpureplay setup {name}`")


@pytest.fixture(scope="session")
def linux():
    _require("linux")
    return find_linux()


@pytest.fixture(scope="session")
def tee(linux):
    _require("tee")
    return find_folder("tee")


@pytest.fixture(scope="session")
def guest_mesa(linux, tmp_path_factory):
    """Its shader cache is the session's own."""
    _require("mesa")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MESA_SHADER_CACHE_DIR", str(tmp_path_factory.mktemp("shaders")))
        yield find_installation().root


@pytest.fixture(scope="session")
def polynomial(linux, guest_mesa, tmp_path_factory):
    """The path of programs/polynomial.c, built for the guest."""
    folder = tmp_path_factory.mktemp("built")
    command = [f"{CROSS_PREFIX}gcc", f"--sysroot={linux.tools}", "-Wall", "-Werror"]
    command += ["-idirafter", f"{guest_mesa}/usr/include", f"{PROGRAMS}/polynomial.c"]
    command += [f"{guest_mesa}/usr/lib/aarch64-linux-gnu/libOpenCL.so", "-o", "polynomial"]
    linux.run("build the program", command, folder)
    return folder / "polynomial"
