"""Fits the cycle model to mobilenet's job times on silicon, and tests it on the other networks."""

import numpy as np
from common import print_table, real_network
from scipy.optimize import nnls

from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.mali import timing
from gpureplay_emulator.shader.batch import Work


def measure(name):
    """For each job: its work, its emulated and its recorded time, and whether setup runs it."""
    recording, weights, inputs = real_network(name)
    replayer = EmulatedReplayer(recording, weights)
    work = [Work() for _ in recording.jobs]

    def round_ends(_, done):
        work[recording.job_at(replayer.position)].add(done)

    replayer.gpu.engine.observer.round_ends = round_ends
    reached = {}
    replayer.start(inputs)
    while not replayer.done:
        replayer.step()
        reached[replayer.position] = replayer.cycles
    emulated = np.array([reached[job.end] - reached[job.start] for job in recording.jobs])
    recorded = np.array([job.duration_ns for job in recording.jobs])
    return (
        work,
        emulated,
        recorded,
        np.array([j.start < recording.run_start for j in recording.jobs]),
    )


def main():
    work, _, recorded, _ = measure("mobilenet")
    cores, lanes = 8, 96
    terms = [((w.traffic - w.stored) / cores, w.stored / cores, w.longest, 1) for w in work]
    fitted = nnls(np.array(terms), recorded - np.array([w.issues / lanes for w in work]))[0]
    names = ("LOAD_CYCLES_PER_BYTE", "STORE_CYCLES_PER_BYTE", "TUPLE_LATENCY")
    rows = [(n, f"{x:.3g}", getattr(timing, n)) for n, x in zip(names, fitted, strict=False)]
    rows.append(("CPU wake-up, ns a job", f"{fitted[-1]:.0f}", "not emulated"))
    print_table("Cycle model, least squares on mobilenet's jobs", ("", "fitted", "in use"), rows)

    rows = []
    for name in ("mobilenet", "alexnet", "mnist"):
        _, emulated, recorded, setup = measure(name)
        for phase, chosen in (("setup", setup), ("run", ~setup)):
            silicon, ours = recorded[chosen].sum(), emulated[chosen].sum()
            errors = (f"{t / silicon - 1:+.0%}" for t in (ours, ours + fitted[-1] * chosen.sum()))
            rows.append((f"{name} {phase}", f"{silicon / 1e6:.1f}", f"{ours / 1e6:.1f}", *errors))
    header = ("", "silicon, ms", "emulated, ms", "error", "with CPU wake-up")
    print_table("Sum of job times", header, rows)


if __name__ == "__main__":
    main()
