"""Runs a launch's workgroups in index order, batch by batch, and keeps its time."""

import time
from collections.abc import Callable

import numpy as np

from gpureplay_emulator.keyboard import DeferredInterrupt
from gpureplay_emulator.shader.batch import Batch, ThreadFault, Work
from gpureplay_emulator.shader.engine import Engine
from gpureplay_emulator.shader.events import Probe
from gpureplay_emulator.shader.interpreter import Interpreter
from gpureplay_emulator.shader.launch import Launch
from gpureplay_emulator.shader.rehearsal import Rehearsal, skeleton_of
from gpureplay_emulator.shader.translation import VirtualMemory


class Dispatch:
    """`after_round` is called as each round ends, and gives True to cut `run_until` short."""

    def __init__(
        self,
        launch: Launch,
        memory: VirtualMemory,
        engine: Engine,
        round_cycles: Callable[[Work], int],
        after_round: Callable[[], bool] = lambda: False,
    ) -> None:
        self.launch = launch
        self._memory = memory
        self._engine = engine
        self._round_cycles = round_cycles
        self._after_round = after_round
        self._cut_short = False
        self._interpreter = Interpreter(launch, memory)
        self._batch: Batch | None = None
        self._rehearsal: Rehearsal | None = None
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
        engine, self._cut_short = self._engine, False
        if not engine.stop_inside_rounds:
            self.finish_round()
        if self.cycles > cycle:
            return
        with DeferredInterrupt() as interrupt:
            while self.cycles <= cycle and not self.done and not self._cut_short:
                batch = self._batch or self._next_batch()
                if self._interpreter.busy or not self._run_compiled(batch, interrupt):
                    interrupt.allow()
                    self._interpret(batch, cycle if engine.stop_inside_rounds else None)
                interrupt.deliver()

    def finish_round(self) -> None:
        """Catch up after a stop inside a round, so that the stop changes nothing that follows."""
        if self._batch is not None and self._interpreter.busy:
            self._interpret(self._batch, None)

    def rehearse(self, batch: Batch, probe: Probe) -> bool:
        """Tell of the coming round's accesses, but not of their data, if none of it steers them."""
        if (
            self._rehearsal is None
            and batch.fresh
            and (skeleton := skeleton_of(self.launch.shader.program))
        ):
            self._rehearsal = Rehearsal(self.launch, skeleton, self._memory)
        if self._rehearsal:
            self._rehearsal.run_round(batch, probe)
        return self._rehearsal is not None

    def _next_batch(self) -> Batch:
        launch = self.launch
        groups = min(launch.batch_groups, launch.groups - self.groups_done)
        self._batch = Batch(self.groups_done, groups, launch.group_size, launch.shader.machine)
        return self._batch

    def _run_compiled(self, batch: Batch, interrupt: DeferredInterrupt) -> bool:
        """Run a whole round in compiled code, or else begin it in the interpreter."""
        launch, engine = self.launch, self._engine
        probe = engine.observer.probe_for(self, batch)
        if probe is None and not self._memory.thrashing:
            threads_left = (launch.groups - self.groups_done) * launch.group_size
            if code := engine.code_for(launch.shader, threads_left):
                interrupt.defer()
                began = time.perf_counter()
                work = code.run_round(launch, batch, self._memory, engine.host_threads)
                engine.shaders.note_time(launch.shader, time.perf_counter() - began)
                self._end_round(batch, work)
                return True
        self._interpreter.begin_round(batch, probe)
        return False

    def _interpret(self, batch: Batch, stop: int | None) -> None:
        interpreter, began = self._interpreter, time.perf_counter()
        with np.errstate(all="ignore"):
            while interpreter.busy and (stop is None or self.cycles <= stop):
                interpreter.step()
                if stop is not None:
                    self.cycles = self.progress
        if self._engine.may_compile:
            self._engine.shaders.note_time(self.launch.shader, time.perf_counter() - began)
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
        self._cut_short = self._after_round()
        self._engine.observer.round_ends(self, work)
