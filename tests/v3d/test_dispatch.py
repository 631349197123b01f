"""Jobs as Mesa sets them up: supergroups, shared memory, spilling and the stream of uniforms."""

import math
import random
import struct

import numpy as np
import pytest

from gpureplay.families import find_chip
from gpureplay.families.v3d import registers as reg
from gpureplay.families.v3d.config import ComputeConfig
from gpureplay.families.v3d.page_table import READ_WRITE
from gpureplay_emulator import create_device
from gpureplay_emulator.drivers.v3d import V3dDriver
from gpureplay_emulator.harness.qpu import assemble, run_qpu
from gpureplay_emulator.v3d.lifter.survey import survey
from support.qpu import END, PUT, run

CHIP = find_chip("v3d-4.2")
SLOTS = "nop\nnop\nnop\n"
either_executor = pytest.mark.usefixtures("_either_executor")


def dispatch(text, size, groups, together, uniforms=(), flags=0):
    """The first two uniforms point to a word for each work item, and to as much scratch memory."""
    driver = V3dDriver(create_device(CHIP.name), CHIP)
    items = 4 * size * groups
    code, stream, results, scratch = (
        driver.allocate(n, READ_WRITE).address for n in (4096, 4096, items, max(items, 2048))
    )
    driver.write(code, assemble(text + END))
    driver.write(stream, struct.pack(f"<{2 + len(uniforms)}I", results, scratch, *uniforms))
    per_supergroup, (whole, rest) = math.ceil(together * size / 16), divmod(groups, together)
    batches = whole * per_supergroup + math.ceil(rest * size / 16)
    shape = (groups, 1, 1), size, together, per_supergroup
    driver.submit(ComputeConfig(code, stream, batches, *shape, flags=flags).pack())
    driver.wait()
    return np.frombuffer(driver.read(results, items), np.uint32)


START = """
    ldunifrf.rf10
    ldunifrf.rf11
    ldunifrf.rf12      # the workgroup's size
    shr rf13, rf2, -6  # the local index
    umul24 rf14, rf0, rf12
    add rf14, rf14, rf13
    shl r0, rf14, 2
    add rf10, rf10, r0
"""


@either_executor
@pytest.mark.parametrize(("size", "groups", "together"), [(1, 21, 16), (6, 11, 8), (20, 7, 4)])
def test_each_item_runs_once_though_the_last_supergroup_is_not_full(size, groups, together):
    increment = START + "mov tmuau, rf10\nldtmu.-\n"
    assert set(dispatch(increment, size, groups, together, [size, 0xFFFF_FFC7])) == {1}


@either_executor
@pytest.mark.parametrize(
    ("size", "groups", "together", "barrier"),
    [(16, 1100, 1, False), (2, 2100, 8, False), (48, 200, 1, True), (24, 401, 2, True)],
)
def test_workgroups_that_run_side_by_side_share_no_shared_memory(size, groups, together, barrier):
    swap_with_the_mirror_lane = f"""
        shl r0, rf2, 6
        shr r0, r0, -10
        umul24 r0, r0, rf12
        add r1, r0, rf13
        shl r1, r1, 2
        mov tmud, rf14
        add tmua, rf11, r1
        {"barrierid syncb ; thrsw" if barrier else "nop"}
        not r1, rf13
        add r1, r1, rf12
        add r1, r1, r0
        shl r1, r1, 2
        add tmua, rf11, r1 ; thrsw
        nop\nnop
        ldtmu.tmud
        mov tmua, rf10
    """
    got = dispatch(START + swap_with_the_mirror_lane, size, groups, together, [size])
    assert np.array_equal(got.reshape(groups, size)[:, ::-1].ravel(), np.arange(size * groups))


@either_executor
@pytest.mark.parametrize("flags", [0, reg.FOUR_THREADS.mask])
def test_threads_that_wait_at_barriers_keep_what_they_spilled(flags):
    spill = """
        tidx r0
        eidx r1
        shl r0, r0, 4
        add r0, r0, r1
        shl r0, r0, 2
        add rf11, rf11, r0
        mov tmud, rf14
        mov tmua, rf11
        barrierid syncb ; thrsw
        nop\nnop
        mov tmua, rf11
        ldtmu.tmud
        mov tmua, rf10
    """
    assert np.array_equal(dispatch(START + spill, 48, 25, 1, [48], flags), np.arange(48 * 25))


def branching_program(choose):
    """It sums the uniforms on its path. Returns it with its stream, and with that sum."""
    counts = [choose.randrange(40) for _ in range(12)]
    starts = np.cumsum([0, *(count + 1 for count in counts)]).tolist()
    text, stream, total, at = "mov r0, 0\n", [], 0, 0
    for block, count in enumerate(counts):
        words = [choose.getrandbits(20) for _ in range(count)]
        target, taken = choose.randint(block + 1, len(counts)), choose.random() < 0.2
        text += f"b{block}:\n" + "ldunif\nadd r0, r0, r5\n" * count
        text += f"sub.pushz -, 1, 1\nb.{'alla' if taken else 'allna'} b{target}, relative\n{SLOTS}"
        stream += [*words, 4 * (starts[target] - starts[block + 1])]
        if block == at:
            total, at = total + sum(words), target if taken else block + 1
    return f"{text}b{len(counts)}:\n{PUT}", stream, total


@either_executor
@pytest.mark.parametrize("seed", range(2))
def test_a_stream_in_the_order_of_the_code_is_known_beforehand(seed):
    text, stream, total = branching_program(random.Random(seed))
    assert survey(assemble(text + END), False).stream(np.array(stream, "<u4").tobytes())
    assert run(text, uniforms=stream).tolist() == [[total] * 16]


@either_executor
def test_a_long_stream_is_read_to_its_last_word():
    text = "ldunif\n" * 1100 + f"mov r0, r5\n{PUT}"
    assert run(text, uniforms=list(range(1100))).tolist() == [[1099] * 16]


@either_executor
def test_the_same_code_follows_another_stream():
    text = f"b +0, relative\n{SLOTS}mov tmuau, rf10\nldtmu.r0\n{PUT}"
    word, byte = 0xFFFF_FFFF, 0xFFFF_FFFD
    given = np.full(16, 0x1234, np.uint32)
    for stream, expected in (([0, word], 0x1234), ([0, byte], 0x34), ([4, byte, word], 0x1234)):
        assert run(text, given, uniforms=stream)[0, 0] == expected


@pytest.mark.parametrize(
    ("text", "is_cut"),
    [
        (END, True),
        (f"top: nop\nb.a0 top\n{SLOTS}{END}", True),
        (f"b.a0 last\n{SLOTS}thrsw\nthrsw\nnop\nnop\nlast: thrsw\nnop\nnop\n", False),
        (f"b.a0 beyond\n{SLOTS}{END}beyond:\n", False),
        (f"b.a0 rf1\n{SLOTS}{END}", False),
    ],
)
def test_what_follows_the_end_is_left_out_only_if_no_thread_can_get_there(text, is_cut):
    code = assemble(f"{text}barrierid syncb\nnop")
    assert (survey(code, False).code == code[:-16]) == is_cut
    assert survey(code, False).has_barrier != is_cut


def test_a_program_may_run_on_past_an_end_that_it_skipped():
    code = f"b last\n{SLOTS}thrsw\nthrsw\nnop\nnop\nlast: thrsw\nnop\nnop\n"
    code += "ldunif\nmov tmud, 5\nmov tmua, r5\n" + END
    assert run_qpu(code, ["x"], {"x": np.zeros(1, np.uint32)})["x"] == [5]


def test_the_current_batches_count_down_so_that_linux_spares_a_long_job():
    driver = V3dDriver(gpu := create_device(CHIP.name), CHIP)
    code = driver.allocate(4096, READ_WRITE).address
    driver.write(code, assemble(END))
    driver.submit(ComputeConfig(code, code, 20_000, (20_000, 1, 1), 16, 1, 1).pack())
    seen = []
    while not gpu.wait_for_interrupt(5000):
        seen.append(gpu.read_register(reg.REGISTERS.offset("CSD_CURRENT_CFG4")))
    assert seen == sorted(seen, reverse=True)
    assert len(set(seen)) > 2
