"""Follows one run of a program, from inside the kernel driver that serves it."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Protocol

import numpy as np

from gpureplay.device import PAGE_SIZE, Bytes, Device, DirtyPages
from gpureplay.families.family import Family
from gpureplay.recorder.programs.mirror import Mirror, Noise
from gpureplay.recorder.programs.trial import Step
from gpureplay.recorder.tap import Tap
from gpureplay.recording import actions as act


class TrackingDevice(Device, DirtyPages, Protocol):
    """A device that knows which pages were written."""


class Observer(Tap):
    """The device for a driver that runs each job to its end, and that says when it does."""

    _device: TrackingDevice

    def __init__(self, device: TrackingDevice, family: Family, noise: Noise | None = None) -> None:
        super().__init__(device, family)
        self._noise = noise
        self._mirrors: dict[int, Mirror] = {}
        self._mark = self._started_ns = self._line = 0
        self.init: list[act.Action] = []
        self.steps: list[Step] = []
        """Up to the first that failed, since a recording cannot hold the reset after it."""
        self.failed_job: int | None = None

    @property
    def jobs(self) -> int:
        """How many have started."""
        return self._jobs

    def share(self, address: int, physical: int, view: memoryview) -> None:
        """The program gets `view` in place of a new buffer, whose pages are contiguous."""
        self._mirrors[physical] = Mirror(address, physical, view)

    def unshare(self, physical: int) -> None:
        self._mirrors.pop(physical).wipe()

    def before_job(self) -> None:
        self._take_writes()
        self._mark = self._device.mark_pages()

    def job_failed(self) -> None:
        """Call it before the reset."""
        if self.failed_job is not None:
            return
        self.failed_job = self._jobs - 1
        self._add_step({}, failed_ending(self._device, self._family, self._line, self._started_ns))

    def after_job(self) -> None:
        pages = self._device.pages_changed_since(self._mark)
        for run in np.split(pages, np.flatnonzero(np.diff(pages) != PAGE_SIZE) + 1):
            if len(run):
                super().read_memory(int(run[0]), len(run) * PAGE_SIZE)
        shown: dict[int, bool] = {}
        for mirror in self._mirrors.values():
            written = np.zeros_like(mirror.noisy)
            first, last = np.searchsorted(pages, [mirror.physical, mirror.physical + mirror.size])
            written[(pages[first:last] - mirror.physical) // PAGE_SIZE] = True
            read = partial(self._read_pages, mirror)
            shown |= mirror.show_results(written, read, len(self.steps), self._noise)
        if self.failed_job is None:
            self._add_step(shown)
        else:
            self.take()

    def read_memory(self, address: int, size: int) -> bytes:
        self._take_writes()
        return self._device.read_memory(address, size)

    def write_memory(self, address: int, data: Bytes) -> None:
        for mirror in self._mirrors.values():
            if 0 <= address - mirror.physical < mirror.size:
                self._take_writes()
                mirror.show(address - mirror.physical, data)
        super().write_memory(address, data)

    def write_register(self, offset: int, value: int) -> None:
        if self._family.starts_job(offset, value):
            self._line = self._family.completion_interrupt(offset, value) or 0
            self._started_ns = self._device.now_ns()
        super().write_register(offset, value)

    def _finish_job(self, line: int) -> None:
        """The driver waits, and decides when a job has hung."""
        self._jobs += 1

    def _take_writes(self) -> None:
        for mirror in self._mirrors.values():
            for offset, data in mirror.take_writes():
                super().write_memory(mirror.physical + offset, data)

    def _read_pages(self, mirror: Mirror, start: int, end: int) -> bytes:
        return self._device.read_memory(
            mirror.physical + start * PAGE_SIZE, (end - start) * PAGE_SIZE
        )

    def _add_step(self, shown: dict[int, bool], ending: Sequence[act.Action] = ()) -> None:
        capture = self.take()
        actions = capture.actions
        if not self.steps:
            self.init = list(takewhile(lambda action: not isinstance(action, act.Map), actions))
            actions = actions[len(self.init) :]
        memory = (act.Map, act.Unmap, act.Upload, act.CopyOut)
        commands: list[act.Action] = [a for a in actions if not isinstance(a, memory)]
        starts = self._starts(commands)
        if ending:
            commands[starts[-1] + 1 :] = ending
        step = Step(
            job=self._jobs - len(starts),
            unmapped=[a.address for a in actions if isinstance(a, act.Unmap)],
            mapped=[a for a in actions if isinstance(a, act.Map)],
            writes=[transfer for transfer in capture.transfers if transfer.is_write],
            commands=commands,
            results=[transfer for transfer in capture.transfers if not transfer.is_write],
            shown=shown,
            guessed={word for mirror in self._mirrors.values() for word in mirror.take_guesses()},
        )
        self.steps.append(step)

    def _starts(self, commands: Sequence[act.Action]) -> list[int]:
        return [
            index
            for index, action in enumerate(commands)
            if isinstance(action, act.Write)
            and self._family.starts_job(action.register, action.value)
        ]


def failed_ending(device: Device, family: Family, line: int, started_ns: int) -> list[act.Action]:
    """For a job that has just failed: a wait for an end that is not this one."""
    lines = device.wait_for_interrupt(0)
    # A hang has no duration, and a replay need not wait as long as the driver did.
    duration_ns = device.now_ns() - started_ns if lines else 0
    ending: list[act.Action] = [act.WaitInterrupt(line, duration_ns)]
    if lines == 1 << line:
        status = family.interrupts[line].status
        ending.append(act.Check(status, 0, device.read_register(status)))
    return ending
