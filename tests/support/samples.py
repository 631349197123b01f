"""The bundled samples, and a clean run of `digits` to compare with."""

import functools
from pathlib import Path

import numpy as np

import gpureplay
from gpureplay_emulator import EmulatedReplayer

FOLDER = Path(__file__).parents[2] / "sample_recordings"
IMAGE = {"image": np.random.default_rng(0).random((1, 1, 8, 8), np.float32)}


@functools.cache
def sample(name):
    return gpureplay.load(FOLDER / f"{name}.grp")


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
