"""How many cycles things take. The clock runs at 1 GHz, so a cycle is a nanosecond."""

from gpureplay_emulator.shader.batch import Work

SOFT_RESET = 30_000
HARD_RESET = 10_000
POWER_CHANGE = {"L2": 4_000, "TILER": 4_000, "SHADER": 25_000}
CACHE_FLUSH = 4_000
MMU_COMMAND = 100
JOB_START = 2_000
JOB_DESCRIPTOR = 1_000

# Fitted to the job times in the real mobilenet recording, by benchmarks/cycle_model.py.
LOAD_CYCLES_PER_BYTE = 0.03
STORE_CYCLES_PER_BYTE = 2.66
TUPLE_LATENCY = 129
"""From one tuple of a thread to its next, with the waits for memory averaged in."""


def round_cycles(lanes_per_core: int, cores: int, work: Work) -> int:
    """The cores share the tuples and the traffic, and the slowest thread's latency comes on top."""
    loaded = work.traffic - work.stored
    memory = loaded * LOAD_CYCLES_PER_BYTE + work.stored * STORE_CYCLES_PER_BYTE
    return int((work.issues / lanes_per_core + memory) / cores) + work.longest * TUPLE_LATENCY
