"""A frozen picture of a session, which another thread can draw at leisure."""

from collections.abc import Mapping
from enum import Enum, auto

from attrs import frozen

from gpureplay import Divergence
from gpureplay.replayer.arrays import Array
from gpureplay.replayer.replayer import Stage
from gpureplay_emulator.faults.spec import FaultSpec


class Happening(Enum):
    NOTE = auto()
    FAULT = auto()
    DIVERGENCE = auto()
    RECOVERY = auto()
    FINISH = auto()
    FAILURE = auto()


@frozen
class LogEntry:
    cycle: int
    kind: Happening
    text: str


@frozen
class State:
    position: int
    job: int | None
    cycle: int
    attempt: int
    stage: Stage
    divergences: tuple[Divergence, ...]
    armed: tuple[FaultSpec, ...]
    log: tuple[LogEntry, ...]
    workgroups: tuple[int, int] | None
    """How many of the running job's are done, and how many it has."""
    registers: Mapping[str, int]
    outputs: Mapping[str, Array]

    @property
    def at_divergence(self) -> bool:
        return self.stage is Stage.RESET and bool(self.divergences)

    @property
    def recovering(self) -> bool:
        """From the reset, until the replay is past the action that diverged."""
        if self.stage is Stage.ACTION and self.divergences:
            return self.position <= self.divergences[-1].action
        return self.stage is Stage.RESTORE

    @property
    def done(self) -> bool:
        return self.stage in (Stage.FINISHED, Stage.GAVE_UP)
