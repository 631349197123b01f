"""What preemption and checkpoints cost. docs/checkpoints.md explains the rows."""

import statistics
import time
from functools import partial

from common import print_table, real_network, seconds

from gpureplay import Replayer
from gpureplay.replayer.events import Event
from gpureplay.text import format_duration, format_size
from gpureplay_emulator import EmulatedReplayer, create_device
from support.bench import Board
from support.samples import sample

REPEATS = 20
EVERY = 16


def handoff(recording, inputs, cycle):
    """From the moment that another user asks for the GPU: emulated time, and host CPU time."""
    replayer = EmulatedReplayer(recording, faults=[f"preempt@cycle={cycle}"])
    replayer.start(inputs)
    while True:
        began = time.process_time_ns()
        if replayer.step() is Event.PREEMPTED:
            return replayer.cycles - cycle, time.process_time_ns() - began


def handoff_row(name, recording, inputs, moments):
    clean = EmulatedReplayer(recording)
    clean.run(inputs)
    cycles = [clean.cycles * n // moments for n in range(moments)]
    emulated, host = zip(*(handoff(recording, inputs, cycle) for cycle in cycles), strict=True)
    times = statistics.median_low(emulated), max(emulated), max(host)
    return [name, moments, *map(format_duration, times)]


def copied_by_each_checkpoint(replayer, inputs):
    copied, held = [], replayer.checkpoint.pages
    replayer.start(inputs)
    while not replayer.done:
        if replayer.step() is Event.CHECKPOINTED:
            pages = replayer.checkpoint.pages
            copied.append(sum(len(page) for at, page in pages.items() if page is not held.get(at)))
            held = pages
    return copied


def checkpoint_row(name, create, recording, weights, image):
    """The best of several runs with and without checkpoints, taken in turns."""
    plain, careful = (
        Replayer(recording, create(), weights, checkpoint_every=every) for every in (None, EVERY)
    )
    times = [[seconds(partial(r.run, image)) for r in (plain, careful)] for _ in range(REPEATS)]
    without, with_them = map(min, zip(*times, strict=True))
    copied = copied_by_each_checkpoint(careful, image)
    sizes = map(format_size, (sum(copied), careful.checkpoint.size))
    durations = (format_duration(int(t * 1e9)) for t in (without, with_them))
    return [name, len(copied), *sizes, *durations, f"{with_them / without - 1:.0%}"]


def main():
    mnist, weights, image = real_network("mnist")
    rows = [
        handoff_row("digits", sample("digits"), {}, 200),
        handoff_row("mnist", mnist, weights | image, 50),
    ]
    mobilenet, weights, image = real_network("mobilenet")
    rows.append(handoff_row("mobilenet", mobilenet, weights | image, 10))
    print_table("Handoff delay", ["", "moments", "median", "longest", "longest on the host"], rows)
    print_table(
        f"A checkpoint every {EVERY} jobs, in mobilenet's run phase",
        ["pages", "checkpoints", "copied", "last holds", "without", "with", "cost"],
        [
            checkpoint_row(name, create, mobilenet, weights, image)
            for name, create in (("dirty", create_device), ("all writable", Board))
        ],
    )


if __name__ == "__main__":
    main()
