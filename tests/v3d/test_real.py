"""Against what a Raspberry Pi 4 did."""

import struct

import numpy as np
import pytest

from gpureplay.families import find_chip
from gpureplay.families.v3d import registers as reg
from gpureplay.families.v3d.interface import compute_submission, configuration
from gpureplay.families.v3d.page_table import READ_WRITE
from gpureplay.importers.v3d_files import read_events
from gpureplay.replayer.memory import GpuMemory
from gpureplay_emulator import create_device
from gpureplay_emulator.harness.qpu import assemble
from support.qpu import END

FAMILY = find_chip("v3d-4.2").family


def booted():
    gpu = create_device("v3d-4.2")
    memory = GpuMemory(gpu, FAMILY)
    perform(gpu, [*FAMILY.point_at_page_table(0, memory.root), *configuration()])
    return gpu, memory


def perform(gpu, writes):
    for write in writes:
        gpu.write_register(write.register, write.value)


@pytest.mark.usefixtures("_either_executor")
def test_the_fibonacci_job_gives_the_hardwares_words(fibonacci):
    gpu, memory = booted()
    uniforms = [int(word, 16) for word in fibonacci["uniforms"]["words"]]
    for part, data in (
        ("shader", bytes.fromhex(fibonacci["shader"]["hex"])),
        ("uniforms", struct.pack(f"<{len(uniforms)}I", *uniforms)),
        ("buffer", struct.pack("<32I", *fibonacci["buffer"]["before"])),
    ):
        address = int(fibonacci[part]["address"], 16)
        memory.map(address, 4096, READ_WRITE, 0)
        memory.write(address, data)
    perform(gpu, compute_submission([int(word, 16) for word in fibonacci["csd_cfg"]]))
    assert gpu.wait_for_interrupt(1_000_000) == 1 << reg.Line.CORE
    after = np.frombuffer(memory.read(address, 128), np.uint32)
    assert after.tolist() == fibonacci["buffer"]["after_on_hardware"]


def test_played_raw_at_its_own_pace_every_read_of_the_trace_agrees(real_v3d):
    gpu, memory = booted()
    events = list(read_events((real_v3d / "summation-ftrace.txt").read_text()))
    start, reads = events[0].time_ns - gpu.now_ns(), []
    for event in events:
        gpu.sleep(max(0, event.time_ns - start - gpu.now_ns()))
        if event.name == "v3d_map_gpu_region" and event.number("is_map"):
            address, size = (4096 * event.number(key) for key in ("start_page", "num_pages"))
            memory.map(address, size, READ_WRITE, 0)
            memory.write(address, assemble(END))
        elif event.name == "v3d_access_reg":
            offset = event.number("offset") + reg.CORE_BASE * ("core" in event.text("group"))
            if event.text("rw") == "w":
                gpu.write_register(offset, event.number("val"))
            else:
                reads.append((event.line, event.number("val"), gpu.read_register(offset)))
    assert len(reads) == 14
    assert [read for read in reads if read[1] != read[2]] == []
