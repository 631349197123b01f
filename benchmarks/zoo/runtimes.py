"""Replays a recording on unseen inputs beside the model's own runtime, and prints how they differ.

Usage: runtimes.py MODEL RECORDING [--constant NAME=VALUE]... [--state IN=OUT]...
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import gpureplay
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.stack.models.inputs import state_pairs
from support.model_runtimes import runtime_for

STATEFUL_RUNS = 3
TOKENS = 20


def unseen(buffer, random):
    if "mask" in buffer.name or "type" in buffer.name:
        return np.full(buffer.shape, "mask" in buffer.name, buffer.dtype)
    if "ids" in buffer.name:
        return random.integers(0, 1000, buffer.shape).astype(buffer.dtype)
    values = random.standard_normal(buffer.shape)
    return (values * 40 if "int" in buffer.dtype else values).clip(-128, 127).astype(buffer.dtype)


def error_of(ours, theirs):
    """The largest difference in any output, over that output's largest value."""
    pairs = [
        (ours[name].astype(float), theirs[name].astype(float)) for name in ours if name in theirs
    ]
    assert all(a.shape == b.shape for a, b in pairs)
    return float(np.max([np.abs(a - b).max() / (np.abs(b).max() or 1) for a, b in pairs]))


def with_state(run, recording, pairs):
    """A runtime that feeds its outputs back, as the recording does."""
    state = {name: np.zeros(recording.buffer(name).shape, "f4") for name in pairs}

    def step(inputs):
        outputs = run(inputs | state)
        for name, output in pairs.items():
            state[name] = outputs[output][tuple(slice(-size, None) for size in state[name].shape)]
        return outputs | state

    return step


def written_by(step, cache_length, prompt=(464, 3139, 286, 4881, 318)):
    """Greedy decoding. The mask hides the places in the cache that no token has reached yet."""
    tokens = list(prompt)
    for position in range(len(prompt) + TOKENS - 1):
        mask = np.arange(cache_length + 1) >= cache_length - position
        given = {
            "input_ids": [tokens[position]],
            "position_ids": [position],
            "attention_mask": mask,
        }
        logits = step({name: np.int64([value]) for name, value in given.items()})["logits"]
        tokens += [int(logits.argmax())] if position + 1 == len(tokens) else []
    return tokens[len(prompt) :]


def main():
    model, file, *words = sys.argv[1:]
    options = [
        (flag, *value.split("=")) for flag, value in zip(words[::2], words[1::2], strict=True)
    ]
    recording, runtime = gpureplay.load(file), runtime_for(Path(model))
    pinned = {name: np.array(int(value)) for flag, name, value in options if flag == "--constant"}
    patterns = {name: value for flag, name, value in options if flag == "--state"}
    pairs = state_pairs(runtime.inputs, runtime.outputs, patterns)

    def both():
        reference = with_state(lambda given: runtime.run(given | pinned), recording, pairs)
        return EmulatedReplayer(recording).run, reference

    (replay, reference), random, errors = both(), np.random.default_rng(2026), []
    for _ in range(STATEFUL_RUNS if pairs else 1):
        inputs = {b.name: unseen(b, random) for b in recording.buffers if b.role == "input"}
        began = time.perf_counter()
        ours = dict(replay(inputs))
        taken = time.perf_counter() - began
        errors.append(error_of(ours, reference(inputs)))
    report = {
        "error": float(np.max(errors)),
        "seconds": taken,
        "mapped": gpureplay.verify(recording),
    }
    if "position_ids" in runtime.inputs:
        length = recording.buffer("attention_mask").shape[1] - 1
        report["tokens"] = [written_by(step, length) for step in both()]
    print(json.dumps(report))


if __name__ == "__main__":
    main()
