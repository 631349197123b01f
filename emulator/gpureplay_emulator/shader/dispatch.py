"""Runs a launch's workgroups in index order, batch by batch, and keeps its time."""

import time
from collections.abc import Callable

import numpy as np

from gpureplay_emulator.shader.batch import Batch, ThreadFault, Work
from gpureplay_emulator.shader.engine import Engine
from gpureplay_emulator.shader.interpreter import Interpreter
from gpureplay_emulator.shader.launch import Launch
from gpureplay_emulator.shader.translation import VirtualMemory


class Dispatch:
    def __init__(
        self,
        launch: Launch,
        memory: VirtualMemory,
        engine: Engine,
        round_cycles: Callable[[Work], int],
    ) -> None:
        self.launch = launch
        self._memory = memory
        self._engine = engine
        self._round_cycles = round_cycles
        self._interpreter = Interpreter(launch, memory)
        self._batch: Batch | None = None
        self._round_began = 0
        self.cycles = 0
        """How far into the job the work done so far reaches."""
        self.groups_done = 0
        self.done = False
        self.work = Work()
        """Of the finished rounds."""
        self.fault: ThreadFault | None = None

    def run_until(self, cycle: int) -> None:
        """Run every round that starts by `cycle`, counted from the start of the job."""
        launch = self.launch
        while self.cycles <= cycle and not self.done:
            groups_left = launch.groups - self.groups_done
            if self._batch is None:
                groups = min(launch.batch_groups, groups_left)
                self._batch = Batch(self.groups_done, groups, launch.group_size)
            compiled = None
            if not self._interpreter.busy and not self._memory.thrashing:
                compiled = self._engine.compiled(launch.shader, groups_left * launch.group_size)
            if compiled:
                work = compiled.run_round(launch, self._batch, self._memory, self._engine.threads)
                self._end_round(self._batch, work)
                self._engine.note_compiled(work)
            else:
                self._interpret(self._batch, cycle)

    def _interpret(self, batch: Batch, cycle: int) -> None:
        interpreter, began = self._interpreter, time.perf_counter()
        if not interpreter.busy:
            interpreter.begin_round(batch)
        with np.errstate(all="ignore"):
            while interpreter.busy and self.cycles <= cycle:
                interpreter.step()
                if self._engine.stop_inside_rounds:
                    self.cycles = self._round_began + self._round_cycles(interpreter.work)
        self._engine.note_interpreted(self.launch.shader, time.perf_counter() - began)
        if not interpreter.busy:
            self._end_round(batch, interpreter.work)

    def _end_round(self, batch: Batch, work: Work) -> None:
        self.work.add(work)
        if self._engine.on_round:
            self._engine.on_round(work)
        self.cycles = self._round_began = self._round_began + self._round_cycles(work)
        if batch.end_round():
            self._batch = None
            self.groups_done += batch.groups
            self.fault = batch.fault
            self.done = batch.fault is not None or self.groups_done == self.launch.groups
