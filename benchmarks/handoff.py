"""What preemption, checkpoints and integrity checks cost. docs/checkpoints.md explains the rows."""

import statistics
import time

from common import print_table, real_network

from gpureplay import Replayer
from gpureplay.replayer.events import Event
from gpureplay.replayer.replayer import Stage
from gpureplay.text import format_duration, format_size
from gpureplay_emulator import EmulatedReplayer, create_device
from support.bench import Board
from support.samples import sample

REPEATS = 5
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


def timed_run(replayer, inputs):
    """Wall time in checkpoints and in all else, and the bytes that each checkpoint copied."""
    saving = running = 0
    copied, held = [], {}
    replayer.start(inputs)
    while not replayer.done:
        is_checkpoint, began = replayer.stage is Stage.CHECKPOINT, time.perf_counter_ns()
        replayer.step()
        took = time.perf_counter_ns() - began
        saving, running = saving + took * is_checkpoint, running + took * (not is_checkpoint)
        if is_checkpoint:
            pages = replayer.checkpoint.pages
            copied.append(sum(len(page) for at, page in pages.items() if page is not held.get(at)))
            held = pages
    return saving, running, copied[1:]


def checkpoint_row(name, device, recording, weights, image):
    replayer = Replayer(recording, device, weights, checkpoint_every=EVERY)
    replayer.run(image)
    saving, running, copied = zip(
        *(timed_run(replayer, image) for _ in range(REPEATS)), strict=True
    )
    saving, running = statistics.median_low(saving), statistics.median_low(running)
    sizes = max(copied[0]), replayer.checkpoint.size
    times = map(format_duration, (running, saving))
    return [name, len(copied[0]) + 1, *map(format_size, sizes), *times, f"{saving / running:.1%}"]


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
        ["pages", "checkpoints", "most copied", "last holds", "run", "checkpoints", "cost"],
        [
            checkpoint_row(name, device, mobilenet, weights, image)
            for name, device in (("dirty", create_device()), ("all writable", Board()))
        ],
    )


if __name__ == "__main__":
    main()
