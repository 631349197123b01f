"""The whole Mali GPU, behind the `Device` protocol."""

from collections.abc import Sequence
from typing import Protocol

from gpureplay.families.mali.codes import Line
from gpureplay.families.mali.registers import ADDRESS_SPACES, JOB_SLOTS, REGISTERS, Bank
from gpureplay.families.registers import WORD_MASK, Access
from gpureplay.snapshot import State
from gpureplay_emulator.board import EmulatedGpu
from gpureplay_emulator.mali.address_space import AddressSpace
from gpureplay_emulator.mali.control import Caches, GpuControl
from gpureplay_emulator.mali.interrupts import InterruptLine
from gpureplay_emulator.mali.job_slot import JobSlot
from gpureplay_emulator.mali.models import Model
from gpureplay_emulator.mali.power import PowerController
from gpureplay_emulator.memory import PhysicalMemory
from gpureplay_emulator.shader.engine import Engine

_SETTINGS: dict[str | None, list[str]] = {
    Bank.INTERRUPT: ["MASK"],
    Bank.JOB_SLOT: [
        *("HEAD_LO", "HEAD_HI", "AFFINITY_LO", "AFFINITY_HI", "CONFIG"),
        *("HEAD_NEXT_LO", "HEAD_NEXT_HI", "AFFINITY_NEXT_LO", "AFFINITY_NEXT_HI", "CONFIG_NEXT"),
    ],
    Bank.ADDRESS_SPACE: [
        *("TRANSTAB_LO", "TRANSTAB_HI", "TRANSCFG_LO", "TRANSCFG_HI"),
        *("MEMATTR_LO", "MEMATTR_HI", "LOCKADDR_LO", "LOCKADDR_HI"),
    ],
}
FLIPPABLE = [
    r.name for r in REGISTERS.by_name.values() if r.name_in_bank in _SETTINGS.get(r.bank, ())
]
"""The registers that store a setting."""

_READABLE, _WRITABLE = (
    {
        r.offset: (r.bank, r.index, r.name_in_bank or r.name)
        for r in REGISTERS.by_offset.values()
        if r.access is not forbidden
    }
    for forbidden in (Access.WRITE_ONLY, Access.READ_ONLY)
)
_AWAKE_IN_RESET = {None, Bank.INTERRUPT}
_JOB_IRQ_CLEAR = REGISTERS.offset("JOB_IRQ_CLEAR")
_JOB_IRQ_JS_STATE = REGISTERS.offset("JOB_IRQ_JS_STATE")


class _Block(Protocol):
    def reset(self) -> None: ...

    def read(self, name: str) -> int: ...

    def write(self, name: str, value: int) -> None: ...


class MaliGpu(EmulatedGpu):
    _STATE = State(values="_slot_state", parts="lines caches power spaces slots control")

    def __init__(self, model: Model, ram: PhysicalMemory, engine: Engine) -> None:
        super().__init__(ram, engine)
        self.model = model
        clock = self.clock
        self.lines = lines = {line: InterruptLine() for line in Line}
        self.caches = caches = Caches()
        self.power = PowerController(model, clock, lines[Line.GPU], self.check_power)
        self.spaces = [
            AddressSpace(n, ram, clock, lines[Line.MMU], caches) for n in range(ADDRESS_SPACES)
        ]
        self.control = GpuControl(model, clock, lines[Line.GPU], caches, self._reset)
        blocks = lines[Line.JOB], self.power, caches, self.control, self.spaces
        self.slots = [JobSlot(n, model, clock, *blocks, engine) for n in range(JOB_SLOTS)]
        self._slot_state = 0
        self._banks: dict[str | None, Sequence[_Block]] = {
            None: [self.control],
            Bank.INTERRUPT: [lines[line] for line in sorted(Line)],
            Bank.POWER: list(self.power.domains.values()),
            Bank.JOB_SLOT: self.slots,
            Bank.ADDRESS_SPACE: self.spaces,
        }

    @property
    def raised_lines(self) -> int:
        raised = 0
        for line, block in self.lines.items():
            if block.raised:
                raised |= 1 << line
        return raised

    def peek_register(self, offset: int) -> int:
        if offset == _JOB_IRQ_JS_STATE:
            return self._slot_state
        if (route := _READABLE.get(offset)) is None:
            return 0
        bank, index, name = route
        return int(self._banks[bank][index].read(name))

    def poke_register(self, offset: int, value: int) -> None:
        if route := _WRITABLE.get(offset):
            bank, index, name = route
            if not self.control.resetting or bank in _AWAKE_IN_RESET:
                self._banks[bank][index].write(name, value & WORD_MASK)
        if offset == _JOB_IRQ_CLEAR:
            self._acknowledge_jobs()

    def flip_register(self, name: str, bit: int) -> None:
        """Upset one of the `FLIPPABLE` registers, with none of a write's side effects."""
        register = REGISTERS.by_name[name]
        block = self._banks[register.bank][register.index]
        assert isinstance(block, InterruptLine | JobSlot | AddressSpace)
        block.flip(register.name_in_bank, bit)

    def check_power(self) -> None:
        for slot in self.slots:
            slot.check_power()

    def _is_working(self) -> bool:
        first, second, third = self.slots  # Asked at every register access, so with no loop.
        return (first.dispatch or second.dispatch or third.dispatch) is not None

    def _work_until(self, cycle: int) -> None:
        for slot in self.slots:
            if slot.dispatch:
                slot.work_until(cycle)

    def _acknowledge_jobs(self) -> None:
        self._slot_state = 0
        for number, slot in enumerate(self.slots):
            slot.start_queued()
            self._slot_state |= slot.active << number | slot.queued << 16 + number

    def _reset(self) -> None:
        self.clock.cancel_all()
        self.caches.reset()
        self._slot_state = 0
        for blocks in self._banks.values():
            for block in blocks:
                block.reset()
