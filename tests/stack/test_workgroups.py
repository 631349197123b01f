"""Workgroup memory, barriers, atomics and spilling. Each kernel must also pass `check`."""

import math
from itertools import pairwise

import numpy as np
import pytest

from gpureplay_emulator.harness.record import record_function
from gpureplay_emulator.stack import KernelError, Workgroups
from gpureplay_tui import Debugger


def block_sums(thread, x, sums):
    partial, (lane, _, _) = thread.shared(64, "int32"), thread.local
    partial[lane] = x[thread.x]
    half = thread.variable(32)
    with thread.repeat_while(lambda: half.value > 0):
        thread.barrier()
        with thread.when(lane < half.value):
            partial[lane] += partial[lane + half.value]
        half.value >>= 1
    with thread.when(lane == 0):
        sums[thread.group[0]] = partial[0]


def test_a_tree_of_sums_in_workgroup_memory(gpu):
    x = np.random.default_rng(0).integers(-1000, 1000, (300, 64))
    sums = gpu.empty(300, "int32")
    gpu.launch(block_sums, Workgroups(300, 64), gpu.tensor(x), sums)
    np.testing.assert_array_equal(gpu.read(sums), x.sum(axis=1))


def mirror(thread, x, *, count, size):
    """Turns each workgroup's block around, through two arrays of narrow elements."""
    threads = math.prod(size)
    low, high = thread.shared(threads, "uint8"), thread.shared(threads, "int16")
    i, j, k = thread.local
    lane = (k * size[1] + j) * size[0] + i
    index = (thread.z * (count[1] * size[1]) + thread.y) * (count[0] * size[0]) + thread.x
    low[lane], high[lane] = x[index], x[index] >> 8
    thread.barrier()
    x[index] = high[threads - 1 - lane] << 8 | low[threads - 1 - lane]


@pytest.mark.parametrize("size", [(1, 1, 1), (5, 1, 1), (3, 7, 2), (16, 16, 1)])
def test_workgroups_of_any_shape(gpu, size):
    count = 3, 2, 2
    blocks = np.arange(math.prod(count + size)).reshape(np.transpose([count, size])[::-1].ravel())
    x = gpu.tensor(blocks - 500)
    gpu.launch(mirror, Workgroups(count, size), x, count=count, size=size)
    np.testing.assert_array_equal(gpu.read(x), np.flip(blocks, (1, 3, 5)) - 500)


UPDATES = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@pytest.mark.parametrize("in_workgroup", [False, True])
def test_every_atomic_update_counts_once(gpu, in_workgroup):
    def update(thread, x, cells):
        target = thread.shared(len(UPDATES), "int32") if in_workgroup else cells
        if in_workgroup:
            with thread.when(thread.x < len(UPDATES)):
                target[thread.x] = cells[thread.x]
            thread.barrier()
        for n, name in enumerate(UPDATES):
            target.atomic(name, n, x[thread.x])
        if in_workgroup:
            thread.barrier()
            with thread.when(thread.x < len(UPDATES)):
                cells[thread.x] = target[thread.x]

    x = np.random.default_rng(0).integers(-(1 << 20), 1 << 20, 37) & ~0x10 | 0x41
    cells = gpu.tensor(np.full(len(UPDATES), 7))
    gpu.launch(update, Workgroups(1, 37) if in_workgroup else 37, gpu.tensor(x), cells)
    assert gpu.read(cells).tolist() == [how.reduce(x, initial=7) for how in UPDATES.values()]


def take_turns(thread, cells, seen):
    ticket = cells.atomic("add", 0, 1)
    before = cells.atomic("exchange", 1, thread.x)
    winner = cells.atomic("exchange", 2, thread.x, expected=-1)
    seen.store(3 * thread.x, [ticket, before, winner])


def test_an_atomic_returns_what_it_found(gpu):
    cells, seen = gpu.tensor([0, -1, -1]), gpu.empty((101, 3), "int32")
    gpu.launch(take_turns, 101, cells, seen)
    (count, last, winner), (tickets, before, winners) = gpu.read(cells), gpu.read(seen).T
    assert (count, sorted(tickets)) == (101, list(range(101)))
    assert sorted([*before, last]) == list(range(-1, 101))
    assert winners.tolist() == [-1 if n == winner else winner for n in range(101)]


def many_sums(thread, x, *, width, barrier):
    """Far more variables than registers, alive across a loop that threads leave at will."""
    sums = [thread.variable(x[thread.x * width + n]) for n in range(width)]
    for index in thread.range(thread.x % 3):
        for a, b in pairwise(sums):
            a.value += b.value * (index + 1)
    if barrier:
        thread.barrier()
    for n, total in enumerate(sums):
        x[thread.x * width + n] = total.value


@pytest.mark.parametrize("grid", [Workgroups(4, 21), 84], ids=["workgroups", "plain"])
def test_what_the_registers_cannot_hold_is_spilled(gpu, grid):
    x = np.random.default_rng(0).integers(-99, 99, (84, 80))
    tensor = gpu.tensor(x)
    gpu.launch(many_sums, grid, tensor, width=80, barrier=grid != 84)
    for index in range(2):
        x[:, :-1] += x[:, 1:] * (index + 1) * (np.arange(84)[:, None] % 3 > index)
    np.testing.assert_array_equal(gpu.read(tensor), x)


@pytest.mark.parametrize("chip", ["mali-g71-mp8", "v3d-4.2"])
def test_check_finds_nothing_in_them_but_finds_a_missing_barrier(chip, monkeypatch):
    def findings(launch):
        def build(gpu):
            x, y = gpu.empty(84 * 80, "int32"), gpu.tensor(np.zeros(303, int))

            def run(numbers):
                gpu.write(x, numbers)
                launch(gpu, x, y)
                return {"y": gpu.read(y)}

            return run

        recording = record_function(build, {"numbers": np.arange(84 * 80)}, gpu=chip)
        return {finding["kind"] for finding in Debugger(recording).check()["findings"]}

    def sound(gpu, x, y):
        gpu.launch(many_sums, Workgroups(4, 21), x, width=80, barrier=True)
        gpu.launch(mirror, Workgroups((3, 2, 2), 5), x, count=(3, 2, 2), size=(5, 1, 1))
        gpu.launch(take_turns, 20, x, y)
        gpu.launch(block_sums, Workgroups(50, 64), x, y)

    def careless(thread, x, y):
        thread.barrier = lambda: None
        thread.shared(64, "int32")[thread.local[0]] = 0
        block_sums(thread, x, y)

    assert findings(sound) == set()
    assert "race" in findings(lambda gpu, x, y: gpu.launch(careless, Workgroups(2, 64), x, y))


@pytest.mark.parametrize(
    ("kernel", "grid", "message"),
    [
        (lambda thread, x: thread.barrier(), 4, r"launch it on Workgroups\("),
        (lambda thread, x: None, Workgroups(1, (17, 16)), "1 to 256 threads, not 272"),
        (lambda thread, x: thread.shared(4097), Workgroups(1, 4), "16,384 bytes at most"),
        (lambda thread, x: thread.shared(4).atomic("add", 0, 1), Workgroups(1, 4), "on int32"),
        (lambda thread, x: x.atomic("times", 0, 1), 4, "one of add, min"),
        (lambda thread, x: x.atomic("add", 0, 1, expected=0), 4, "only an exchange"),
    ],
)
def test_mistakes_are_named(gpu, kernel, grid, message):
    with pytest.raises(KernelError, match=message):
        gpu.launch(kernel, grid, gpu.empty(4, "int32"))
