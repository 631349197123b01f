"""The exported example, built by its Makefile: a native program, and firmware."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpureplay.nano import export_sources
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.hosts import compiler
from gpureplay_emulator.hosts.nano import build
from support.samples import IMAGE, clean_digits, sample

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not all(map(shutil.which, ("make", "cc"))),
    reason="needs Linux, make and a C compiler",
)
slow = pytest.mark.slow


def make(name, *arguments):
    export_sources(sample(name), "nano", pin=True)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = {"PATH": path, "CFLAGS": "-Wall -Wextra -Werror", "ZIG_LOCAL_CACHE_DIR": "cache"}
    subprocess.run(
        ["make", "-sC", "nano/example", *arguments], env=os.environ | settings, check=True
    )


def printed(name):
    results = sorted(EmulatedReplayer(sample(name)).run().items())
    return "".join(f"{name} {array.tobytes()[:64].hex()}\n" for name, array in results)


def test_a_native_program_replays_under_run_and_recovers(cli):
    make("digits")
    IMAGE["image"].tofile("in.bin")
    script = "nano/example/main >first && nano/example/main image=in.bin probabilities=out >second"
    assert cli("run", "--fault=job-hang@job=7", "--", "sh", "-c", script).status == 0
    assert Path("first").read_text() == f"finished on attempt 1\n{printed('digits')}"
    assert Path("second").read_text().startswith("finished on attempt 2")
    assert Path("out").read_bytes() == clean_digits()["probabilities"]
    done = cli("run", "--gpu=v3d-4.2", "--", "nano/example/main")
    assert (done.status, "give --gpu mali-g71-mp8" in done.err) == (2, True)
    assert "cannot be recorded" in cli("record", "-ob.grp", "--", "nano/example/main").err
    alone = subprocess.run(["nano/example/main"], capture_output=True, text=True)
    assert "start this with: gpureplay run" in alone.stderr


@pytest.mark.parametrize(
    "name", ["digits", *(pytest.param(name, marks=slow) for name in ("digits-v3d", "digits-train"))]
)
def test_the_users_firmware_runs_on_the_board(cli, name):
    make(name, "firmware.elf")
    command = "run", "--firmware", "--gpu", sample(name).gpu
    done = cli(*command, "--fault=job-hang@job=1", "nano/example/firmware.elf")
    assert (done.status, done.out) == (0, printed(name))
    assert (
        cli(*command, "--fault=job-hang@job=1,persistent", "nano/example/firmware.elf").status == 1
    )


@slow
@pytest.mark.parametrize("name", ["digits-v3d", "digits-train"])
def test_the_native_program_on_a_v3d_and_with_state(cli, name):
    make(name)
    cli("run", "--gpu", sample(name).gpu, "--", "sh", "-c", "nano/example/main >out")
    assert Path("out").read_text() == f"finished on attempt 1\n{printed(name)}"


@slow
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("mov x0, #1 << 40; ldr x0, [x0]", "stopped near .*invalid memory read"),
        ("udf #0", "stopped near .*took an exception"),
        ("mov x0, #5; hlt #0xf000", "0x5 is not SYS_WRITEC"),
        ("mrs x5, cntvct_el0; 1: mrs x6, cntvct_el0; cmp x5, x6; beq 1b; wfi", "no timer"),
    ],
)
def test_firmware_that_goes_wrong_is_told_how(cli, code, cause):
    files = {"start.S": f".global _start\n_start: {code.replace(';', chr(10))}\n"}
    flags = [*build.AARCH64[:2], "-nostdlib", "-static", "start.S"]
    Path("bad.elf").write_bytes(compiler.compile_c("firmware", files, flags))
    done = cli("run", "--firmware", "bad.elf")
    assert (done.status, bool(re.search(cause, done.err))) == (2, True), done.err


def test_what_is_no_firmware_is_refused(cli):
    assert "not a whole ELF file" in cli("run", "--firmware", "a.grp").err
    assert cli("run", "--firmware", "a.grp", "argument").status == 2
