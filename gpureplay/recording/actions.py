"""The steps that a recording consists of. Addresses are GPU virtual addresses."""

from typing import TypeAlias

from attrs import frozen

from gpureplay.families.family import Permission, Poll, Write
from gpureplay.families.registers import WORD_MASK

__all__ = [
    "Action",
    "Check",
    "CopyIn",
    "CopyOut",
    "Map",
    "Poll",
    "Save",
    "SetPageTable",
    "Unmap",
    "Upload",
    "WaitInterrupt",
    "Write",
    "WriteSaved",
]


@frozen
class Check:
    """Read a register once; its masked bits must hold `value`."""

    register: int
    value: int
    mask: int = WORD_MASK


@frozen
class Save:
    """Read a register whose value differs between runs, and keep the value."""

    register: int


@frozen
class WriteSaved:
    """Write the value last saved from the register `source`."""

    register: int
    source: int


@frozen
class WaitInterrupt:
    """Wait for an interrupt line, which took `duration_ns` to rise when recorded."""

    line: int
    duration_ns: int


@frozen
class Map:
    """Back a range with zeroed pages of the replayer's choosing."""

    address: int
    size: int
    permission: Permission
    attributes: int = 0


@frozen
class Unmap:
    """Remove the mapping that starts at `address`."""

    address: int


@frozen
class Upload:
    """Write one of the recording's dumps."""

    address: int
    dump: int


@frozen
class SetPageTable:
    """Point an address space at the replayer's page table."""

    space: int


@frozen
class CopyIn:
    """Write the caller's data for a buffer."""

    buffer: int


@frozen
class CopyOut:
    """Read a buffer back for the caller."""

    buffer: int


Action: TypeAlias = (
    Write
    | WriteSaved
    | Check
    | Save
    | Poll
    | WaitInterrupt
    | Map
    | Unmap
    | Upload
    | SetPageTable
    | CopyIn
    | CopyOut
)
