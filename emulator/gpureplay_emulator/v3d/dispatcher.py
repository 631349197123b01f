"""The compute shader dispatcher, which runs one job while the next waits in its registers."""

from contextlib import suppress

from gpureplay.families.v3d import registers as reg
from gpureplay.families.v3d.config import ComputeConfig
from gpureplay.snapshot import State
from gpureplay_emulator.clock import Clock
from gpureplay_emulator.shader.batch import ThreadFault
from gpureplay_emulator.shader.dispatch import Dispatch
from gpureplay_emulator.shader.engine import Engine
from gpureplay_emulator.shader.translation import AccessError
from gpureplay_emulator.v3d import timing
from gpureplay_emulator.v3d.caches import Caches
from gpureplay_emulator.v3d.compute import read_launch
from gpureplay_emulator.v3d.interrupts import InterruptController
from gpureplay_emulator.v3d.mmu import Mmu
from gpureplay_emulator.v3d.register_block import RegisterBlock

QUEUED = [f"CSD_QUEUED_CFG{n}" for n in range(7)]
_CURRENT = [f"CSD_CURRENT_CFG{n}" for n in range(7)]


class Dispatcher(RegisterBlock):
    NAMES = ("CSD_STATUS", *QUEUED, *_CURRENT)
    _STATE = State(values="active queued completed fault _began", must_be_none="dispatch")

    def __init__(
        self, clock: Clock, core: InterruptController, mmu: Mmu, caches: Caches, engine: Engine
    ) -> None:
        self._clock = clock
        self._core = core
        self._mmu = mmu
        self._caches = caches
        self._engine = engine
        self._began = 0
        self.fault: ThreadFault | None = None
        """Why the last job to hang did. No register says so, and a reset does not clear it."""
        super().__init__()

    @property
    def config(self) -> ComputeConfig:
        """The configuration of the running job, or else of the last one."""
        return ComputeConfig.unpack([self._values[name] for name in _CURRENT])

    def reset(self) -> None:
        super().reset()
        self.active = self.queued = False
        self.completed = 0
        self.dispatch: Dispatch | None = None

    def read(self, name: str) -> int:
        if name == "CSD_CURRENT_CFG4" and self.dispatch and (groups := self.dispatch.launch.groups):
            # Linux resets a long job unless this, its batches, has changed since the last look.
            return super().read(name) * (groups - self.dispatch.groups_done) // groups
        if name != "CSD_STATUS":
            return super().read(name)
        status = reg.HAS_QUEUED.insert(self.queued) | reg.HAS_CURRENT.insert(self.active)
        return status | reg.COMPLETED.insert(self.completed % 256)

    def write(self, name: str, value: int) -> None:
        super().write(name, value)
        self.queued |= name == "CSD_QUEUED_CFG0"
        self._start_queued()

    def stall(self) -> None:
        """Make no more progress. The job stays current until the GPU is reset."""
        self._clock.cancel(self._begin, self._end_dispatch, self._end_job)
        self.dispatch = None
        self._mmu.end_job()

    def work_until(self, cycle: int) -> None:
        if self.dispatch is not None and not self.dispatch.done:
            self.dispatch.run_until(cycle - self._began)
            if self.dispatch.done:
                self._clock.call_at(self._began + self.dispatch.cycles, self._end_dispatch)

    def _report_strays(self) -> bool:
        """Return whether the last round had refused accesses, and schedule the MMU's report."""
        if self.dispatch is None or not self._mmu.strays.pending:
            return False
        self._mmu.strays.end_round()
        self._clock.call_at(self._began + self.dispatch.cycles, self._mmu.report_strays)
        return True

    def _start_queued(self) -> None:
        if self.queued and not self.active:
            self.active, self.queued, self.fault = True, False, None
            for current, queued in zip(_CURRENT, QUEUED, strict=True):
                self._values[current] = self.read(queued)
            self._clock.call_in(timing.DISPATCH, self._begin)

    def _begin(self) -> None:
        if self._caches.busy:
            if not self._caches.stuck:
                self._clock.call_in(timing.DISPATCH, self._begin)
            return
        memory, config = self._mmu.memory, self.config
        memory.uniform_pages.clear()
        with suppress(AccessError):
            memory.uniform_page(config.uniforms)
        self._began = self._clock.now
        launch, timer = read_launch(memory, config, self._engine), timing.round_time
        self._mmu.begin_job(config.batches)
        self.dispatch = Dispatch(launch, memory, self._engine, timer, self._report_strays)

    def _end_dispatch(self) -> None:
        """Schedule the job's end. Its rounds have already run, so jitter can only delay that."""
        took = self._clock.now - self._began
        self._clock.call_at(self._began + max(took, self._clock.with_jitter(took)), self._end_job)

    def _end_job(self) -> None:
        self.fault = self.dispatch.fault if self.dispatch else None
        self.dispatch = None
        self._mmu.memory.uniform_pages.clear()
        self._mmu.end_job()
        if self.fault is None:
            self.active, self.completed = False, self.completed + 1
            self._core.signal(reg.COMPUTE_DONE.mask)
            self._start_queued()
        elif isinstance(self.fault.cause, AccessError):
            self._mmu.report(self.fault.cause)
