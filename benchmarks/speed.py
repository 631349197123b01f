"""The emulator's speed and memory: as a whole process, at start-up, and as work grows."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import (
    GPUREPLAY,
    compile_sources,
    median_seconds,
    print_table,
    real_network,
    run_process,
)

import gpureplay
from gpureplay.text import format_size
from gpureplay_emulator import EmulatedReplayer, ShaderCache, create_device
from gpureplay_emulator.harness.record import record_function
from gpureplay_emulator.stack import Context

WARM_RUNS = {"interpreter": 2, "auto": 8}


def whole_processes(folder):
    rows = []
    for name in ("mnist", "mobilenet", "alexnet"):
        recording, weights, inputs = real_network(name)
        gpureplay.save(recording, folder / "net.grp")
        np.savez(folder / "in.npz", **weights, **inputs)
        del weights
        command = [*GPUREPLAY, "replay", folder / "net.grp", "-i", folder / "in.npz"]
        runs = []
        for turn in range(5):  # In turns, because a shared machine's speed drifts.
            for executor in ("interpreter", "auto"):
                cache = str(folder / f"{name}-{turn}-{executor}")
                settings = {"GPUREPLAY_CACHE": cache, "GPUREPLAY_EXECUTOR": executor}
                cold, *later = (
                    run_process(command, **settings) for _ in range(WARM_RUNS[executor])
                )
                runs += cold, later[-1]
        times, peaks = np.median(np.reshape(runs, (-1, 4, 2)), axis=0).T
        arrays = (folder / "in.npz").stat().st_size
        sizes = gpureplay.verify(recording), arrays, int(peaks[2]), int(peaks[3])
        cells = *(f"{t:.2f} s" for t in times), f"{times[2] / times[3]:.1f}"
        rows.append((name, *cells, *map(format_size, sizes)))
    header = "", "interpreted: cold", "warm", "default: cold", "warm", "ratio", "mapped", "arrays"
    print_table("gpureplay replay, as a whole process", (*header, "peak: cold", "warm"), rows)


def start_up():
    commands = {
        'python -c "import numpy"': [sys.executable, "-c", "import numpy"],
        "gpureplay info digits": [*GPUREPLAY, "info", "digits"],
        "gpureplay replay digits": [*GPUREPLAY, "replay", "digits"],
    }
    times = np.median([[run_process(c)[0] for c in commands.values()] for _ in range(21)], axis=0)
    rows = [
        (n, f"{t * 1e3:.0f}", f"{t / times[0]:.1f}") for n, t in zip(commands, times, strict=True)
    ]
    print_table("Start-up", ("", "ms", "times NumPy's"), rows)


def _increment(thread, x):
    x[thread.x] = x[thread.x] + 1.0


def seconds_for_threads(threads):
    with Context(create_device()) as gpu:
        x = gpu.empty(threads)
        return median_seconds(lambda: (gpu.launch(_increment, threads, x), gpu.wait()), 9)


def seconds_for_jobs(jobs):
    def build(gpu):
        tensor = gpu.empty(64)

        def step(x):
            gpu.write(tensor, x)
            for _ in range(jobs):
                gpu.launch(_increment, 64, tensor)
            return {"y": gpu.read(tensor)}

        return step

    recording = record_function(build, {"x": np.zeros(64, np.float32)})
    shaders = ShaderCache()
    return median_seconds(lambda: EmulatedReplayer(recording, shaders=shaders).run(), 5)


def scaling():
    rows = []
    for name, size, measure in (
        ("jobs", 100, seconds_for_jobs),
        ("threads", 2_000_000, seconds_for_threads),
    ):
        small, large = measure(size), measure(10 * size)
        cells = f"{small * 1e3:.1f}", f"{large * 1e3:.1f}", f"{large / small:.1f}"
        rows.append((f"{size:,} {name}", *cells))
    print_table("Ten times the work", ("", "ms", "ten times, ms", "ratio"), rows)


def main():
    compile_sources()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GPUREPLAY_CACHE"] = folder
        start_up()
        whole_processes(Path(folder))
        scaling()


if __name__ == "__main__":
    main()
