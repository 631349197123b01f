"""A job slot, which works through a chain of job descriptors while the next chain waits."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gpureplay.families.mali import registers as reg
from gpureplay.families.mali.codes import JobCommand, Status
from gpureplay.families.mali.descriptors import (
    DescriptorError,
    JobHeader,
    JobResult,
    JobType,
)
from gpureplay.snapshot import State
from gpureplay_emulator.clock import Clock
from gpureplay_emulator.mali import timing
from gpureplay_emulator.mali.address_space import AddressSpace
from gpureplay_emulator.mali.bank import RegisterBank
from gpureplay_emulator.mali.compute import read_launch, set_clocks
from gpureplay_emulator.mali.control import Caches, GpuControl
from gpureplay_emulator.mali.interrupts import InterruptLine
from gpureplay_emulator.mali.models import Model
from gpureplay_emulator.mali.power import PowerController
from gpureplay_emulator.mali.write_value import write_value
from gpureplay_emulator.shader.batch import ThreadFault
from gpureplay_emulator.shader.dispatch import Dispatch
from gpureplay_emulator.shader.engine import Engine
from gpureplay_emulator.shader.translation import AccessError

_DONE = JobResult.of(status=Status.DONE).pack()
_ACTIVE, _START = Status.ACTIVE, JobCommand.START  # An enum is slow to look a member up in.
_EMULATED_TYPES = (JobType.NULL, JobType.WRITE_VALUE, JobType.CACHE_FLUSH, JobType.COMPUTE)


class JobSlot:
    _STATE = State(
        values="_registers _next_job _stopping _dispatch_began _shader cores refusal",
        must_be_none="dispatch",
    )

    def __init__(
        self,
        number: int,
        model: Model,
        clock: Clock,
        line: InterruptLine,
        power: PowerController,
        caches: Caches,
        control: GpuControl,
        spaces: Sequence[AddressSpace],
        engine: Engine,
    ) -> None:
        self._number = number
        self._model = model
        self._clock = clock
        self._line = line
        self._power = power
        self._caches = caches
        self._control = control
        self._spaces = spaces
        self._engine = engine
        self._registers = RegisterBank()
        self._next_job = 0
        self._stopping = False
        self._dispatch_began = 0
        self._shader = 0
        self.cores = 0
        """A bit for each core that the current chain runs on."""
        self.refusal: str | None = None
        """The instruction or job that the last chain failed on. The hardware would not tell."""
        self.dispatch: Dispatch | None = None

    @property
    def active(self) -> bool:
        return self._registers["STATUS"] == _ACTIVE

    @property
    def queued(self) -> bool:
        return self._registers["COMMAND_NEXT"] == _START

    @property
    def head(self) -> int:
        return self._registers.pair("HEAD")

    @property
    def space(self) -> AddressSpace:
        number = reg.JOB_ADDRESS_SPACE.extract(self._registers["CONFIG"])
        return self._spaces[number % len(self._spaces)]

    def reset(self) -> None:
        self._registers.clear()
        self.dispatch = self.refusal = None

    def read(self, name: str) -> int:
        return self._registers[name]

    def write(self, name: str, value: int) -> None:
        if name != "COMMAND":
            self._registers[name] = value
            self.start_queued()
        elif self.active and value == JobCommand.HARD_STOP:
            self._end_chain(Status.TERMINATED)
        elif self.active and value == JobCommand.SOFT_STOP:
            self._stopping = True

    def flip(self, name: str, bit: int) -> None:
        self._registers[name] ^= 1 << bit

    def start_queued(self) -> None:
        """Start the queued chain, unless one runs or a failure is yet to be acknowledged."""
        if (
            not self.queued
            or self.active
            or reg.JOB_FAILED[self._number].extract(self._line.events)
        ):
            return
        registers = self._registers
        for name in ("HEAD", "AFFINITY"):
            registers.set_pair(name, registers.pair(f"{name}_NEXT"))
        registers.set_pair("HEAD_NEXT", 0)
        registers.update(CONFIG=registers["CONFIG_NEXT"], COMMAND_NEXT=0, STATUS=Status.ACTIVE)
        self._stopping, self.refusal = False, None
        self.cores = registers.pair("AFFINITY") & self._power.usable_cores
        if reg.JOB_ADDRESS_SPACE.extract(registers["CONFIG"]) >= len(self._spaces):
            self._end_chain(Status.JOB_CONFIG_FAULT)
        elif not registers.pair("AFFINITY") & self._power.shaders.present:
            self._end_chain(Status.JOB_AFFINITY_FAULT)
        elif not self.cores:
            self._end_chain(Status.JOB_POWER_FAULT)
        else:
            flush = self._caches.flush() if reg.START_FLUSH.extract(registers["CONFIG"]) else 0
            self._clock.call_in(timing.JOB_START + flush, self._begin_job)

    def check_power(self) -> None:
        if self.active and self.cores & ~self._power.usable_cores:
            self._end_chain(Status.JOB_POWER_FAULT)

    def fail(self, status: Status, pointer: int = 0) -> None:
        result = JobResult.of(status=status, fault_pointer=pointer)
        with suppress(AccessError):
            self.space.memory.write(self.head, result.pack())
        self._end_chain(status)

    def stall(self) -> None:
        """Make no more progress. The chain stays active until it is stopped or the GPU is reset."""
        self._clock.cancel(self._begin_job, self._end_dispatch, self._end_job, self._chain_done)
        self.dispatch = None

    def work_until(self, cycle: int) -> None:
        """Run the shader cores up to a cycle of the GPU's clock."""
        if self.dispatch is not None and not self.dispatch.done:
            self.dispatch.run_until(cycle - self._dispatch_began)
            if self.dispatch.done:
                end = self._dispatch_began + self.dispatch.cycles
                self._clock.call_at(end, self._end_dispatch)

    def _begin_job(self) -> None:
        self._registers.set_pair("TAIL", self.head)
        try:
            header = JobHeader.read_checked(self.space.memory.read, self.head)
            if header.status != Status.NOT_STARTED or header.is_pending:
                raise DescriptorError("it has run before, or has not been given a type")
            if header.type not in _EMULATED_TYPES:
                kind = JobType(header.type).name.lower().replace("_", " ")
                self.refusal = f"{kind} jobs are for drawing, which is not emulated"
            features = self._model.identity[f"JS{self._number}_FEATURES"]
            if self.refusal or not features >> header.type & 1:
                self.fail(Status.JOB_CONFIG_FAULT)
                return
            self._next_job = header.next_job
            if header.type == JobType.COMPUTE:
                self._begin_compute()
            else:
                if header.type == JobType.WRITE_VALUE:
                    write_value(self.space.memory, self.head, self._clock.now, self._control)
                flush = self._caches.flush() if header.type == JobType.CACHE_FLUSH else 0
                self._clock.call_in(flush, self._end_job)
        except DescriptorError as error:
            self.refusal = str(error)
            self.fail(Status.DATA_INVALID_FAULT)
        except AccessError as error:
            self._refused(error)

    def _begin_compute(self) -> None:
        launch, self._shader = read_launch(self.space.memory, self.head, self._model, self._engine)
        cost = partial(timing.round_cycles, self._model.lanes_per_core, self.cores.bit_count())
        self.dispatch = Dispatch(launch, self.space.memory, self._engine, cost, self._show_time)
        self._dispatch_began = self._clock.now
        self._show_time()

    def _show_time(self) -> bool:
        """Tell the shader when its next round begins."""
        assert self.dispatch is not None
        now = self._dispatch_began + self.dispatch.cycles
        set_clocks(self.dispatch.launch, now, self._control.cycle_count_at(now))
        return False

    def _end_dispatch(self) -> None:
        """Schedule the job's end. Its rounds have already run, so jitter can only delay that."""
        took = self._clock.now - self._dispatch_began
        late = max(0, self._clock.with_jitter(took) - took)
        self._clock.call_at(self._clock.now + late, self._end_job)

    def _end_job(self) -> None:
        fault = self.dispatch and self.dispatch.fault
        self.dispatch = None
        try:
            if fault and isinstance(fault.cause, AccessError):
                raise fault.cause
            if fault:
                self._trapped(fault)
                return
            self.space.memory.write(self.head, _DONE)
        except AccessError as error:
            self._refused(error)
            return
        self._registers.set_pair("HEAD", self._next_job)
        if not self._next_job:
            flush = self._caches.flush() if reg.END_FLUSH.extract(self._registers["CONFIG"]) else 0
            self._clock.call_in(flush, self._chain_done)
        elif self._stopping:
            self._end_chain(Status.STOPPED)
        else:
            self._clock.call_in(timing.JOB_DESCRIPTOR, self._begin_job)

    def _chain_done(self) -> None:
        self._end_chain(Status.DONE)

    def _trapped(self, fault: ThreadFault) -> None:
        status, clause = Status.INSTR_INVALID_ENC, fault.block & -16
        if isinstance(fault.cause, int):
            status = Status(fault.cause)
        else:
            self.refusal = f"in the clause at offset {clause:#x}, {fault.cause}"
        self.fail(status, (self._shader + clause) % (1 << 64))

    def _refused(self, error: AccessError) -> None:
        if error.code == Status.JOB_BUS_FAULT:
            self.fail(Status.JOB_BUS_FAULT, error.address)
        else:  # The MMU holds the access back, for the driver to map the page or stop the job.
            self.space.report(error)
            self.stall()

    def _end_chain(self, status: Status) -> None:
        self.stall()
        self._registers["STATUS"] = status
        events = reg.JOB_DONE if status is Status.DONE else reg.JOB_FAILED
        self._line.signal(events[self._number].mask)
        self.start_queued()
