"""Bifrost instructions before they have a unit, a tuple and a clause."""

from collections.abc import Iterable, Iterator

from attrs import Factory, define, field, frozen

from gpureplay_emulator.isa.bifrost.syntax import Constant, Register, Source, Uniform
from gpureplay_emulator.stack.language.program import Origin

GLOBAL_ID = 60
"""The first of the three registers that a thread starts with its place in the grid in."""


_MESSAGES = ("LOAD", "STORE", "ATOM_CX", "AXCHG", "ACMPXCHG", "BARRIER")


@frozen
class Operation:
    """One instruction. Until allocation, numbers beyond the real registers name virtual ones."""

    name: str
    sources: tuple[Source, ...] = ()
    flags: frozenset[str] = frozenset()
    results: tuple[int, ...] = ()
    stored: tuple[int, ...] = ()
    """Its words lie side by side, as a message's results do. If it has both, they overlap."""
    partner: "Operation | None" = None
    """What the FMA unit must do beside it. Unless this is a message, that has the first result."""
    origin: Origin | None = field(default=None, eq=False)

    @property
    def is_message(self) -> bool:
        return self.name.startswith(_MESSAGES)

    @property
    def is_load(self) -> bool:
        return self.name.startswith("LOAD")

    @property
    def must_run(self) -> bool:
        return (self.is_message and not self.is_load) or not self.results

    @property
    def reads(self) -> set[int]:
        return registers_in(self.sources).union(
            self.stored, self.partner.reads if self.partner else ()
        )

    @property
    def copied(self) -> int | None:
        source = self.sources[0] if self.name == "MOV.i32" else None
        return source.number if isinstance(source, Register) else None


@define
class Block:
    """A basic block. If it has a `target`, its last operation is the branch to that block."""

    operations: list[Operation] = Factory(list)
    target: int | None = None


def registers_in(sources: Iterable[Source]) -> set[int]:
    return {source.number for source in sources if isinstance(source, Register)}


def share_fast_port(sources: Iterable[Source]) -> bool:
    """Whether one tuple can read all these sources.

    It has one pair of uniforms, or two constants.
    """
    listed = list(sources)
    pairs = {source.word // 2 for source in listed if isinstance(source, Uniform)}
    constants = {source for source in listed if isinstance(source, Constant)}
    return 2 * len(pairs) + len(constants) <= 2


def successors(blocks: list[Block], index: int) -> Iterator[int]:
    block = blocks[index]
    if block.target is not None:
        yield block.target
    if index + 1 < len(blocks) and (block.target is None or block.operations[-1].name != "JUMP"):
        yield index + 1
