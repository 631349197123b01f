"""What the recorder and the replayer must know about a GPU family: its interface, and no more."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntFlag
from typing import NamedTuple, Protocol, TypeAlias

from attrs import frozen

from gpureplay.device import Device, PageMemory, Pages
from gpureplay.families.registers import WORD_MASK, RegisterMap

FLUSH_TIMEOUT_NS = 100_000_000
"""What Linux's v3d and panfrost drivers give a flush."""
RESET_TIMEOUT_NS = 500_000_000
"""What Arm's kbase gives a reset."""


class Permission(IntFlag):
    """What the GPU may do with a page."""

    READ = 1
    WRITE = 2
    EXECUTE = 4

    @property
    def letters(self) -> str:
        return "".join(c if self & 1 << bit else "-" for bit, c in enumerate("rwx"))


@frozen
class Write:
    """Write a constant to a register."""

    register: int
    value: int


@frozen
class Poll:
    """Read a register until its masked bits hold `value`, which took `duration_ns` before."""

    register: int
    value: int
    mask: int = WORD_MASK
    duration_ns: int = 0


@frozen
class Update:
    """Read a register, write `value` with the read bits under `keep`, and wait `settle_ns`."""

    register: int
    value: int
    keep: int
    settle_ns: int = 0

    def apply(self, device: Device) -> None:
        kept = device.read_register(self.register) & self.keep
        device.write_register(self.register, kept | self.value)
        device.sleep(self.settle_ns)


Routine: TypeAlias = Sequence[Write | Poll]
"""Register accesses that the replayer makes on its own account, and a recording may hold too."""

Procedure: TypeAlias = Sequence[Update | Poll]
"""Register accesses that stand behind one `Write`, and that no recording holds."""

ReadMemory: TypeAlias = Callable[[int, int], bytes | None]
"""Reads (address, size) from GPU virtual memory, or gives None where nothing is mapped."""


@frozen
class Interrupt:
    name: str
    status: int
    """The register that a handler reads first."""
    handler_registers: frozenset[int]
    """The registers that a handler touches."""
    announces_reset: bool = False


@frozen
class Diagnosis:
    """What the GPU's own status registers say went wrong."""

    cause: str
    address: int | None
    registers: tuple[tuple[str, int], ...]


class PageEntry(NamedTuple):
    """What a driver's page table says about one page."""

    physical: int
    permission: Permission
    attributes: int


class PageTable(Protocol):
    @property
    def root(self) -> int: ...

    def map(self, address: int, pages: Pages, permission: Permission, attributes: int) -> None: ...

    def unmap(self, address: int, count: int) -> None: ...

    def release(self) -> None: ...


class Auditor(Protocol):
    """Follows a recording's register accesses for the verifier. Raises `UnsafeAccessError`."""

    @property
    def in_reset(self) -> bool:
        """A reset has begun, and is not known to be over. The GPU may lose what it is told."""
        ...

    def read(self, register: int, ones: int) -> None:
        """The replay gets past this read only if it shows the bits of `ones` set."""
        ...

    def write(self, register: int, value: int) -> None: ...

    def set_page_table(self, space: int) -> None: ...


class UnsafeAccessError(Exception):
    """A register access that no recording may make."""


class Family(Protocol):
    @property
    def name(self) -> str:
        """Its key in every table of families, and the name of its folders."""
        ...

    @property
    def registers(self) -> RegisterMap: ...

    @property
    def interrupts(self) -> Sequence[Interrupt]:
        """By line number, as in `Device.wait_for_interrupt`."""
        ...

    @property
    def forwarding(self) -> Mapping[int, int]:
        """For each register that may receive a value read earlier, where that value is read."""
        ...

    @property
    def procedures(self) -> Mapping[Write, Procedure]:
        """The writes that hardware must not get bare, each with what to do in its place."""
        ...

    @property
    def address_bits(self) -> int: ...

    @property
    def attribute_mask(self) -> int:
        """The page-table entry bits that a mapping may choose, such as its cache policy."""
        ...

    def starts_job(self, register: int, value: int) -> bool: ...

    def resets(self, register: int, value: int) -> bool: ...

    def job_address(self, register: int, written: Mapping[int, int]) -> int:
        """Where the job that a write to `register` starts lies, given the last values written."""
        ...

    def job_kind(self, register: int) -> str:
        """The kind of job that a write to `register` starts, or "" if the register doesn't tell."""
        ...

    def job_results(self, address: int, read: ReadMemory) -> Iterable[tuple[int, int]]:
        """The (address, size) ranges where the GPU marks a job done; they must start as zeros."""
        ...

    def completion_interrupt(self, register: int, value: int) -> int | None:
        """The line that announces the end of what this write sets going, if any."""
        ...

    def page_table_space(self, register: int) -> int | None:
        """The address space for which `point_at_page_table` writes this register, if it does."""
        ...

    def auditor(self) -> Auditor: ...

    def page_table(self, memory: PageMemory) -> PageTable: ...

    def read_page_table(self, device: Device, written: Mapping[int, int]) -> dict[int, PageEntry]:
        """By address, the pages that a driver has mapped, given the last values that it wrote."""
        ...

    def point_at_page_table(self, space: int, root: int) -> Routine: ...

    def choose_table_format(self, space: int) -> Routine:
        """Makes the GPU read a table as `page_table` builds it, if it has several formats."""
        ...

    def flush_translations(self, space: int) -> Routine: ...

    def flush_caches(self) -> Routine: ...

    def reset(self, *, hard: bool) -> Routine: ...

    def diagnose(self, read_register: Callable[[int], int]) -> Diagnosis | None: ...
