"""The bundled samples, and a clean run of `digits` to compare with."""

import functools
import importlib.util
from pathlib import Path

import numpy as np

import gpureplay
from gpureplay_emulator import EmulatedReplayer

FOLDER = Path(__file__).parents[2] / "sample_recordings"
IMAGE = {"image": np.random.default_rng(0).random((1, 1, 8, 8), np.float32)}


@functools.cache
def sample(name):
    return gpureplay.load(FOLDER / f"{name}.grp")


def save_digits_model(folder):
    """The sample's network, barely trained, to record on any chip."""
    import onnx

    spec = importlib.util.spec_from_file_location("make_samples", FOLDER / "make_samples.py")
    spec.loader.exec_module(maker := importlib.util.module_from_spec(spec))
    images, _, labels, _ = maker.split_digits()
    onnx.save(maker.digits_model(maker.train(images, labels, epochs=1)), folder / "digits.onnx")
    return folder / "digits.onnx"


def digits(*faults, **options):
    """Started, but not yet stepped."""
    replayer = EmulatedReplayer(sample("digits"), faults=faults, **options)
    replayer.start(IMAGE)
    return replayer


def finish(replayer, budget_ns=None):
    """The events up to the end of the run."""
    events = []
    while not replayer.done:
        events.append(replayer.step(budget_ns))
    return events


def output(replayer):
    finish(replayer)
    return {name: array.tobytes() for name, array in replayer.result().items()}


@functools.cache
def clean_digits():
    return output(digits())
