"""Saves a file of each format into files/VERSION. Run it once, at each release.

Each GPU's recording computes `total += weight * x`, and then `y = total + 1`.
"""

import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import gpureplay
from gpureplay.nano import export_image
from gpureplay.recording.signing import sign
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_function, record_model

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.stack_models import make_model, node, save_model

HERE = Path(__file__).parent
X = np.arange(16, dtype=np.float32)


def accumulate(thread, x, weight, total):
    total[thread.x] += weight[thread.x] * x[thread.x]


def add_one(thread, total, y):
    y[thread.x] = total[thread.x] + 1.0


def build(gpu, total):
    total, y = gpu.tensor(total), gpu.empty(16)

    def run(x, weight):
        gpu.launch(accumulate, 16, gpu.tensor(x), gpu.tensor(weight), total)
        gpu.launch(add_one, 16, total, y)
        return {"y": gpu.read(y)}

    return run


def main():
    folder = HERE / "files" / version("gpureplay")
    folder.mkdir(parents=True)
    inputs, state = {"x": X, "weight": np.full(16, 3.0)}, {"total": np.zeros(16)}
    for family, gpu in ("mali", "mali-g71-mp8"), ("v3d", "v3d-4.2"):
        path = folder / f"{family}.grp"
        recording = record_function(build, inputs, state=state, gpu=gpu)
        gpureplay.save(recording, path)
        signed = sign(path.read_bytes(), HERE.parent / "fixtures" / "test-only.key")
        (folder / f"{family}-signed.grp").write_bytes(signed)
        export_image(recording, path.with_suffix(".nano"))

        replayer = EmulatedReplayer(recording, checkpoint_every=1)
        replayer.run(inputs)
        replayer.start(inputs)
        while replayer.position < recording.jobs[-1].start:  # Between the second run's two jobs.
            replayer.step()
        replayer.save_checkpoint(path.with_suffix(".checkpoint"))

        marking = "fault job-hang@job=1; goto job 1; mark second before the job that hangs"
        subprocess.run(["gpureplay", "debug", path, "-c", marking], check=True)
    for lock in folder.glob(".*.lock"):
        lock.unlink()
    save_classifier(folder)


def save_classifier(folder):
    """It names a photo's mean colour, in float16."""
    nodes = [
        node("ReduceMean", ["image", "axes"], ["mean"], keepdims=0),
        node("Cast", ["mean"], ["y"], to=10),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        model = make_model(nodes, {"image": (1, 3, 8, 8)}, weights={"axes": [2, 3]})
        path, labels = save_model(model, Path(scratch)), ["red", "green", "blue"]
        gpureplay.save(record_model(path, picture="unit", labels=labels), folder / "photo.grp")


if __name__ == "__main__":
    main()
