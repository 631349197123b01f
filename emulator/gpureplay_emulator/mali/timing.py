"""How many cycles things take. The clock runs at 1 GHz, so a cycle is a nanosecond."""

from gpureplay_emulator.shader.batch import Work

REGISTER_ACCESS = 250
SOFT_RESET = 30_000
HARD_RESET = 10_000
POWER_CHANGE = {"L2": 4_000, "TILER": 4_000, "SHADER": 25_000}
CACHE_FLUSH = 4_000
MMU_COMMAND = 100
JOB_START = 2_000
JOB_DESCRIPTOR = 1_000

ISSUE_LATENCY = 12
"""Between two tuples of one thread."""
BYTES_PER_CORE_CYCLE = 8


def round_cycles(lanes_per_core: int, cores: int, work: Work) -> int:
    """The tightest of three limits: arithmetic, memory, and the slowest single thread."""
    return max(
        work.issues // (lanes_per_core * cores),
        work.traffic // (BYTES_PER_CORE_CYCLE * cores),
        work.longest * ISSUE_LATENCY,
    )
