"""QPU operations before they have an ALU and an instruction."""

from typing import TypeAlias

from attrs import Factory, define, field, frozen

from gpureplay_emulator.isa.qpu.opcodes import CONDITIONS
from gpureplay_emulator.isa.qpu.syntax import LANES
from gpureplay_emulator.stack.language.program import Origin

FILE_SIZE = 64
SCRATCH = range(FILE_SIZE, FILE_SIZE + 5)
"""The accumulators r0 to r4. A thread switch loses them, and the flags."""
FLAGS, PRODUCT_TOP, TMU, FIRST_VIRTUAL = range(SCRATCH.stop, SCRATCH.stop + 4)
"""The first three stand for state that operations depend on each other through."""
GROUP_ID, LOCAL_ID = 0, 2
"""A thread starts with its workgroup's x and y in the one, and its index atop the other."""
ROW_BITS = 15
"""A dispatch has up to 2**15 workgroups along x, and further ones along y."""


@frozen
class Layout:
    """What the code must know of its dispatch."""

    aligned: frozenset[int] = frozenset()
    """The arguments that point at a multiple of 16."""
    rows: bool = False
    """The workgroups are too many for one axis."""
    group_size: int = LANES
    scratch: int = 0
    """The argument that points to the workgroups' memory. The next is for the threads' stacks."""
    shared_size: int = 0
    stack_size: int = 0


@frozen
class Immediate:
    bits: int


@frozen
class Uniform:
    """A word of the stream: a constant, or else a kernel's argument."""

    bits: int = 0
    argument: int | None = None


Source: TypeAlias = int | Immediate
"""A number is a register. Until they are allocated, those from `FIRST_VIRTUAL` on are virtual."""


@frozen
class Operation:
    """An ALU's operation, the signal ldunifrf, ldtmu or thrsw, or a block's last: b or end."""

    name: str
    destination: int | str | None = None
    """Text names a unit's register, such as tmua."""
    sources: tuple[Source, ...] = ()
    flag: str = ""
    uniform: Uniform | None = None
    unpack: str = ""
    origin: Origin | None = field(default=None, eq=False)

    @property
    def uses_tmu(self) -> bool:
        return isinstance(self.destination, str) or self.name in ("ldtmu", "thrsw", "tmuwt")

    @property
    def results(self) -> tuple[int, ...]:
        registers = [self.destination] if isinstance(self.destination, int) else []
        if self.flag and self.flag not in CONDITIONS:
            registers.append(FLAGS)
        if self.name == "thrsw":
            registers += *SCRATCH, FLAGS, PRODUCT_TOP
        if self.name == "multop":
            registers.append(PRODUCT_TOP)
        return (*registers, TMU) if self.uses_tmu else tuple(registers)

    @property
    def must_run(self) -> bool:
        return not self.results

    @property
    def reads(self) -> set[int]:
        registers = {source for source in self.sources if isinstance(source, int)}
        if self.flag in CONDITIONS or self.name == "b":
            registers.add(FLAGS)
        if self.uses_tmu or self.name == "end":
            registers.add(TMU)
        if self.flag in CONDITIONS and isinstance(self.destination, int):
            registers.add(self.destination)  # The other lanes keep their value.
        return registers | {PRODUCT_TOP} if self.name == "umul24" else registers

    @property
    def copied(self) -> int | None:
        plain = self.name == "mov" and not self.flag and isinstance(self.destination, int)
        return self.sources[0] if plain and isinstance(self.sources[0], int) else None


@define
class Block:
    operations: list[Operation] = Factory(list)
    condition: str = ""
    """Of the branch at its end. Without one, it is always taken."""
    target: int | None = None
