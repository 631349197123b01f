"""The IR. A program is a graph of blocks; a block computes values, then writes registers.

Values are bit patterns, and floats are I32 values that float operations read as IEEE binary32.
Every result bit is defined: see `arithmetic`. A block makes at most one memory access and changes
no register before its end, so a thread can always be stopped, or restarted, at a block's start.

In a *lockstep* program, each `WARP` neighbouring threads always branch alike, may read each other's
values, and fault together. A block may also fetch uniforms, but not after it has written memory.
"""

from collections.abc import Mapping
from enum import Enum, IntEnum, auto
from typing import NamedTuple, TypeAlias

from attrs import field, frozen

CANONICAL_NAN = 0x7FC0_0000
REGISTER_COUNT = 64
WARP = 16
WARP_REGISTER_COUNT = 128
ENTRY = -1
"""The address of the block that a thread starts in, which sets up its registers."""


class Type(IntEnum):
    """Numbered by width in bits."""

    WORDS = 0
    """What a load gives: some 32-bit words, for `Op.WORD` to take apart."""
    BOOL = 1
    I32 = 32
    I64 = 64


class Op(Enum):
    # Sources, chosen by `imm`.
    CONSTANT = auto()
    REGISTER = auto()
    UNIFORM = auto()
    SYSTEM = auto()
    # Integers of either width. A shift takes its distance modulo the width.
    ADD = auto()
    SUB = auto()
    MUL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHL = auto()
    LSHR = auto()
    ASHR = auto()
    EQ = auto()
    ULT = auto()
    SLT = auto()
    SELECT = auto()
    UDIV = auto()
    """Of I32 values. A divisor of 0 counts as 1."""
    # Between the widths.
    PACK = auto()
    SEXT = auto()
    LOW = auto()
    HIGH = auto()
    # Floats.
    FADD = auto()
    FMUL = auto()
    FDIV = auto()
    FSQRT = auto()
    FMA = auto()
    FMA_SCALED = auto()
    """(a * b + c) * 2**d, rounded once; `imm` is a `Rounding`, to nearest or toward zero."""
    FMIN = auto()
    FMAX = auto()
    FEQ = auto()
    FLT = auto()
    FLE = auto()
    FROUND = auto()
    """To an integral value; `imm` is a `Rounding`."""
    F_TO_S = auto()
    F_TO_U = auto()
    S_TO_F = auto()
    U_TO_F = auto()
    LOOKUP = auto()
    """An entry of the `tables.Table` in `imm`, at an index taken modulo its length."""
    # Memory: an I64 address, and `imm` words.
    LOAD = auto()
    WORD = auto()
    STORE = auto()
    # Only in lockstep programs. Addresses are I32, and their lowest two bits are ignored.
    SHUFFLE = auto()
    """Thread n of a warp takes the value of the one that hex digit n of `imm` names."""
    ANY = auto()
    """Whether it holds anywhere in the warp."""
    GATHER = auto()
    """(address, wanted): `imm` words, which wrap around inside 16 bytes; zeros if not wanted."""
    SCATTER = auto()
    """(address, wanted, words...), wrapping likewise. Of a warp, the highest thread stores last."""
    UPDATE = auto()
    """(address, wanted, `Update`, a, b): changes a word at one stroke, and gives the old one.

    A warp agrees on the `Update`, and its threads go in order. Each makes its own, even where
    all operands are alike.
    """
    FETCH = auto()
    """The word at an address that the warp agrees on, from `VirtualMemory.snapshot`."""
    REQUIRE = auto()
    """Fault with the cause `imm`, unless a condition that the warp agrees on holds."""


LOADS = (Op.LOAD, Op.GATHER)
STORES = (Op.STORE, Op.SCATTER)
MAY_FAULT = frozenset({*LOADS, *STORES, Op.UPDATE, Op.FETCH, Op.REQUIRE})
FROM_OTHERS = (Op.GATHER, Op.UPDATE, Op.SHUFFLE, Op.ANY)
"""What one thread of a warp cannot work out again by itself."""


class Update(IntEnum):
    """How the old word and `a` make the new one."""

    ADD = 0
    SUB = 1
    EXCHANGE = 2
    COMPARE_EXCHANGE = 3
    """If the old word is `a`, the new one is `b`."""
    UMIN = 4
    UMAX = 5
    SMIN = 6
    SMAX = 7
    AND = 8
    OR = 9
    XOR = 10
    MERGE = 11
    """Only the bits that are set in `b` become those of `a`."""


class Rounding(IntEnum):
    NEAREST = 0
    UP = 1
    DOWN = 2
    ZERO = 3


class System(IntEnum):
    """What a thread knows about its place in the job. The two bases are I64."""

    LOCAL_X = 0
    LOCAL_Y = 1
    LOCAL_Z = 2
    GROUP_X = 3
    GROUP_Y = 4
    GROUP_Z = 5
    GLOBAL_X = 6
    GLOBAL_Y = 7
    GLOBAL_Z = 8
    STACK_BASE = 9
    SHARED_BASE = 10


class Instruction(NamedTuple):
    """Defines one value, which later instructions name by its index in the block."""

    op: Op
    type: Type
    args: tuple[int, ...] = ()
    imm: int = 0


@frozen
class Jump:
    target: int
    barrier: bool = False
    """Wait until every thread of the workgroup has reached a barrier or ended."""
    yields: bool = False
    """Let the other threads have their turn first."""

    @property
    def pauses(self) -> bool:
        return self.barrier or self.yields


@frozen
class Branch:
    condition: int
    taken: int
    not_taken: int


@frozen
class End:
    pass


@frozen
class Trap:
    """The thread faults, with one of the GPU's own codes or an error from fetching the code."""

    cause: int | Exception


Exit: TypeAlias = Jump | Branch | End | Trap


@frozen
class Block:
    code: tuple[Instruction, ...]
    writes: tuple[tuple[int, int], ...]
    """Each register that changes, and its new value."""
    exit: Exit
    issues: int = 0
    """How many issue slots the machine code takes; the cycle model counts these."""
    instructions: int = 0
    """How many machine instructions it stands for, without NOPs."""

    @property
    def successors(self) -> tuple[int, ...]:
        match self.exit:
            case Jump(target):
                return (target,)
            case Branch(_, taken, not_taken):
                return taken, not_taken
        return ()

    @property
    def traffic(self) -> int:
        """The bytes that a thread loads or stores."""
        return sum(4 * i.imm for i in self.code if i.op in LOADS or i.op in STORES)

    @property
    def stored(self) -> int:
        """The bytes that a thread stores."""
        return sum(4 * i.imm for i in self.code if i.op in STORES)

    @property
    def stores(self) -> bool:
        return self.stored > 0


@frozen(eq=False)
class Program:
    blocks: Mapping[int, Block] = field(repr=False)
    """By offset from the shader's start. Several for one offset differ in bits that it lacks."""
    live: Mapping[int, frozenset[int]] = field(repr=False)
    """For each block, the registers whose values still matter at its start."""
