"""The `Family` of Mali GPUs."""

from collections.abc import Callable, Iterator, Mapping

from gpureplay.device import Device, PageMemory
from gpureplay.errors import RecordingError
from gpureplay.families.family import (
    Diagnosis,
    Interrupt,
    PageEntry,
    Poll,
    Procedure,
    ReadMemory,
    Routine,
    Write,
)
from gpureplay.families.mali import page_table
from gpureplay.families.mali import registers as reg
from gpureplay.families.mali.audit import RESETS, MaliAuditor
from gpureplay.families.mali.chips import Identity
from gpureplay.families.mali.codes import GpuCommand, JobCommand, Line, MmuCommand
from gpureplay.families.mali.descriptors import JobHeader
from gpureplay.families.mali.diagnosis import diagnose
from gpureplay.families.mali.page_table import TableFormat
from gpureplay.families.mali.registers import (
    REGISTERS,
    Bank,
    interrupt_register,
    slot_register,
    space_register,
)
from gpureplay.families.registers import WORD_MASK

_WRITE_BACK = 2

_POWER_SWITCHES = {
    r.offset
    for r in REGISTERS.by_bank.values()
    if r.name_in_bank in ("PWRON_LO", "PWRON_HI", "PWROFF_LO", "PWROFF_HI")
}
_INTERRUPTING_COMMANDS = (*RESETS, GpuCommand.CLEAN_CACHES, GpuCommand.CLEAN_INVALIDATE_CACHES)
_TABLE_SPACES = {
    space_register(space, name): space
    for space in range(reg.ADDRESS_SPACES)
    for name in ("TRANSTAB_LO", "TRANSTAB_HI")
}


def _interrupt(line: Line, name: str) -> Interrupt:
    bank = (r for r in REGISTERS.by_bank.values() if (r.bank, r.index) == (Bank.INTERRUPT, line))
    handler = frozenset(r.offset for r in bank)
    return Interrupt(name, interrupt_register(line, "STATUS"), handler, line is Line.GPU)


class Mali:
    name = "mali"
    registers = REGISTERS
    interrupts = (
        _interrupt(Line.GPU, "GPU"),
        _interrupt(Line.JOB, "job"),
        _interrupt(Line.MMU, "MMU"),
    )
    forwarding: Mapping[int, int] = {
        slot_register(slot, "FLUSH_ID_NEXT"): REGISTERS.offset("LATEST_FLUSH")
        for slot in range(reg.JOB_SLOTS)
    }
    procedures: Mapping[Write, Procedure] = {}
    attribute_mask = page_table.ATTRIBUTE_MASK

    def __init__(
        self,
        identity: Identity,
        table_format: TableFormat,
        *,
        read_allocates: bool = False,
        job_manager_config: int = 0,
    ) -> None:
        self.identity = identity
        self.table_format = table_format
        self.job_manager_config = job_manager_config
        """What the vendor's driver writes to JM_CONFIG."""
        self.address_bits = identity["MMU_FEATURES"] & 0xFF
        self.cores = identity["SHADER_PRESENT_LO"]
        """A bit for each."""
        self.resident_threads = self.cores.bit_count() * identity["THREAD_MAX_THREADS"]
        self.translation_config = reg.ADDRESS_MODE.insert(table_format.mode)
        """What the vendor's driver writes to TRANSCFG."""
        if table_format is not page_table.LPAE:
            cache_policy, _, read_allocate = reg.WALK_POLICY
            self.translation_config |= cache_policy.insert(_WRITE_BACK)
            self.translation_config |= read_allocate.insert(read_allocates)

    def starts_job(self, register: int, value: int) -> bool:
        return register in reg.SLOT_STARTED_BY and value == JobCommand.START

    def resets(self, register: int, value: int) -> bool:
        return register == reg.GPU_COMMAND and value in RESETS

    def job_address(self, register: int, written: Mapping[int, int]) -> int:
        low = slot_register(reg.SLOT_STARTED_BY[register], "HEAD_NEXT_LO")
        return written.get(low + 4, 0) << 32 | written.get(low, 0)

    def job_kind(self, register: int) -> str:
        return ""

    def job_results(self, address: int, read: ReadMemory) -> Iterator[tuple[int, int]]:
        """For each job of the chain, the words before its fault pointer."""
        seen, link = set(), JobHeader.next_job
        while address not in seen and (data := read(address + link.offset, link.size)) is not None:
            seen.add(address)
            yield address, JobHeader.fault_pointer.offset
            address = int.from_bytes(data, "little")

    def completion_interrupt(self, register: int, value: int) -> int | None:
        if self.starts_job(register, value):
            return Line.JOB
        if register == reg.GPU_COMMAND and value in _INTERRUPTING_COMMANDS:
            return Line.GPU
        return Line.GPU if register in _POWER_SWITCHES and value else None

    def page_table_space(self, register: int) -> int | None:
        return _TABLE_SPACES.get(register)

    def auditor(self) -> MaliAuditor:
        return MaliAuditor(self.table_format.mode)

    def page_table(self, memory: PageMemory) -> page_table.MaliPageTable:
        return page_table.MaliPageTable(memory, self.table_format)

    def read_page_table(self, device: Device, written: Mapping[int, int]) -> dict[int, PageEntry]:
        entries: dict[int, PageEntry] = {}
        for space in range(reg.ADDRESS_SPACES):
            low = space_register(space, "TRANSTAB_LO")
            setting = written.get(low + 4, 0) << 32 | written.get(low, 0)
            if root := setting & page_table.FRAME_MASK:
                # Linux's panfrost uses LPAE on every chip.
                lpae = setting & page_table.LPAE_MODE_MASK == page_table.LPAE_TABLE
                form = page_table.LPAE if lpae else self.table_format
                for address, entry in page_table.read_entries(device.read_memory, form, root):
                    if entries.setdefault(address, entry) != entry:
                        raise RecordingError(
                            f"two address spaces map {address:#x}, and a recording has one; "
                            "let one process use the GPU at a time, and open it once"
                        )
        return entries

    def point_at_page_table(self, space: int, root: int) -> Routine:
        root |= self.table_format.root_flags
        return [
            Write(space_register(space, "TRANSTAB_LO"), root & WORD_MASK),
            Write(space_register(space, "TRANSTAB_HI"), root >> 32),
        ]

    def choose_table_format(self, space: int) -> Routine:
        return [Write(space_register(space, "TRANSCFG_LO"), self.translation_config)]

    def flush_translations(self, space: int) -> Routine:
        idle = Poll(space_register(space, "STATUS"), 0, reg.MMU_BUSY.mask)
        return [
            Write(space_register(space, "LOCKADDR_LO"), page_table.ADDRESS_BITS - 1),
            Write(space_register(space, "LOCKADDR_HI"), 0),
            idle,
            Write(space_register(space, "COMMAND"), MmuCommand.LOCK),
            idle,
            Write(space_register(space, "COMMAND"), MmuCommand.FLUSH_MEM),
            idle,
        ]

    def flush_caches(self) -> Routine:
        done = reg.CACHES_CLEANED.mask
        return [
            Write(REGISTERS.offset("GPU_IRQ_CLEAR"), done),
            Write(reg.GPU_COMMAND, GpuCommand.CLEAN_INVALIDATE_CACHES),
            Poll(REGISTERS.offset("GPU_IRQ_RAWSTAT"), done, done),
        ]

    def reset(self, *, hard: bool) -> Routine:
        done = reg.RESET_COMPLETED.mask
        return [
            *(Write(interrupt_register(line, "MASK"), 0) for line in Line),
            Write(REGISTERS.offset("GPU_IRQ_CLEAR"), done),
            Write(reg.GPU_COMMAND, GpuCommand.HARD_RESET if hard else GpuCommand.SOFT_RESET),
            Poll(REGISTERS.offset("GPU_IRQ_RAWSTAT"), done, done),
            Write(REGISTERS.offset("GPU_IRQ_CLEAR"), WORD_MASK),
        ]

    def diagnose(self, read_register: Callable[[int], int]) -> Diagnosis | None:
        return diagnose(read_register)
