"""What Python and compiled code share for one round."""

import ctypes

from gpureplay_emulator.shader.ir import MAY_FAULT, MOST_SETTINGS, PADDED_UNIFORMS, Program, Trap

COUNT_BITS = 21
"""A warp counts its issue slots, instructions and words moved in three fields of one word."""
NO_FAULT = (1 << 64) - 1
MOST_CHUNKS = 256
GANG = 4
"""So many threads' vectors of four fill the widest that a host has."""
OWN_FIELDS = (
    *("issues", "instructions", "words_moved", "words_stored", "longest", "states"),
    *("next_gang", "debt"),
)
"""The words that each host thread keeps for itself: its counts, and when to try gangs again."""

_Word = ctypes.c_uint64
_CacheLine = ctypes.c_char * 64


class Context(ctypes.Structure):
    """The LLVM sources name a field in capitals, for its index in 64-bit words."""

    _fields_ = (
        # Memory
        ("ram", _Word),
        ("ram_size", _Word),
        ("written", _Word),
        ("read_tlb", _Word),
        ("write_tlb", _Word),
        ("on_miss", _Word),
        ("on_snapshot", _Word),
        ("memory", _Word),  # The Python object that those two are called with.
        # The code for gangs, or 0, and how much stack its windows and memos take
        ("gangs", _Word),
        ("gang_bytes", _Word),
        # The batch
        ("resume", _Word),
        ("registers", _Word),
        ("fresh", _Word),
        ("quantum", _Word),
        ("first_group", _Word),
        ("groups", _Word),
        ("chunk", _Word),  # How many workgroups a host thread claims at once.
        # The launch. The first two sizes count warps, though in lockstep the second counts threads.
        ("group_size", _Word),
        ("size_x", _Word),
        ("size_y", _Word),
        ("size_z", _Word),
        ("count_x", _Word),
        ("count_y", _Word),
        ("stack", _Word),
        ("stack_stride", _Word),
        ("shared", _Word),
        ("shared_stride", _Word),
        ("settings", ctypes.c_uint32 * MOST_SETTINGS),
        # What host threads update lies on cache lines of its own.
        ("padding_before", _CacheLine),
        ("claimed", _Word),
        ("finished", _Word),
        ("issues", _Word),
        ("instructions", _Word),
        ("words_moved", _Word),
        ("words_stored", _Word),
        ("longest", _Word),
        ("states", _Word),
        ("faulting_warp", _Word),
        ("chunks_done", ctypes.c_bool * MOST_CHUNKS),
        ("padding_after", _CacheLine),
        ("uniforms", ctypes.c_uint32 * PADDED_UNIFORMS),  # Any more follow on.
    )


FIELD_INDICES = {name.upper(): getattr(Context, name).offset // 8 for name, *_ in Context._fields_}
FIELD_INDICES |= {f"OWN_{name.upper()}": index for index, name in enumerate(OWN_FIELDS)}


def fault_sites(program: Program) -> list[tuple[int, int | None]]:
    """Where a warp can fault: a block, and an instruction's index or None for its exit.

    A faulted warp leaves two words in its saved registers: the address, and then its site's place
    in this list times `WIDEST_WARP`, plus the thread.
    """
    sites: list[tuple[int, int | None]] = []
    for address, block in program.blocks.items():
        sites += ((address, n) for n, i in enumerate(block.code) if i.op in MAY_FAULT)
        if isinstance(block.exit, Trap):
            sites.append((address, None))
    return sites
