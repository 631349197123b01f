"""The words that Python and compiled code share for one round."""

from enum import IntEnum

UNIFORM_WORDS = 256
COUNT_BITS = 21
"""A thread counts its issue slots, instructions and words moved in three fields of one word."""


class Refusal(IntEnum):
    """Why a warp faulted. It lies above the address, or above the cause that was required."""

    READ = 1
    WRITE = 2
    REQUIREMENT = 3


class Slot(IntEnum):
    """Indices of 64-bit words. Those that host threads update lie on cache lines of their own."""

    RAM = 0
    RAM_SIZE = 1
    WRITTEN = 2
    READ_TLB = 3
    WRITE_TLB = 4
    ON_MISS = 5
    MEMORY = 6
    """The Python object that `ON_MISS` is called with."""
    RESUME = 7
    REGISTERS = 8
    FRESH = 9
    QUANTUM = 10
    FIRST_GROUP = 11
    GROUPS = 12
    CHUNK = 13
    GROUP_SIZE = 14
    SIZE_X = 15
    SIZE_Y = 16
    SIZE_Z = 17
    COUNT_X = 18
    COUNT_Y = 19
    STACK = 20
    STACK_STRIDE = 21
    SHARED = 22
    SHARED_STRIDE = 23
    ON_SNAPSHOT = 24
    UNIFORMS = 25

    CLAIMED = UNIFORMS + UNIFORM_WORDS // 2 + 7
    FINISHED = CLAIMED + 1
    ISSUES = CLAIMED + 2
    INSTRUCTIONS = CLAIMED + 3
    WORDS_MOVED = CLAIMED + 4
    BYTES_STORED = CLAIMED + 5
    LONGEST = CLAIMED + 6
    FAULTING_LANE = CLAIMED + 7
    END = CLAIMED + 16
