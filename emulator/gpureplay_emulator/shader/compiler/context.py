"""The words that Python and compiled code share for one round."""

from enum import IntEnum

UNIFORM_WORDS = 256
COUNT_BITS = 21
"""A thread counts its issue slots, instructions and words moved in three fields of one word."""


class Slot(IntEnum):
    """Indices of 64-bit words. Those that host threads update lie on cache lines of their own."""

    RAM = 0
    RAM_SIZE = 1
    WRITTEN = 2
    READ_TLB = 3
    WRITE_TLB = 4
    ON_MISS = 5
    RESUME = 6
    REGISTERS = 7
    FRESH = 8
    QUANTUM = 9
    FIRST_GROUP = 10
    GROUPS = 11
    CHUNK = 12
    GROUP_SIZE = 13
    SIZE_X = 14
    SIZE_Y = 15
    SIZE_Z = 16
    COUNT_X = 17
    COUNT_Y = 18
    STACK = 19
    STACK_STRIDE = 20
    SHARED = 21
    SHARED_STRIDE = 22
    UNIFORMS = 23

    CLAIMED = UNIFORMS + UNIFORM_WORDS // 2 + 8
    FINISHED = CLAIMED + 1
    ISSUES = CLAIMED + 2
    INSTRUCTIONS = CLAIMED + 3
    WORDS_MOVED = CLAIMED + 4
    LONGEST = CLAIMED + 5
    FAULTING_LANE = CLAIMED + 6
    END = CLAIMED + 16
