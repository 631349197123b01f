"""A `Device` that stands between a driver and the real one, and notes all that passes."""

import random
from collections.abc import Callable, Sequence

from gpureplay.device import Bytes, Device, Pages
from gpureplay.errors import RecordingError
from gpureplay.families.family import Family
from gpureplay.recorder.capture import Capture, Transfer
from gpureplay.recorder.folding import RegisterAccess, TraceEntry, fold
from gpureplay.recorder.memory import MemoryWatcher, join
from gpureplay.recording import actions as act
from gpureplay.recording.limits import MAX_WAIT_NS
from gpureplay.text import format_duration

_WITHOUT_TOP_BITS = bytes(n & 0x3F for n in range(256))
"""Noise made of such bytes is finite in every float format."""


class Tap:
    """Makes submission synchronous: the write that starts a job returns when the job has ended.

    So memory never changes under a dump, and a job's interrupt is its own. The CPU must
    reach GPU memory through this device alone.
    """

    def __init__(
        self, device: Device, family: Family, on_job: Callable[[int], None] | None = None
    ) -> None:
        self._device = device
        self._family = family
        self._on_job = on_job
        self._memory = MemoryWatcher(device, family)
        self._flush_polls = {s.register for s in family.flush_caches() if isinstance(s, act.Poll)}
        self._handlers = frozenset().union(*(line.handler_registers for line in family.interrupts))
        self._registers: dict[int, int] = {}
        self._trace: list[TraceEntry] = []
        self._transfers: list[Transfer] = []
        self._reads: list[tuple[int, bytes]] = []
        self._dump_at = 0
        """Where the next dump belongs: before the writes that prepare the job, but after the
        CPU's last change to memory and after the previous job's interrupt and cache flush."""
        self._jobs = 0
        self._random = random.Random(0)
        self.masked: Sequence[range] = ()
        """A read at these GPU addresses gives noise, which shows where its bytes end up."""
        self.seen: dict[bytes, bytes] = {}
        """What has been transferred. Taps that share this keep one copy of equal weights."""
        self.job_names: list[str] = []
        """For the screen. Whoever knows what the jobs are may list them here, in order."""
        self.until_failure: Capture | None = None
        """What `take` would have given when a job first raised another line than its own."""

    def take(self) -> Capture:
        """All that has happened since the last call."""
        self._end_reads()
        self._dump()
        capture = Capture(fold(self._trace, self._family), self._transfers)
        self._trace, self._transfers, self._dump_at = [], [], 0
        return capture

    def read_register(self, offset: int) -> int:
        value = self._device.read_register(offset)
        self._log(offset, value, is_write=False)
        return value

    def write_register(self, offset: int, value: int) -> None:
        starts_job = self._family.starts_job(offset, value)
        if starts_job:
            self._dump()
        self._device.write_register(offset, value)
        self._registers[offset] = value
        self._log(offset, value, is_write=True)
        if starts_job:
            self._finish_job(self._family.completion_interrupt(offset, value) or 0)

    def read_memory(self, address: int, size: int) -> bytes:
        self._dump()
        data = self._device.read_memory(address, size)
        pieces = list(self._memory.locate(address, data))
        if any(at in addresses for at, _ in pieces for addresses in self.masked):
            data = self._random.randbytes(size).translate(_WITHOUT_TOP_BITS)
            pieces = list(self._memory.locate(address, data))
        self._reads += pieces
        return data

    def write_memory(self, address: int, data: Bytes) -> None:
        self._end_reads()
        self._device.write_memory(address, data)
        self._memory.note_write(address, len(data))
        self._dump_at = len(self._trace)

    def allocate_pages(self, count: int, *, contiguous: bool = False) -> Pages:
        return self._device.allocate_pages(count, contiguous=contiguous)

    def free_pages(self, pages: Pages) -> None:
        self._memory.note_freed(pages.tolist())
        self._device.free_pages(pages)

    def wait_for_interrupt(self, timeout_ns: int) -> int:
        return self._device.wait_for_interrupt(timeout_ns)

    def now_ns(self) -> int:
        return self._device.now_ns()

    def sleep(self, duration_ns: int) -> None:
        self._device.sleep(duration_ns)

    def _log(self, register: int, value: int, *, is_write: bool) -> None:
        self._end_reads()
        self._trace.append(RegisterAccess(self._device.now_ns(), is_write, register, value))
        if register in self._handlers or (register in self._flush_polls and not is_write):
            self._dump_at = len(self._trace)

    def _finish_job(self, line: int) -> None:
        if self._on_job is not None:
            self._on_job(self._jobs)
        began = self._device.now_ns()
        if not (lines := self._device.wait_for_interrupt(MAX_WAIT_NS)):
            raise RecordingError(f"job {self._jobs} runs for over {format_duration(MAX_WAIT_NS)}")
        if lines != 1 << line and self.until_failure is None:
            wait = act.WaitInterrupt(line, self._device.now_ns() - began)
            actions = [*fold(self._trace, self._family), wait]
            self.until_failure = Capture(actions, self._transfers.copy())
        self._jobs += 1

    def _dump(self) -> None:
        """Put what the CPU has done to memory into the trace."""
        if self._memory.changed:
            actions: list[act.Action] = [*self._memory.follow_mappings(self._registers)]
            actions += map(self._add_transfer, self._memory.dump())
            self._trace[self._dump_at : self._dump_at] = actions
            self._dump_at += len(actions)

    def _end_reads(self) -> None:
        """Put the latest reads into the trace, joined up: scattered pages are read one by one."""
        if self._reads:
            self._trace += map(self._add_transfer, join(self._reads, is_write=False))
            self._reads.clear()
            self._dump_at = len(self._trace)

    def _add_transfer(self, transfer: Transfer) -> act.Action:
        """Keep a transfer, and return the action that stands for it."""
        number = len(self._transfers)
        data = self.seen.setdefault(transfer.data, transfer.data)
        self._transfers.append(Transfer(transfer.address, data, transfer.is_write))
        return act.Upload(transfer.address, number) if transfer.is_write else act.CopyOut(number)
