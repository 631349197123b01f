"""Runs a launch's workgroups in index order, batch by batch, and keeps its time."""

from collections.abc import Callable

import numpy as np

from gpureplay_emulator.shader.interpreter import Interpreter
from gpureplay_emulator.shader.launch import Launch, ThreadFault, Work
from gpureplay_emulator.shader.translation import VirtualMemory


class Dispatch:
    def __init__(
        self, launch: Launch, memory: VirtualMemory, batch_cycles: Callable[[Work], int]
    ) -> None:
        self.launch = launch
        self._batch_cycles = batch_cycles
        self._interpreter = Interpreter(launch, memory)
        self._cycles_before_batch = 0
        self.cycles = 0
        """How far into the job the work done so far reaches."""
        self.groups_done = 0
        self.work = Work()
        """Of the finished batches."""
        self.fault: ThreadFault | None = None

    @property
    def done(self) -> bool:
        return self.fault is not None or self.groups_done == self.launch.groups

    def run_until(self, cycle: int) -> None:
        """Run every block that starts by `cycle`, counted from the start of the job."""
        interpreter = self._interpreter
        with np.errstate(all="ignore"):
            while self.cycles <= cycle and not self.done:
                groups = min(self.launch.batch_groups, self.launch.groups - self.groups_done)
                if not interpreter.busy:
                    interpreter.begin(self.groups_done, groups)
                while interpreter.busy and self.cycles <= cycle:
                    interpreter.step()
                    self.cycles = self._cycles_before_batch + self._batch_cycles(interpreter.work)
                if not interpreter.busy:
                    self._cycles_before_batch = self.cycles
                    self.groups_done += groups
                    self.work.add(interpreter.work)
                    self.fault = interpreter.fault
