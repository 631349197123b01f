"""Compares the full stack with replay of its recordings, on the emulated GPU.

python benchmarks/stack_vs_replay.py [NETWORK | MODEL.onnx]...

The networks are small-cnn, transformer, squeezenet and resnet50, which are the default, and
shufflenet. docs/recording.md explains each row.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from common import seconds

import gpureplay
from gpureplay.families.family import Permission
from gpureplay.recorder.tap import Tap
from gpureplay.recording import actions as act
from gpureplay.text import format_size
from gpureplay_emulator import create_device
from gpureplay_emulator.harness.record import record_layers, record_model
from gpureplay_emulator.stack import Context
from gpureplay_emulator.stack.models.loading import load_graph
from gpureplay_emulator.stack.models.session import Schedule, Session

REPEATS = 3
TURNS = 41
DEFAULT_NETWORKS = ["small-cnn", "transformer", "squeezenet", "resnet50"]
ORDER = ["jobs", "ready", "first result", "inference", "cycles", "register accesses"]

# Each runs in a new process, and prints the time when it is ready for an input and when it is done.
FIRST_RESULT = """
import sys, time, pathlib, numpy, gpureplay, gpureplay_emulator as emulator
{prepare}
ready = time.time()
finish()
print(ready, time.time())
"""
ON_STACK = """
from gpureplay_emulator.stack import Context
from gpureplay_emulator.stack.models.loading import load_graph
from gpureplay_emulator.stack.models.session import Schedule, Session
schedule = Schedule(load_graph(pathlib.Path(sys.argv[1])))
session = Session(Context(emulator.create_device()), schedule)
finish = lambda: session.run(numpy.load(sys.argv[2]))
"""
BY_REPLAY = """
replayer = emulator.EmulatedReplayer(gpureplay.load(sys.argv[1]))
replayer.start(dict(numpy.load(sys.argv[2])))
while replayer.position < replayer.recording.run_start:
    replayer.step()
def finish():
    while not replayer.done:
        replayer.step()
    replayer.result()
"""


class CountingDevice:
    def __init__(self):
        # Left to choose, the emulator would compile shaders in the middle of a measurement.
        self._device = create_device(executor="compiler")
        self.accesses = 0

    def __getattr__(self, name):
        self.accesses += name in ("read_register", "write_register")
        return getattr(self._device, name)


def build_model(name, folder):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support import stack_models as models

    if name.endswith(".onnx"):
        return Path(name)
    small = {"small-cnn": models.small_cnn, "transformer": lambda: models.transformer_block(1, 16)}
    return models.save_model(small[name]() if name in small else models.light_model(name), folder)


def first_result(prepare, *paths):
    """Seconds from the start of a process until it is ready, and until it has a result."""
    runs = []
    for _ in range(REPEATS):
        began = time.time()
        command = [sys.executable, "-c", FIRST_RESULT.format(prepare=prepare), *paths]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        runs.append([float(moment) - began for moment in printed.split()])
    return np.median(runs, axis=0)


def inference(*ways):
    """For each run and its devices: seconds, cycles and register accesses, and the accesses before.

    They take turns, since a shared machine's speed drifts.
    """
    counts = []
    for run, devices in ways:
        run()
        cycles, first = np.sum([(device.cycles, device.accesses) for device in devices], axis=0)
        run()
        later = np.sum([(device.cycles, device.accesses) for device in devices], axis=0)
        counts.append((later[0] - cycles, later[1] - first, 2 * first - later[1]))
    times = np.median([[seconds(run) for run, _ in ways] for _ in range(TURNS)], axis=0)
    return [(taken, *counted) for taken, counted in zip(times, counts, strict=True)]


def on_stack(path, inputs, family=None):
    """With a family, under the recorder's tap, which makes submission synchronous."""
    device = CountingDevice()
    session = Session(
        Context(Tap(device, family) if family else device), Schedule(load_graph(path))
    )
    return lambda: session.run(inputs), [device]


def by_replay(recordings, inputs):
    devices = [CountingDevice() for _ in recordings]
    replayers = list(map(gpureplay.Replayer, recordings, devices))

    def run():
        arrays = dict(inputs)
        for replayer in replayers:
            arrays |= replayer.run({b.name: arrays[b.name] for b in inputs_of(replayer.recording)})

    return run, devices


def inputs_of(recording):
    return [buffer for buffer in recording.buffers if buffer.role is gpureplay.Role.INPUT]


def make_up(recording):
    """Bytes before compression, by what the GPU may do with them."""
    mappings = [action for action in recording.actions if isinstance(action, act.Map)]
    sizes = Counter()
    for upload in (action for action in recording.actions if isinstance(action, act.Upload)):
        mapping = next(m for m in mappings if 0 <= upload.address - m.address < m.size)
        sizes[mapping.permission & ~Permission.READ] += recording.dumps[upload.dump].stored_size
    return {
        "  weights and arguments": format_size(sizes[0]),
        "  shaders": format_size(sizes[Permission.EXECUTE]),
        "  job descriptors": format_size(sizes[Permission.WRITE]),
        "  actions": f"{len(recording.actions):,}",
    }


def measure(name, folder):
    model, grp, npz = build_model(name, folder), folder / "model.grp", folder / "inputs.npz"
    recording = record_model(model)
    gpureplay.save(recording, grp)
    random = np.random.default_rng(0)
    inputs = {b.name: random.standard_normal(b.shape, np.float32) for b in inputs_of(recording)}
    np.savez(npz, **inputs)

    rows = {"jobs": str(len(recording.jobs))}
    for way, prepare, path in (("stack", ON_STACK, model), ("replay", BY_REPLAY, grp)):
        ready, done = first_result(prepare, path, npz)
        rows |= {f"ready, {way}": f"{ready:.2f} s", f"first result, {way}": f"{done:.2f} s"}
    runs = {
        "stack": on_stack(model, inputs),
        "replay": by_replay([recording], inputs),
        "replay per layer": by_replay(record_layers(model), inputs),
    }
    *results, tapped = inference(*runs.values(), on_stack(model, inputs, recording.chip.family))
    for way, (taken, cycles, accesses, before) in zip(runs, results, strict=True):
        rows[f"inference, {way}"] = f"{taken * 1e3:,.1f} ms"
        rows[f"cycles, {way}"] = f"{cycles:,}"
        rows[f"register accesses, {way}"] = f"{before:,} + {accesses:,}"
    rows = dict(sorted(rows.items(), key=lambda row: ORDER.index(row[0].partition(",")[0])))
    rows["cost of synchronous submission"] = f"{tapped[1] / results[0][1] - 1:.2%}"
    rows["ONNX file"] = format_size(model.stat().st_size)
    rows["recording"] = format_size(grp.stat().st_size)
    return rows | make_up(recording)


def main(names=DEFAULT_NETWORKS):
    columns = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(name, Path(folder)))
    print(f"| | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main(sys.argv[1:] or DEFAULT_NETWORKS)
