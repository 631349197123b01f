"""Makes the catalogue's faults happen on a Mali GPU."""

from collections.abc import Callable
from contextlib import suppress

from gpureplay.families.mali import registers as reg
from gpureplay.families.mali.codes import AddressMode, JobCommand, Line, Status
from gpureplay.families.mali.descriptors import ComputeJob, JobHeader, RendererState
from gpureplay_emulator.faults.injector import Options, check_options
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_emulator.mali.address_space import AddressSpace
from gpureplay_emulator.mali.gpu import FLIPPABLE, MaliGpu
from gpureplay_emulator.mali.job_slot import JobSlot
from gpureplay_emulator.memory import BusError
from gpureplay_emulator.shader.translation import AccessError

_LINES = {line.name.lower(): line for line in Line}
_BITS = {"pte-corrupt": 64, "irq-spurious": 32, "register-flip": 32}
_TYPE_TOP_BIT = JobHeader.type.low + JobHeader.type.width - 1
_QUADWORD = 16
_LONGEST_SHADER = 1 << 16


class MaliFaultInjector:
    def __init__(self, gpu: MaliGpu) -> None:
        self._gpu = gpu

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(_EFFECTS)

    @property
    def job_running(self) -> bool:
        return any(slot.active for slot in self._gpu.slots)

    def check(self, spec: FaultSpec) -> None:
        limits = {
            "core": self._gpu.model.cores,
            "bit": _BITS.get(spec.kind, 8),
            "source": 1 << reg.FAULT_SOURCE.width,
        }
        check_options(spec, limits, {"line": _LINES, "register": FLIPPABLE})

    def strike(self, spec: FaultSpec) -> str:
        try:
            return _EFFECTS[spec.kind](self._gpu, Options(spec))
        except AccessError as error:
            return f"nothing, since {error.address:#x} was not mapped"
        except BusError:
            return "nothing, since the page table was already broken"


def _slot(gpu: MaliGpu) -> JobSlot:
    """The slot that runs a job, or else one that has run one."""
    return max(gpu.slots, key=lambda slot: (slot.active, slot.cores))


def _job(gpu: MaliGpu) -> int:
    """The job's address. During a chain's last flush the head is zero, and the tail has it."""
    slot = _slot(gpu)
    return slot.head or slot.read("TAIL_HI") << 32 | slot.read("TAIL_LO")


def _space(gpu: MaliGpu) -> AddressSpace:
    spaces = (_slot(gpu).space, *gpu.spaces)
    return next((s for s in spaces if s.walker.mode != AddressMode.UNMAPPED), spaces[0])


def _shader(gpu: MaliGpu) -> int:
    """The address of the job's shader, or of the job itself if it has none."""
    read, job = _space(gpu).memory.read, _job(gpu)
    with suppress(AccessError):
        state = ComputeJob.read(read, job).renderer_state
        return RendererState.read(read, state).shader or job
    return job


def _nonzero_word(gpu: MaliGpu, options: Options) -> int:
    return options.nonzero_word(gpu.ram, _space(gpu).walker.mapped_pages()) or _job(gpu)


def _flip(gpu: MaliGpu, address: int, bit: int, where: str = "") -> str:
    physical = _space(gpu).walker.leaf(address).physical(address)
    gpu.ram.write(physical, bytes([gpu.ram.read(physical, 1)[0] ^ 1 << bit]))
    return f"bit {bit} of the byte at {address:#x} flipped{where}"


def _take_core_offline(gpu: MaliGpu, options: Options) -> str:
    core = options.number("core", gpu.model.cores, _slot(gpu).cores.bit_length() - 1)
    gpu.power.shaders.cut(1 << core)
    gpu.check_power()
    return f"shader core {core} lost power"


def _corrupt_page_entry(gpu: MaliGpu, options: Options) -> str:
    space = _space(gpu)
    address, bit = options.spec.number("address"), options.spec.number("bit")
    if address is None:
        address = _nonzero_word(gpu, options) if options.seeded else _shader(gpu)
    if bit is None and options.seeded and options.random.random() < 0.5:
        bit = options.random.randrange(64)
    leaf = space.walker.leaf(address)
    if leaf.slot is None:
        return "nothing, since the MMU was using no page table"
    # Linux takes any other invalid entry for a table, and crashes when it unmaps the page.
    entry = 0 if bit is None else leaf.entry ^ 1 << bit
    gpu.ram.write(leaf.slot, entry.to_bytes(8, "little"))
    space.memory.invalidate(address, 1)
    space.fault_source = options.spec.number("source") or 0
    change = "became invalid" if bit is None else f"had bit {bit} flipped"
    return f"the page-table entry for {address:#x} {change}"


def _hang_job(gpu: MaliGpu, options: Options) -> str:
    if options.spec.number("killed"):
        _slot(gpu).write("COMMAND", JobCommand.HARD_STOP)
        return "a watchdog killed the job"
    _slot(gpu).stall()
    return "the job stopped making progress"


def _lose_interrupt(gpu: MaliGpu, options: Options) -> str:
    line = options.line(_LINES, Line.JOB)
    gpu.lines[line].cut = True
    return f"the {line.name} interrupt line stopped reaching the CPU"


def _raise_interrupt(gpu: MaliGpu, options: Options) -> str:
    line = options.line(_LINES, Line.JOB)
    status = reg.REGISTERS.by_bank[reg.Bank.INTERRUPT, line, "RAWSTAT"]
    usual = gpu.slots.index(_slot(gpu)) if line is Line.JOB else 0
    bit = options.spec.number("bit")
    if bit is None:
        bit = options.random.choice(status.fields).low if options.seeded else usual
    gpu.lines[line].signal(1 << bit)
    return f"bit {bit} of {status.name} rose without a cause"


def _jam_flushes(gpu: MaliGpu, _: Options) -> str:
    gpu.caches.stuck = True
    return "flushes stopped finishing"


def _jam_reset(gpu: MaliGpu, options: Options) -> str:
    gpu.control.hard_resets_needed = 1 + (options.spec.number("hard") or 0)
    for slot in gpu.slots:
        slot.stall()
    return "the GPU locked up, beyond a soft reset"


def _refuse_access(gpu: MaliGpu, _: Options) -> str:
    slot = _slot(gpu)
    slot.fail(Status.JOB_BUS_FAULT, slot.head)
    return "the bus answered the job with an error"


def _flip_register(gpu: MaliGpu, options: Options) -> str:
    in_use = [name for name in FLIPPABLE if gpu.peek_register(reg.REGISTERS.offset(name))]
    name = options.spec.name("register") or options.random.choice(in_use or FLIPPABLE)
    bit = options.number("bit", 32)
    gpu.flip_register(name, bit)
    return f"bit {bit} of {name} flipped"


def _corrupt_descriptor(gpu: MaliGpu, options: Options) -> str:
    address = options.spec.number("address")
    if address is not None:
        return _flip(gpu, address, options.number("bit", 8))
    offset = options.number("offset", ComputeJob.SIZE, JobHeader.type.offset)
    where = f", byte {offset} of the job's descriptor"
    return _flip(gpu, _job(gpu) + offset, options.number("bit", 8, _TYPE_TOP_BIT), where)


def _corrupt_shader(gpu: MaliGpu, options: Options) -> str:
    address = options.spec.number("address")
    if address is not None:
        return _flip(gpu, address, options.number("bit", 8))
    start, size = _shader(gpu), _QUADWORD
    with suppress(AccessError):  # Padding follows the code, and no quadword's tag is zero.
        while size < _LONGEST_SHADER and _space(gpu).memory.read(start + size, 1) != b"\0":
            size += _QUADWORD
    offset = options.random.randrange(size)
    return _flip(gpu, start + offset, options.number("bit", 8), f", byte {offset} of the shader")


def _flip_memory(gpu: MaliGpu, options: Options) -> str:
    address = options.spec.number("address")
    if address is None:
        address = _nonzero_word(gpu, options) + options.random.randrange(4)
    return _flip(gpu, address, options.number("bit", 8))


_EFFECTS: dict[str, Callable[[MaliGpu, Options], str]] = {
    "core-offline": _take_core_offline,
    "pte-corrupt": _corrupt_page_entry,
    "job-hang": _hang_job,
    "irq-lost": _lose_interrupt,
    "irq-spurious": _raise_interrupt,
    "flush-stuck": _jam_flushes,
    "reset-stuck": _jam_reset,
    "bus-fault": _refuse_access,
    "register-flip": _flip_register,
    "descriptor-corrupt": _corrupt_descriptor,
    "shader-corrupt": _corrupt_shader,
    "memory-flip": _flip_memory,
}
