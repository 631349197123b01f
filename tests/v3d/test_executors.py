"""The interpreter and compiled code, on any number of host threads, differ in nothing."""

import random
import struct

import numpy as np
import pytest

from gpureplay.families import find_chip
from gpureplay.families.v3d.config import ComputeConfig
from gpureplay.families.v3d.interface import compute_submission
from gpureplay.families.v3d.page_table import READ_ONLY, READ_WRITE
from gpureplay_emulator import create_device
from gpureplay_emulator.drivers.v3d import V3dDriver
from gpureplay_emulator.harness.qpu import assemble
from gpureplay_emulator.memory import RAM_BASE
from support.executors import CPUS, LEVELS, compiled_on, seeds
from support.qpu import END, LANES, PUT, generate, run
from support.shaders import awkward_words

CHIP = find_chip("v3d-4.2")
SIZE = 12 << 10


def outcome(code, seed, batches, **options):
    gpu = create_device(CHIP.name, **options)
    driver = V3dDriver(gpu, CHIP)
    shader, stream = (driver.allocate(size, READ_ONLY).address for size in (64 << 10, 4096))
    data = driver.allocate(SIZE, READ_WRITE).address
    driver.write(shader, code)
    driver.write(stream, struct.pack("<5I", data, 1023, 0, 0xFFFF_FF00, stream))
    driver.write(data, np.asarray(awkward_words(seed, SIZE // 4)).tobytes())
    gpu.ram.written[:] = False
    lanes = 16 - seed % 3
    together = 4 if lanes == 16 else 1  # These meet at barriers.
    config = ComputeConfig(shader, stream, batches, (batches, 1, 1), lanes, together, together)
    for write in compute_submission(config.pack()):
        gpu.write_register(write.register, write.value)
    lines, fault = gpu.wait_for_interrupt(1_000_000), gpu.dispatcher.fault
    pages = [physical for address, physical in gpu.mmu.mapped_pages() if address >= data]
    return {
        "lines": lines,
        "cycles": gpu.cycles,
        "fault": fault
        and (
            fault.thread,
            fault.block,
            str(getattr(fault.cause, "args", fault.cause)),
        ),
        "dirty pages": gpu.ram.written[(np.array(pages) - RAM_BASE) // 4096].tolist(),
        "memory": driver.read(data, SIZE),
    }


def agreed(code, seed, batches, level="host"):
    expected = outcome(code, seed, batches, executor="interpreter")
    for device in ({"threads": 1}, {"threads": 3, "page_seed": seed}):
        got = outcome(code, seed, batches, **compiled_on(level), **device)
        assert [key for key in expected if got[key] != expected[key]] == [], (seed, device)
    return expected


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("seeds", seeds(2, 30), ids=str)
def test_generated_programs(seeds, level):
    for seed in (30 * LEVELS.index(level) + n for n in seeds):
        batches = 12 + seed % 2  # The thirteenth thread's memory is not mapped.
        assert agreed(assemble(generate(seed)), seed, batches, level)["lines"] >> 1 == seed % 2


@pytest.mark.parametrize("seeds", seeds(4, 150), ids=str)
def test_programs_with_flipped_bits(seeds):
    for seed in seeds:  # In one thread, since a damaged address may race with another's.
        choose, code = random.Random(seed), bytearray(assemble(generate(seed % 4)))
        for _ in range(3):
            code[choose.randrange(len(code))] ^= 1 << choose.randrange(8)
        agreed(bytes(code), seed, 1)


def test_a_loop_that_outlasts_its_rounds_keeps_its_registers():
    loop = """
        eidx r0 ; ldunifrf.rf5
        add r1, rf0, 1
        shl r1, r1, 9
        itof r2, r0
        top: sub.pushz r1, r1, 1
        b.na0 top
        fadd r2, r2, 0.5
        nop ; mov r0, r0 ; rot.1
        nop
        shl r0, r0, 2
        shl r1, rf0, 6
        add r0, r0, r1
        mov tmud, r2
        add tmua, rf5, r0
    """
    memory = np.frombuffer(agreed(assemble(loop + END), 0, 8)["memory"], np.float32)
    assert memory[:128].tolist() == [lane + 256 * n for n in range(1, 9) for lane in range(16)]


@pytest.mark.parametrize("level", CPUS)
def test_every_lane_survives_a_uniform_from_another_page(monkeypatch, level):
    monkeypatch.setenv("GPUREPLAY_EXECUTOR", "compiler")
    monkeypatch.setenv("GPUREPLAY_CPU", level)
    body = f"xor rf20, r1, r2\nmov unifa, rf10\nldunifa\nadd r0, r5, rf20\n{PUT}"
    assert run(body, LANES + 5, LANES * 7).tolist() == [(5 + (LANES + 5 ^ LANES * 7)).tolist()]
