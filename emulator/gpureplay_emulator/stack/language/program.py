"""What a traced kernel consists of. Nothing here belongs to one GPU."""

import struct
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from types import CodeType
from typing import NamedTuple, TypeAlias

from attrs import Factory, define, field, frozen

from gpureplay.errors import InputError

MAX_VECTOR = 4


class KernelError(InputError):
    """A kernel breaks a rule of the language, or does not fit the GPU."""


class OutOfRegistersError(KernelError):
    def __init__(self) -> None:
        super().__init__("its loops and branches are nested too deeply for a thread's registers")


class Op(Enum):
    """Every value is one 32-bit word. Comparisons give 0 or 1."""

    CONSTANT = auto()
    """The immediate is its bits."""
    ARGUMENT = auto()
    """The immediate is the argument's position, as it is for `LOAD` and `STORE`."""
    THREAD_ID = auto()
    """The immediate is the axis."""
    GROUP_ID = auto()
    LOCAL_ID = auto()
    """Where threads stand in one row: the workgroup's number, and the thread's in that."""
    COPY = auto()
    """Reads or writes a variable: the only kind of name that is assigned more than once."""
    LOAD = auto()
    """Takes an index, and has a result for each word. Bytes that it does not fill are zero."""
    STORE = auto()
    """Takes an index, then the words."""
    ATOMIC = auto()
    """Takes an index, a word, and perhaps the word that it expects. Gives what it found."""
    BARRIER = auto()
    SELECT = auto()
    IADD = auto()
    ISUB = auto()
    IMUL = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHL = auto()
    SHR = auto()
    """Keeps the sign."""
    IEQ = auto()
    INE = auto()
    IGT = auto()
    IGE = auto()
    FADD = auto()
    FMUL = auto()
    FMA = auto()
    FDIV = auto()
    FNEG = auto()
    FABS = auto()
    FMIN = auto()
    FMAX = auto()
    """Like `FMIN`, gives NaN if either source is one."""
    FLOOR = auto()
    ROUND = auto()
    """To the nearest whole number, or the even one of two."""
    SQRT = auto()
    EXP2 = auto()
    LOG2 = auto()
    FEQ = auto()
    FNE = auto()
    FGT = auto()
    FGE = auto()
    TO_FLOAT = auto()
    TO_INT = auto()
    """Rounds toward zero, and saturates."""
    WIDEN = auto()
    """The float16 in a word's low half, as a float32."""
    NARROW = auto()
    """Two floats as float16s, the first in the low half."""


ACCESSES = (Op.LOAD, Op.STORE, Op.ATOMIC)


class Space(Enum):
    TENSOR = auto()
    WORKGROUP = auto()
    STACK = auto()


class Update(Enum):
    ADD = auto()
    MIN = auto()
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    EXCHANGE = auto()
    COMPARE_EXCHANGE = auto()


class Access(NamedTuple):
    space: Space = Space.TENSOR
    unit: int = 4
    """The bytes that the index counts: 1, 2 or 4."""
    size: int = 4
    """The bytes that are moved: 1, 2, or up to four whole words."""
    update: Update | None = None


class Origin(NamedTuple):
    """Where in a kernel's Python an instruction comes from."""

    function: CodeType
    line: int
    argument: int | None = None
    """The pointer that a load or a store goes through."""


Origins: TypeAlias = Mapping[int, Origin]
"""By the position of each machine instruction."""


@frozen
class Instruction:
    op: Op
    results: tuple[int, ...]
    sources: tuple[int, ...] = ()
    immediate: int = 0
    origin: Origin | None = field(default=None, eq=False)
    access: Access = Factory(Access)

    @property
    def pointer_origin(self) -> Origin | None:
        """For an access: its origin, with the argument that it goes through."""
        in_tensor = self.access.space is Space.TENSOR
        return self.origin and self.origin._replace(argument=self.immediate if in_tensor else None)


@define
class If:
    condition: int
    then: "list[Statement]" = Factory(list)
    otherwise: "list[Statement]" = Factory(list)


@define
class Loop:
    """Runs its body, and again while the condition that the body computed holds."""

    condition: int
    body: "list[Statement]"


Statement: TypeAlias = Instruction | If | Loop
Program: TypeAlias = list[Statement]


def instructions(program: Program) -> Iterator[Instruction]:
    for statement in program:
        match statement:
            case If(_, then, otherwise):
                yield from instructions(then + otherwise)
            case Loop(_, body):
                yield from instructions(body)
            case _:
                yield statement


def bits_of(number: float) -> int:
    """The nearest float32, which is an infinity beyond its range."""
    try:
        return int.from_bytes(struct.pack("<f", number), "little")
    except OverflowError:
        return bits_of(number * float("inf"))
