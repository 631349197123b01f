"""A warm replay of whole networks, in turns with ONNX Runtime on as many threads.

python benchmarks/networks.py [PATTERN]...

The zoo's models need the `zoo` extra once, and ncnn's needs `gpureplay setup mesa --pip ncnn`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from unittest.mock import patch

import ncnn_mobilenet
import numpy as np
import onnx
import onnxruntime
from common import GPUREPLAY, median_seconds, print_table, real_network, seconds
from mobilenet_onnx import mobilenet

import gpureplay
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_model, record_program
from gpureplay_emulator.shader.compiler.executor import CompiledShader
from gpureplay_emulator.shader.engine import Executor

sys.path.append(str(Path(__file__).with_name("zoo")))

from catalogue import MODELS
from runtimes import unseen

TURNS = 7
TURN_SECONDS = 0.3


def mobilenet_file(folder):
    onnx.save(mobilenet(real_network("mobilenet")[1]), folder / "mobilenet.onnx")
    return folder / "mobilenet.onnx"


# Each of these gives a replayer, and the ONNX file of the same network.


def from_vendor(folder):
    return EmulatedReplayer(*real_network("mobilenet")[:2]), mobilenet_file(folder)


def from_our_stack(gpu, folder):
    model = mobilenet_file(folder)
    return EmulatedReplayer(record_model(model, gpu=gpu)), model


def from_ncnn(folder):
    command = ["python3", ncnn_mobilenet.__file__, str(folder), "{image}", "{scores}"]
    image = np.random.default_rng(0).standard_normal((3, 224, 224), np.float32)
    recording = record_program(command, {"image": image}, ["scores"])
    return EmulatedReplayer(recording), mobilenet_file(folder)


def from_zoo(name, folder):
    model, file = MODELS[name], folder / "model.grp"
    command = [*GPUREPLAY, "record", model.path(), "-o", file, *model.options.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return EmulatedReplayer(gpureplay.load(file)), model.path()


NETWORKS = {
    "mobilenet-vendor": from_vendor,
    "mobilenet-ours": partial(from_our_stack, "mali-g71-mp8"),
    "mobilenet-ours-v3d": partial(from_our_stack, "v3d-4.2"),
    "mobilenet-ncnn": from_ncnn,
    **{n: partial(from_zoo, n) for n in ("resnet18", "minilm", "mobilenet_v3_small", "silero_vad")},
}


def on_runtime(model, inputs, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options)
    feed = {each.name: inputs.get(each.name) for each in session.get_inputs()}
    if "image" in feed:  # The values do not matter to the time, so neither does their order.
        feed["image"] = feed["image"].reshape(1, 3, 224, 224)
    if "sr" in feed:
        feed |= {"sr": np.array(16000), "state": np.zeros((2, 1, 128), np.float32)}
    return lambda: session.run(None, feed)


def in_turns(*functions):
    """The median seconds of each. A shared machine's speed drifts, but alike for all."""
    turns = []
    for _ in range(TURNS):
        for function in functions:
            time.sleep(0.2)  # The other's threads spin for a while.
            turns.append(median_seconds(function, 3 + int(TURN_SECONDS / seconds(function))))
    return [statistics.median(turns[n :: len(functions)]) for n in range(len(functions))]


def compiled_share(replay):
    spent, run_round = Counter(), CompiledShader.run_round

    def timed(*arguments):
        began = time.perf_counter()
        work = run_round(*arguments)
        spent["compiled"] += time.perf_counter() - began
        return work

    with patch.object(CompiledShader, "run_round", timed):
        total = sum(seconds(replay) for _ in range(9))
    return spent["compiled"] / total


def measure(replayer, model):
    random, recording, gpu = np.random.default_rng(1), replayer.recording, replayer.gpu
    inputs = {b.name: unseen(b, random) for b in recording.buffers if b.role == "input"}
    gpu.engine.executor = Executor.COMPILER  # By default, shaders get that far only over a minute.
    (replay := partial(replayer.run, inputs))()
    ours, theirs = in_turns(replay, on_runtime(model, inputs, gpu.engine.threads))
    began = gpu.cycles
    replay()
    times = f"{theirs * 1e3:.2f}", f"{ours * 1e3:.1f}", f"{ours / theirs:.1f}"
    jobs = sum(job.start >= recording.run_start for job in recording.jobs)
    return jobs, f"{gpu.cycles - began:,}", *times, f"{compiled_share(replay):.0%}"


def main(patterns):
    rows = []
    for name in (n for n in NETWORKS if any(fnmatch(n, pattern) for pattern in patterns)):
        with tempfile.TemporaryDirectory() as folder:
            rows.append((name, *measure(*NETWORKS[name](Path(folder)))))
    header = "", "jobs", "cycles", "ORT, ms", "replay, ms", "times ORT", "in compiled code"
    print_table("One warm run", header, rows)
    vendor = real_network("mobilenet")[0]
    silicon = sum(job.duration_ns for job in vendor.jobs if job.start >= vendor.run_start)
    print(f"The Mali-G71 took {silicon / 1e6:.1f} ms for the vendor's.")


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
