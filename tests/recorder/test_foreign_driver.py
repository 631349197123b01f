"""Recording by registers and page tables alone, with our own driver standing in for Linux's."""

import numpy as np
import pytest

from gpureplay import RecordingError
from gpureplay.device import PAGE_SIZE
from gpureplay.families import find_chip
from gpureplay.families.family import PageEntry
from gpureplay.families.mali.registers import space_register
from gpureplay.recorder.capture import Transfer
from gpureplay.recorder.programs.foreign_memory import ForeignMemory, cut_to_fit
from gpureplay_emulator import EmulatedReplayer, create_device
from gpureplay_emulator.harness import program_trials
from gpureplay_emulator.harness.record import record_program
from gpureplay_emulator.stack import Context
from recorder.test_programs import X, accumulate, flag_huge
from support.drivers import RW, both_families

pytestmark = pytest.mark.filterwarnings("error")


class _OverTheBus:
    """Memory goes straight to the GPU, as a guest's does."""

    def __init__(self, bus):
        self._gpu = bus._gpu
        self.read_register = bus._registers.read_register
        self.write_register = bus._registers.write_register

    def __getattr__(self, name):
        return getattr(self._gpu, name)


@both_families
def test_a_flag_that_the_cpu_clears_between_jobs_is_recorded(monkeypatch, chip):
    def run(command, chip, ram, bus, on_log, *, on_ready, **_):
        gpu = Context(_OverTheBus(bus), chip.name)
        on_ready()
        x, zeros = gpu.tensor(np.load(command[1])), np.zeros(8, np.float32)
        flags, total = gpu.tensor(zeros), gpu.tensor(zeros)
        gpu.launch(flag_huge, 8, x, flags)
        np.save(command[2], gpu.read(flags))
        gpu.write(flags, zeros)
        gpu.launch(accumulate, 8, flags, total)
        gpu.launch(accumulate, 8, x, total)
        np.save(command[3], gpu.read(total))
        return 0

    monkeypatch.setattr(program_trials.in_guest, "run", run)
    monkeypatch.setattr(program_trials.in_guest, "RAM_SIZE", 2 << 20)
    command = ["program", "{x}", "{flags}", "{y}"]
    recording = record_program(command, {"x": X}, ["flags", "y"], gpu=chip, driver="linux")
    replayer, huge = EmulatedReplayer(recording, max_attempts=1), np.r_[np.float32(1e35), X[1:]]
    for x, flag in ((huge, -1), (X, 0)):
        result = replayer.run({"x": x})
        assert (result["y"].tolist(), result["flags"][0]) == (x.tolist(), flag)


def test_neighbours_that_came_together_are_told_apart_when_one_goes():
    device = create_device()
    pages = device.allocate_pages(4).tolist()
    table = {n * PAGE_SIZE: PageEntry(pages[2 - n], RW, 0) for n in range(3)}
    memory = ForeignMemory(device)
    memory.follow(table, 0)
    device.write_memory(pages[2] + PAGE_SIZE - 1, b"a")
    device.write_memory(pages[1], b"b")
    writes = memory.mapped[0].before_job()
    memory.follow(table | {PAGE_SIZE: PageEntry(pages[3], RW, 0)}, 1)
    old, new = (list(block.pieces()) for block in memory.blocks)
    assert [(m.address // PAGE_SIZE, m.size, died == 1) for m, died in old + new] == [
        (n, PAGE_SIZE, goes) for n, goes in ((0, False), (1, True), (2, False), (1, False))
    ]
    assert list(cut_to_fit(writes, [mapping for mapping, _ in old])) == [
        Transfer(PAGE_SIZE - 1, b"a", True),
        Transfer(PAGE_SIZE, b"b", True),
    ]
    device.write_memory(pages[1], b"no longer the program's")
    assert memory.blocks[0].before_job() == []


def test_two_address_spaces_that_map_one_address_are_refused():
    device, family, written = create_device(), find_chip("mali-g71-mp8").family, {}
    for space in range(2):
        table = family.page_table(device)
        table.map(0x10_0000, device.allocate_pages(1), RW, 0)
        written[low := space_register(space, "TRANSTAB_LO")] = table.root % (1 << 32)
        written[low + 4] = table.root >> 32
    with pytest.raises(RecordingError, match="two address spaces map 0x100000"):
        family.read_page_table(device, written)
