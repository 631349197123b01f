"""Plays each unfolded register trace against the emulator, and compares with what silicon read."""

import pytest

from gpureplay.families.mali.registers import REGISTERS
from gpureplay.importers.mali_files import read_history
from gpureplay.recording import actions as act
from gpureplay.replayer.executor import Executor
from gpureplay_emulator import create_device
from support.bench import MALI

POWER = {
    f"{unit}_{kind}_LO" for unit in ("SHADER", "TILER", "L2") for kind in ("READY", "PWRTRANS")
}
LINES = {interrupt.status: line for line, interrupt in enumerate(MALI.interrupts)}


@pytest.mark.parametrize(
    "name", ["mnist", "mobilenet", "squeezenet", pytest.param("alexnet", marks=pytest.mark.slow)]
)
def test_every_read_that_does_not_depend_on_timing_agrees(real_folder, real_recording, name):
    recording, trace = real_recording(name), read_history(real_folder(name))
    if name == "squeezenet":
        trace = trace[
            : next(n for n, a in enumerate(trace) if MALI.starts_job(a.register, a.value))
        ]
    gpu = create_device()
    loader = Executor(recording, gpu)
    for action in recording.actions:
        if isinstance(action, act.Map | act.Upload):
            loader.perform(action)
    table = {
        "AS0_TRANSTAB_LO": loader.memory.root & 0xFFFF_FFFF,
        "AS0_TRANSTAB_HI": loader.memory.root >> 32,
    }

    compared, exempt, powering = 0, set(), False
    for index, access in enumerate(trace):
        register = REGISTERS.name(access.register)
        if access.is_write:
            gpu.write_register(access.register, access.value and table.get(register, access.value))
            powering |= "PWRON" in register
            continue
        if access.register in LINES:  # The handler ran, so the line was up.
            assert gpu.wait_for_interrupt(10**9) == 1 << LINES[access.register], index
            powering = False
        if register == "AS0_STATUS" and not access.value:  # The last read of a polling loop.
            gpu.sleep(10_000 * gpu.peek_register(access.register))
        actual = gpu.read_register(access.register)
        busy = register == "AS0_STATUS" and access.value
        if register == "LATEST_FLUSH" or busy or (register in POWER and powering):
            exempt.add(register)
        else:
            assert actual == access.value, f"line {index + 1}, {register}"
            compared += 1
    assert exempt <= POWER | {"LATEST_FLUSH", "AS0_STATUS"}
    assert compared > 0.5 * sum(not access.is_write for access in trace)
