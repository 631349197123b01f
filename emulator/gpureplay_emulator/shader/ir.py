"""The IR. A program is a graph of blocks; a block computes values, then writes registers.

Values are bit patterns, and floats are I32 values that float operations read as IEEE binary32.
Every result bit is defined: see `arithmetic`. A block makes at most one memory access and changes
no register before its end, so a thread can always be stopped, or restarted, at a block's start.
"""

from collections.abc import Mapping
from enum import Enum, IntEnum, auto
from typing import NamedTuple, TypeAlias

from attrs import field, frozen

CANONICAL_NAN = 0x7FC0_0000
REGISTER_COUNT = 64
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
        return sum(4 * i.imm for i in self.code if i.op in (Op.LOAD, Op.STORE))

    @property
    def stores(self) -> bool:
        return any(instruction.op is Op.STORE for instruction in self.code)


@frozen(eq=False)
class Program:
    blocks: Mapping[int, Block] = field(repr=False)
    """By offset from the shader's start."""
    live: Mapping[int, frozenset[int]] = field(repr=False)
    """For each block, the registers whose values still matter at its start."""
