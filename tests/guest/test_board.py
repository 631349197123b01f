"""The board around QEMU: the instructions that it carries out, and how a guest ends."""

import contextlib
import random
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from unicorn import UC_ARCH_ARM64, UC_MODE_ARM, Uc, arm64_const

from gpureplay.families import find_chip
from gpureplay_emulator.harness.devices import create_device_on
from gpureplay_emulator.hosts.qemu import guest as guest_module
from gpureplay_emulator.hosts.qemu.bus import GpuBus
from gpureplay_emulator.hosts.qemu.families import soc_of
from gpureplay_emulator.hosts.qemu.guest import Guest, GuestError
from gpureplay_emulator.hosts.qemu.instructions import decode
from gpureplay_emulator.hosts.qemu.machine import Boot
from gpureplay_emulator.hosts.qemu.ram import GuestRam
from gpureplay_emulator.shader.engine import Engine

slow = pytest.mark.slow
X = [arm64_const.UC_ARM64_REG_X0 + n for n in range(4)]


def test_each_form_of_load_and_store_decodes_as_unicorn_runs_it():
    choose, seen = random.Random(0), []
    cpu = Uc(UC_ARCH_ARM64, UC_MODE_ARM)
    cpu.mem_map(0, 1 << 16)
    note_load, note_store = (
        lambda _, at, *__, load=load: seen.append((at, load)) or 0 for load in (1, 0)
    )
    cpu.mmio_map(base := 1 << 20, 1 << 20, note_load, None, note_store, None)
    for number in range(200):
        scale, offset = choose.getrandbits(1) << 12, choose.randrange(0, 512, 4) << 12
        extension = choose.choice([2, 3, 6, 7])
        form = choose.choice(
            [
                0xB900_0000 | choose.getrandbits(12) << 10,
                0xB800_0000 | offset | choose.choice([0, 1, 3]) << 10,
                0xB820_0800 | 2 << 16 | extension << 13 | scale,
            ]
        )
        word = form | choose.getrandbits(1) << 22 | 1 << 5 | 3
        index = 4 * choose.randrange(0 if extension == 2 else -99, 99)
        junk = 0 if extension & 1 else 5 << 32
        registers = [0, base + (1 << 19), (index + junk) % (1 << 64), 7]
        for name, value in zip(X, registers, strict=True):
            cpu.reg_write(name, value)
        cpu.mem_write(4 * number, struct.pack("<I", word))
        cpu.emu_start(4 * number, 4 * number + 4)
        access = decode(word, registers)
        assert (access.address - base, access.is_load, access.register) == (*seen.pop(), 3)
        assert (access.new_base or (1, registers[1])) == (1, cpu.reg_read(X[1]))


@pytest.mark.parametrize("word", [0xF940_0020, 0x3940_0020, 0xB980_0020, 0x2940_0420, 0xB820_0020])
def test_a_wider_narrower_signed_paired_or_atomic_access_is_not_taken_for_one(word):
    assert decode(word, [0] * 33) is None


@pytest.fixture
def guest(linux):
    ram, chip = GuestRam(256 << 20), find_chip("mali-g71-mp8")
    bus = GpuBus(soc_of(chip), create_device_on(ram.memory, chip.name, Engine()))
    with Guest(linux, ram, bus, Boot({})) as guest:
        yield guest


@slow
def test_a_stuck_guest_is_ended_and_its_console_quoted_as_harmless_text(guest, monkeypatch):
    monkeypatch.setattr(guest_module, "PATIENCE_SECONDS", 3)
    with pytest.raises(GuestError, match=r"(?s)stuck.*last words") as raised:
        guest.shell(r"printf '\033[2Jlast words\n' >/dev/console; sleep 999")
    assert "\x1b" not in str(raised.value)
    assert guest.machine.process.returncode == -signal.SIGKILL


@slow
def test_a_panic_is_reported_with_its_cause(guest):
    with pytest.raises(GuestError, match=r"(?s)has ended.*Kernel panic"):
        guest.shell("echo c >/proc/sysrq-trigger")


def _children_running_qemu(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            is_child = f"\nPPid:\t{parent}\n" in status.read_text()
            if is_child and b"qemu-system" in status.with_name("cmdline").read_bytes():
                yield status.with_name("cmdline")


def _wait_until(is_so):
    deadline = time.monotonic() + 120
    while not (result := is_so()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@slow
@pytest.mark.usefixtures("linux")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_the_guest_dies_with_the_command(number, status):
    def has_gone():
        with contextlib.suppress(OSError):
            return not qemu.read_bytes()  # A zombie has no command line.
        return True

    # A test run in the background inherits a SIGINT that is ignored.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    start += "import gpureplay_tui.launch as go; go.command_line()"
    arguments = ["replay", "digits", "--nano=kernel", "--repeat=9999"]
    with subprocess.Popen([sys.executable, "-c", start, *arguments]) as command:
        try:
            qemu = _wait_until(lambda: next(_children_running_qemu(command.pid), None))
            time.sleep(0.5)
        finally:
            command.send_signal(number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                command.wait(60)
            command.terminate()
    assert command.returncode in (status, -number)
    _wait_until(has_gone)


def test_setup_refuses_a_source_and_a_folder_that_cannot_work(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "my data"))
    assert "does not hold OP-TEE's source" in cli("setup", "tee", "--source", ".").err
    assert "no space or punctuation" in cli("setup", "linux").err
    assert not (tmp_path / "my data").exists()
