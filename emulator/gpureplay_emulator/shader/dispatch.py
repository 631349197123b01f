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
        engine.observer.dispatch_begins(self)

    @property
    def progress(self) -> int:
        """Like `cycles`, but it always counts the blocks of an unfinished round."""
        return self._round_began + self._round_cycles(self._interpreter.work)

    def run_until(self, cycle: int) -> None:
        """Run every round that starts by `cycle`, counted from the start of the job."""
        launch, engine = self.launch, self._engine
        if not engine.stop_inside_rounds:
            self.finish_round()
        while self.cycles <= cycle and not self.done:
            groups_left = launch.groups - self.groups_done
            if self._batch is None:
                groups = min(launch.batch_groups, groups_left)
                self._batch = Batch(
                    self.groups_done, groups, launch.group_size, launch.shader.lockstep
                )
            if not self._interpreter.busy:
                probe = engine.observer.probe_for(self, self._batch)
                compiled = None
                if probe is None and not self._memory.thrashing:
                    threads = groups_left * launch.group_size
                    compiled = engine.compiled(launch.shader, threads, self._memory.ram.in_use)
                if compiled:
                    work = compiled.run_round(launch, self._batch, self._memory, engine.threads)
                    self._end_round(self._batch, work)
                    engine.note_compiled(work)
                    continue
                self._interpreter.begin_round(self._batch, probe)
            self._interpret(self._batch, cycle if engine.stop_inside_rounds else None)

    def finish_round(self) -> None:
        """Catch up after a stop inside a round, so that the stop changes nothing that follows."""
        if self._batch is not None and self._interpreter.busy:
            self._interpret(self._batch, None)

    def _interpret(self, batch: Batch, stop: int | None) -> None:
        interpreter, began = self._interpreter, time.perf_counter()
        with np.errstate(all="ignore"):
            while interpreter.busy and (stop is None or self.cycles <= stop):
                interpreter.step()
                if stop is not None:
                    self.cycles = self.progress
        self._engine.note_interpreted(self.launch.shader, time.perf_counter() - began)
        if not interpreter.busy:
            work, interpreter.work = interpreter.work, Work()
            self._end_round(batch, work)

    def _end_round(self, batch: Batch, work: Work) -> None:
        self.work.add(work)
        self.cycles = self._round_began = self._round_began + self._round_cycles(work)
        if batch.end_round():
            self.groups_done += batch.groups
            self.fault = batch.fault
            groups_left = self.launch.groups - self.groups_done
            self.done = batch.fault is not None or not groups_left
            if self.done or groups_left < batch.groups:
                self._batch = None
            else:
                batch.move_on()  # New arrays would cost a tenth of a short round.
        self._engine.observer.round_ends(self, work)
