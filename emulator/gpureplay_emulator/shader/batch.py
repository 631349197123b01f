"""A batch of workgroups between two rounds, in the form that both executors pick up from.

In a round, each ready thread runs until it ends, faults, reaches a barrier, or jumps backwards
after `quantum` issue slots. That rule looks at one thread alone, so every executor, on any number
of host threads, ends a round in the same state.
"""

import numpy as np
from attrs import define, frozen

from gpureplay_emulator.shader.arithmetic import Lanes
from gpureplay_emulator.shader.ir import Machine

ENDED, READY, AT_BARRIER = range(3)
STATE_BITS = 2

_ROUND_ISSUES = 1 << 24
_LONGEST_QUANTUM = 8192


def resume_code(block: int, state: int) -> int:
    return block << STATE_BITS | state


@define
class Work:
    """Sums over threads, except for `longest`."""

    issues: int = 0
    instructions: int = 0
    traffic: int = 0
    """Bytes loaded or stored."""
    stored: int = 0
    longest: int = 0
    """The most issue slots that any one thread took, summed over rounds."""

    def add(self, other: "Work") -> None:
        self.issues += other.issues
        self.instructions += other.instructions
        self.traffic += other.traffic
        self.stored += other.stored
        self.longest += other.longest


@frozen
class ThreadFault:
    thread: int
    """Its index in the job: workgroups in order, and in each the threads in order."""
    block: int
    cause: object
    """An `AccessError`, or the cause of a `Trap`."""


class Batch:
    def __init__(self, first_group: int, groups: int, group_size: int, machine: Machine) -> None:
        self._warp = warp = machine.warp
        self.first_group = first_group
        self.groups = groups
        self.first_thread = first_group * group_size
        self.threads = groups * group_size
        self.quantum = min(_LONGEST_QUANTUM, _ROUND_ISSUES * warp // self.threads)
        self.fresh = True
        """Before the first round, every thread is ready at the program's entry."""
        self.resume = np.zeros(self.threads, np.int64)
        """A `resume_code` for each thread."""
        self.registers = np.empty((self.threads // warp, machine.registers * warp), np.uint32)
        """The live registers of the threads that have paused: a row for each warp."""
        self.fault: ThreadFault | None = None
        """That of the lowest thread that has faulted."""
        self.states: int | None = None
        """The bits of all the threads' states after a round, if its executor has gathered them."""
        self.context = b""
        """What compiled code starts each round from."""

    def move_on(self) -> None:
        """Become the next batch of the same size, once all threads have ended."""
        self.first_group += self.groups
        self.first_thread += self.threads
        self.fresh = True

    def cells(self, lanes: Lanes, register: int) -> tuple[Lanes, Lanes | int]:
        """Where a register of some threads lies in `registers`."""
        if self._warp == 1:
            return lanes, register
        return lanes // self._warp, register * self._warp + lanes % self._warp

    def note_fault(self, lane: int, block: int, cause: object) -> None:
        if self.fault is None or self.first_thread + lane < self.fault.thread:
            self.fault = ThreadFault(self.first_thread + lane, block, cause)

    def end_round(self) -> bool:
        """Open the barriers once no thread is on its way to one. Return whether all have ended."""
        states, self.states, self.fresh = self.states, None, False
        states = int(np.bitwise_or.reduce(self.resume)) if states is None else states
        if states and not states & READY:
            self.resume[self.resume != ENDED] ^= AT_BARRIER ^ READY
        return not states
