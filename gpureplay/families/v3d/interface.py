"""The `Family` of V3D GPUs."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from gpureplay.device import PAGE_SIZE, Device, PageMemory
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
from gpureplay.families.registers import WORD_MASK
from gpureplay.families.v3d import page_table, reset
from gpureplay.families.v3d import registers as reg
from gpureplay.families.v3d.audit import V3dAuditor
from gpureplay.families.v3d.diagnosis import diagnose
from gpureplay.families.v3d.jobs import BINNING, JOB_KINDS, LIST_KINDS, ControlList
from gpureplay.families.v3d.registers import REGISTERS, FlushMode, Line

_at = REGISTERS.offset
_HOLD, _RELEASE = Write(reg.PM_GRAFX, reg.IN_RESET), Write(reg.PM_GRAFX, reg.OUT_OF_RESET)
_INVALIDATE_CACHES = (
    Write(_at("L2TCACTL"), reg.L2T_BUSY.mask),
    Write(_at("SLCACTL"), sum(field.mask for field in reg.SLICE_CACHES)),
)


def _interrupt(line: Line) -> Interrupt:
    status, clear = (reg.interrupt_register(line, name) for name in ("STS", "CLR"))
    progress = [_at("CSD_STATUS"), *(kind.register("CA") for kind in LIST_KINDS)]
    others = progress if line is Line.CORE else []
    return Interrupt(line.name.lower(), status, frozenset({status, clear, *others}))


class V3d:
    name = "v3d"
    registers = REGISTERS
    interrupts = tuple(map(_interrupt, Line))
    forwarding: Mapping[int, int] = {}
    procedures: Mapping[Write, Procedure] = {_HOLD: reset.HOLD, _RELEASE: reset.RELEASE}
    address_bits = page_table.ADDRESS_BITS
    attribute_mask = 0

    def starts_job(self, register: int, value: int) -> bool:
        return register in JOB_KINDS

    def resets(self, register: int, value: int) -> bool:
        return register == reg.PM_GRAFX

    def job_address(self, register: int, written: Mapping[int, int]) -> int:
        address = written.get(JOB_KINDS[register].pointer, 0)
        return address & reg.CODE_MASK if register == reg.COMPUTE_START else address

    def job_kind(self, register: int) -> str:
        return JOB_KINDS[register].name

    def job_results(self, address: int, read: ReadMemory) -> Iterable[tuple[int, int]]:
        return ()

    def completion_interrupt(self, register: int, value: int) -> int | None:
        return JOB_KINDS[register].line if register in JOB_KINDS else None

    def page_table_space(self, register: int) -> int | None:
        return 0 if register in (reg.PT_BASE, reg.SCRATCH_PAGE) else None

    def auditor(self) -> V3dAuditor:
        return V3dAuditor()

    def page_table(self, memory: PageMemory) -> page_table.V3dPageTable:
        return page_table.V3dPageTable(memory)

    def read_page_table(self, device: Device, written: Mapping[int, int]) -> dict[int, PageEntry]:
        if reg.PT_BASE not in written:
            return {}
        return dict(page_table.read_entries(device.read_memory, written[reg.PT_BASE] * PAGE_SIZE))

    def point_at_page_table(self, space: int, root: int) -> Routine:
        """Refused accesses go to the page before the table."""
        frame = root // PAGE_SIZE
        scratch = reg.SCRATCH_FRAME.insert(frame - 1) | reg.SCRATCH_ENABLE.mask
        return [Write(reg.PT_BASE, frame), Write(reg.SCRATCH_PAGE, scratch)]

    def choose_table_format(self, space: int) -> Routine:
        return []

    def flush_translations(self, space: int) -> Routine:
        cache = _at("MMUC_CONTROL")
        return [
            Write(cache, reg.MMUC_ENABLE.mask | reg.MMUC_FLUSH.mask),
            Poll(cache, 0, reg.MMUC_FLUSHING.mask),
            Write(reg.MMU_CTL, reg.MMU_SETTING | reg.TLB_CLEAR.mask),
            Poll(reg.MMU_CTL, 0, reg.TLB_CLEARING.mask),
        ]

    def flush_caches(self) -> Routine:
        control = _at("L2TCACTL")
        return [
            Write(control, reg.COMBINER_FLUSH.mask),
            Poll(control, 0, reg.COMBINER_FLUSH.mask | reg.L2T_BUSY.mask),
            Write(control, reg.L2T_BUSY.mask | reg.L2T_MODE.insert(FlushMode.CLEAN)),
            Poll(control, 0, reg.L2T_BUSY.mask),
        ]

    def reset(self, *, hard: bool) -> Routine:
        """A V3D has one kind of reset, so `hard` makes no difference."""
        return [_HOLD, _RELEASE, Poll(_at("HUB_IDENT0"), reg.IDENTITY["HUB_IDENT0"])]

    def diagnose(self, read_register: Callable[[int], int]) -> Diagnosis | None:
        return diagnose(read_register)


def compute_submission(words: Sequence[int]) -> Routine:
    """Invalidates the caches, which accesses wait for, and starts the job that seven words give."""
    start, *others = (Write(_at(f"CSD_QUEUED_CFG{n}"), word) for n, word in enumerate(words))
    return [*_INVALIDATE_CACHES, *others, start]


def list_submission(job: ControlList) -> Routine:
    """The same for a binning or a render job."""
    routine = [Write(_at("PTB_BPOS"), 0)] if job.kind == BINNING else []
    routine += _INVALIDATE_CACHES
    if job.tile_memory:
        routine.append(Write(_at("CLE_CT0QMA"), job.tile_memory))
        routine.append(Write(_at("CLE_CT0QMS"), job.tile_memory_size))
    if job.tile_state:
        routine.append(Write(_at("CLE_CT0QTS"), job.tile_state | reg.TILE_STATE_SET.mask))
    at = job.kind.register
    return [*routine, Write(at("QBA"), job.start), Write(at("QEA"), job.end)]


def configuration() -> Routine:
    """What a driver sets after a reset, once the MMU knows its page table."""
    routine = [Write(_at("L2TFLSTA"), 0), Write(_at("L2TFLEND"), WORD_MASK)]
    for line, events in reg.EVENTS.items():
        wanted = sum(event.mask for event in events)
        routine.append(Write(reg.interrupt_register(line, "MSK_SET"), WORD_MASK & ~wanted))
        routine.append(Write(reg.interrupt_register(line, "MSK_CLR"), wanted))
    return [
        *routine,
        Write(reg.MMU_CTL, reg.MMU_SETTING),
        Write(_at("MMUC_CONTROL"), reg.MMUC_ENABLE.mask),
    ]
