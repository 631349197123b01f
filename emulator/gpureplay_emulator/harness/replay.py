"""A replayer on an emulated GPU of its own, with faults armed around it."""

from collections.abc import Iterable

from attrs import frozen

from gpureplay.recording.model import Recording
from gpureplay.replayer.arrays import Inputs
from gpureplay.replayer.events import Event
from gpureplay.replayer.replayer import Replayer
from gpureplay_emulator.devices import create_device
from gpureplay_emulator.faults.catalogue import KINDS
from gpureplay_emulator.faults.spec import FaultSpec


@frozen
class Strike:
    """A fault that has happened."""

    spec: FaultSpec
    job: int
    attempt: int
    cycle: int
    effect: str


class EmulatedReplayer(Replayer):
    """The faults act on the hardware alone: the replayer underneath is never told of them."""

    def __init__(
        self,
        recording: Recording,
        weights: Inputs | None = None,
        *,
        gpu: str | None = None,
        faults: Iterable[str] = (),
        executor: str | None = None,
    ) -> None:
        self.gpu = create_device(gpu or recording.gpu, executor=executor)
        super().__init__(recording, self.gpu, weights)
        self.armed: list[FaultSpec] = []
        self.strikes: list[Strike] = []
        for text in faults:
            self.inject(text)

    @property
    def cycles(self) -> int:
        """Since power-on."""
        return self.gpu.cycles

    def inject(self, fault: str) -> FaultSpec:
        """Arm a fault, such as "job-hang@job=3". If that job is running, it strikes at once."""
        spec = FaultSpec.parse(fault)
        jobs = self.recording.jobs
        spec.check_job(len(jobs))
        self.armed.append(spec)
        if jobs[spec.job].start < self.position < jobs[spec.job].end:
            self._strike(spec)
        return spec

    def step(self, budget_ns: int | None = None) -> Event:
        event = super().step(budget_ns)
        if event is Event.ACTION_DONE:
            for spec in self.armed.copy():
                if self.recording.jobs[spec.job].start == self.position - 1:
                    self._strike(spec)
        return event

    def _strike(self, spec: FaultSpec) -> None:
        slot = next((slot for slot in self.gpu.slots if slot.active), None)
        if slot is None:
            return
        self.armed.remove(spec)
        effect = KINDS[spec.kind].strike(self.gpu, slot, **dict(spec.options))
        self.strikes.append(Strike(spec, spec.job, self.attempt, self.cycles, effect))
        if spec.persistent:
            self.armed.append(spec)
