"""What a GPU family supplies to make faults happen."""

from random import Random
from typing import Protocol

from gpureplay_emulator.faults.spec import FaultSpec


class Saboteur(Protocol):
    """Acts on one emulated GPU."""

    @property
    def kinds(self) -> tuple[str, ...]:
        """Those that apply to this hardware, besides jitter and preemption."""
        ...

    @property
    def job_running(self) -> bool: ...

    def check(self, spec: FaultSpec) -> None:
        """Raise `InputError` if an option names what this GPU does not have."""
        ...

    def strike(self, spec: FaultSpec) -> str:
        """Make the fault happen now, and say what it did."""
        ...


class Choices:
    """A fault's options, with what is not given drawn from its seed."""

    def __init__(self, spec: FaultSpec) -> None:
        self.spec = spec
        self.seeded = spec.number("seed") is not None
        """Without a seed, a kind that has a textbook case takes that."""
        self.random = Random(f"{spec.kind} {spec.number('seed')}")

    def number(self, key: str, below: int, usual: int | None = None) -> int:
        given = self.spec.number(key)
        if given is not None:
            return given
        return self.random.randrange(below) if self.seeded or usual is None else usual
