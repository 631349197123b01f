"""Static checks that a recording must pass before it touches a device."""

import weakref
from collections import Counter
from collections.abc import Sized
from itertools import pairwise
from typing import assert_never

from gpureplay.device import PAGE_SIZE
from gpureplay.errors import RecordingError
from gpureplay.families.family import Permission, UnsafeAccessError
from gpureplay.families.registers import WORD_MASK, Access
from gpureplay.recording import actions as act
from gpureplay.recording.limits import (
    MAX_ACTIONS,
    MAX_MAPPINGS,
    MAX_MEMORY,
    MAX_TRAFFIC,
    MAX_WAIT_NS,
)
from gpureplay.recording.model import Phase, Recording, Role
from gpureplay.replayer.ranges import Ranges
from gpureplay.text import format_duration, format_size

_peaks: dict[int, int] = {}
"""For each recording that has passed, by its id. Recordings never change, and hash slowly."""


def verify(recording: Recording, *, max_memory: int = MAX_MEMORY) -> int:
    """Return the most bytes that the recording maps at once, or raise `RecordingError`."""
    if _peaks.get(id(recording), max_memory + 1) <= max_memory:
        return _peaks[id(recording)]
    _check_tables(recording)
    walk = _Walk(recording, max_memory)
    walk.visit_all()
    walk.finish()
    _peaks[id(recording)] = walk.peak_mapped
    weakref.finalize(recording, _peaks.pop, id(recording), None)
    return walk.peak_mapped


class _RuleError(Exception):
    pass


def _check_tables(recording: Recording) -> None:
    if len(recording.actions) > MAX_ACTIONS:
        raise RecordingError(f"it has more than the limit of {MAX_ACTIONS:,} actions")
    if sum(buffer.size for buffer in recording.buffers) > MAX_MEMORY:
        raise RecordingError(
            f"its buffers add up to more than the limit of {format_size(MAX_MEMORY)}"
        )
    if not 0 <= recording.setup_start <= recording.run_start <= len(recording.actions):
        raise RecordingError("its phases are out of order")
    names = Counter(name for b in recording.buffers for name in {b.name, b.alias or b.name})
    for buffer in recording.buffers:
        label = f"buffer '{buffer.name}'"
        if not buffer.name or names[buffer.name] > 1 or names[buffer.alias or ""] > 1:
            raise RecordingError(f"{label} needs a name of its own")
        if buffer.tensor_size > buffer.size or 0 in (buffer.shape or ()):
            raise RecordingError(f"{label}, {buffer.type_text}, does not fit {buffer.size:,} bytes")
        if buffer.default is not None and (
            buffer.default >= len(recording.dumps)
            or recording.dumps[buffer.default].size > buffer.size
        ):
            raise RecordingError(f"{label} has no default that fits it")
    end = recording.setup_start
    for number, job in enumerate(recording.jobs):
        if not end <= job.start < job.end <= len(recording.actions):
            raise RecordingError(f"job {number} does not lie between its neighbours")
        end = job.end


def _check_index(index: int, table: Sized, what: str) -> None:
    if index >= len(table):
        raise _RuleError(f"there is no {what} {index}")


class _Walk:
    """Follows the mappings and register values from action to action."""

    def __init__(self, recording: Recording, max_memory: int) -> None:
        self._recording = recording
        self._family = recording.chip.family
        self._max_memory = max_memory
        self._auditor = self._family.auditor()
        self._mappings: Ranges[act.Map] = Ranges()
        self._mapped = self._maps_made = self._traffic = self._waited_ns = 0
        self._written: dict[int, int] = {}
        self._saved: set[int] = set()
        self._jobs: list[tuple[int, int]] = []
        self._copied: set[int] = set()
        self._before_run: list[act.Map] | None = None
        self._phase = Phase.INIT
        self.peak_mapped = 0

    def visit_all(self) -> None:
        recording, auditor = self._recording, self._auditor
        edges = 0, recording.setup_start, recording.run_start, len(recording.actions)
        passed: set[int] = set()  # The ids of checks. Most actions are the same few checks again.
        for self._phase, (start, end) in zip(Phase, pairwise(edges), strict=True):
            if self._phase is Phase.RUN and start < end:
                self._before_run = list(self._mappings)
            try:
                for index, action in enumerate(recording.actions[start:end], start):
                    if type(action) is act.Check:
                        if id(action) in passed and not auditor.in_reset:
                            auditor.read(action.register, action.value)
                            continue
                        passed.add(id(action))
                    self._visit(index, action)
            except (_RuleError, UnsafeAccessError) as error:
                raise RecordingError(f"action {index} is unsafe: {error}") from None

    def _visit(self, index: int, action: act.Action) -> None:
        if self._auditor.in_reset and self._phase is not Phase.INIT:
            raise _RuleError("the init phase has left the GPU in reset, with no page table yet")
        match action:
            case act.Write(register, value):
                self._write(index, register, value)
            case act.WriteSaved(register, source):
                self._write_saved(register, source)
            case act.Check(register, value, mask):
                self._read(register, value, mask)
            case act.Poll(register, value, mask, duration_ns):
                self._read(register, value, mask)
                self._wait(duration_ns)
            case act.Save(register):
                self._read(register, 0, 0)
                self._saved.add(register)
            case act.WaitInterrupt(line, duration_ns):
                _check_index(line, self._family.interrupts, "interrupt line")
                self._wait(duration_ns)
            case act.Map():
                self._map(action)
            case act.Unmap(address):
                self._unmap(address)
            case act.Upload(address, dump):
                _check_index(dump, self._recording.dumps, "dump")
                self._check_mapped("the upload", address, self._recording.dumps[dump].size)
            case act.SetPageTable(space):
                self._auditor.set_page_table(space)
            case act.CopyIn(buffer) | act.CopyOut(buffer):
                self._copy(buffer, inward=isinstance(action, act.CopyIn))
            case _:
                assert_never(action)

    def finish(self) -> None:
        if self._jobs != [(job.start, job.address) for job in self._recording.jobs]:
            raise RecordingError("its list of jobs does not match the jobs that its actions start")
        if self._before_run is not None and self._before_run != list(self._mappings):
            raise RecordingError("its run phase leaves the mappings changed, so it cannot repeat")
        self._audit_second_run()
        for index, buffer in enumerate(self._recording.buffers):
            if index not in self._copied:
                raise RecordingError(f"buffer '{buffer.name}' is never copied")

    def _audit_second_run(self) -> None:
        """It begins with the registers as the first left them, and so does every later one."""
        try:
            for action in self._recording.actions[self._recording.run_start :]:
                if type(action) is act.Write:
                    self._auditor.write(action.register, action.value)
        except UnsafeAccessError as error:
            raise RecordingError(f"its run phase is unsafe when it repeats: {error}") from None

    def _wait(self, duration_ns: int) -> None:
        self._waited_ns += duration_ns
        if self._waited_ns > MAX_WAIT_NS:
            took, limit = format_duration(self._waited_ns), format_duration(MAX_WAIT_NS)
            raise _RuleError(f"by then it waits for {took}, and the limit is {limit} of GPU time")

    def _move(self, size: int) -> None:
        self._traffic += size
        if self._traffic > MAX_TRAFFIC:
            limit = format_size(MAX_TRAFFIC)
            raise _RuleError(f"by then it maps, uploads and copies over the limit of {limit}")

    def _register(self, offset: int, forbidden: Access) -> None:
        register = self._family.registers.by_offset.get(offset)
        if register is None:
            raise _RuleError(f"{offset:#x} is not a known register")
        if register.access is forbidden:
            raise _RuleError(f"{register.name} is {forbidden.value}")
        if register.physical:
            raise _RuleError(f"{register.name} holds a physical address, the replayer's own")
        if register.around_reset:
            raise _RuleError(f"{register.name} lies outside the GPU, and is the replayer's own")

    def _read(self, register: int, value: int, mask: int) -> None:
        self._register(register, forbidden=Access.WRITE_ONLY)
        if mask > WORD_MASK or value & ~mask:
            raise _RuleError(f"no read can give {value:#x} under the mask {mask:#x}")
        self._auditor.read(register, value)

    def _write(self, index: int, register: int, value: int) -> None:
        self._register(register, forbidden=Access.READ_ONLY)
        if value > WORD_MASK:
            raise _RuleError(f"{value:#x} does not fit a register")
        if self._family.resets(register, value) and self._phase is not Phase.INIT:
            raise _RuleError("only the init phase may reset the GPU")
        self._auditor.write(register, value)
        self._written[register] = value
        if self._auditor.in_reset:
            self._written.clear()
        if self._family.starts_job(register, value):
            address = self._family.job_address(register, self._written)
            self._check_mapped("the job's descriptor", address, 1)
            self._jobs.append((index, address))

    def _write_saved(self, register: int, source: int) -> None:
        name = self._family.registers.name
        if self._family.forwarding.get(register) != source:
            raise _RuleError(f"a value read from {name(source)} may not go to {name(register)}")
        if source not in self._saved:
            raise _RuleError(f"{name(source)} has not been read yet")

    def _map(self, mapping: act.Map) -> None:
        address, size = mapping.address, mapping.size
        if self._phase is Phase.INIT:
            raise _RuleError("the init phase may not map memory")
        if not size or (address | size) % PAGE_SIZE:
            raise _RuleError(f"{size:#x} bytes at {address:#x} are not whole pages")
        if address + size > 1 << self._family.address_bits:
            raise _RuleError(f"the mapping at {address:#x} ends outside the address space")
        if mapping.attributes & ~self._family.attribute_mask:
            raise _RuleError(f"the page attributes {mapping.attributes:#x} are not allowed")
        if Permission.READ not in mapping.permission:
            raise _RuleError("the GPU cannot map a page that it may not read")
        if other := self._mappings.overlapping(address, size):
            raise _RuleError(f"the mapping at {address:#x} overlaps that at {other.address:#x}")
        self._maps_made += 1
        if self._maps_made > MAX_MAPPINGS:
            raise _RuleError(f"it exceeds the limit of {MAX_MAPPINGS:,} mappings")
        self._mappings.add(mapping)
        self._mapped += size
        self.peak_mapped = max(self.peak_mapped, self._mapped)
        if self._mapped > self._max_memory:
            mapped, limit = format_size(self._mapped), format_size(self._max_memory)
            raise _RuleError(f"it brings the mapped memory to {mapped}, over the limit of {limit}")
        self._move(size)

    def _unmap(self, address: int) -> None:
        mapping = self._mappings.containing(address)
        if mapping is None or mapping.address != address:
            raise _RuleError(f"no mapping starts at {address:#x}")
        self._mappings.remove(mapping)
        self._mapped -= mapping.size

    def _copy(self, index: int, *, inward: bool) -> None:
        _check_index(index, self._recording.buffers, "buffer")
        buffer = self._recording.buffers[index]
        label = f"{buffer.role} '{buffer.name}'"
        if inward:
            phases = {Role.INPUT: [Phase.RUN], Role.STATE: [Phase.SETUP], Role.OUTPUT: []}
            allowed = self._phase in phases.get(buffer.role, list(Phase))
        else:
            allowed = self._phase is Phase.RUN and buffer.role in (Role.OUTPUT, Role.STATE)
        if not allowed:
            way = "in" if inward else "out"
            raise _RuleError(f"{label} cannot be copied {way} in the {self._phase} phase")
        self._check_mapped(label, buffer.address, buffer.size)
        self._copied.add(index)

    def _check_mapped(self, what: str, address: int, size: int) -> None:
        if self._mappings.containing(address, size) is None:
            raise _RuleError(f"{what} at {address:#x} does not lie inside a mapping")
        self._move(size)
