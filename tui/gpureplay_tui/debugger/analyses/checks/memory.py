"""Accesses outside a tensor or a mapping, and reads of what nothing has written."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gpureplay.recording import actions as act
from gpureplay.recording.symbols import TensorSymbol
from gpureplay.text import count, format_shape
from gpureplay_emulator.harness.inspection import (
    Access,
    AccessError,
    EventContext,
    ThreadFault,
    Use,
)
from gpureplay_tui.debugger.analyses.checks.findings import Checker, Findings, Kind
from gpureplay_tui.debugger.analyses.sweep import ShaderRun, Space, Touch, filled_by, some_of
from gpureplay_tui.debugger.analyses.tracers import Hit

_NEAR = 1 << 20
"""A stray address is put down to the mapping before it only within this distance."""


def hit_of(context: EventContext, access: Access, lane: int) -> Hit:
    words = tuple(access.words[:, lane].tolist()) if access.writes else ()
    return Hit(context, access.block, int(access.threads[lane]), int(access.addresses[lane]), words)


def _heirs_by_job(tensors: Sequence[TensorSymbol]) -> dict[int, list[TensorSymbol]]:
    """The tensors that take over a dead one's memory, whose contents are none of theirs."""
    heirs: dict[int, list[TensorSymbol]] = defaultdict(list)
    last = max((tensor.last_job for tensor in tensors), default=0)
    dead = [(t.address, t.address + t.size) for t in tensors if t.last_job < last]
    low, high = min(dead, default=(0, 0))[0], max((end for _, end in dead), default=0)
    for tensor in tensors:
        if tensor.first_job and low <= tensor.address < high:
            heirs[tensor.first_job].append(tensor)
    return heirs


class MemoryChecker(Checker):
    def __init__(self, findings: Findings, space: Space) -> None:
        super().__init__(findings, space)
        self._written = np.zeros(space.size // 4, np.bool_)
        """For each word, whether any of its bytes has been."""
        self._mapped_in_setup: set[act.Map] = set()
        self._cpu_ranges = dict(self._inspector.recording.symbols.cpu_ranges)
        self._heirs = _heirs_by_job(self._inspector.recording.symbols.tensors)

    def on_action(self, index: int, action: act.Action) -> None:
        recording = self._inspector.recording
        if isinstance(action, act.Map):
            if index < recording.run_start:
                self._mapped_in_setup.add(action)
            elif self._cpu_ranges and action in self._mapped_in_setup:
                return  # A program's recording maps it anew for each run, and restores it.
            words = self._space.words(action.address, action.size)
            self._written[words] = action.address in self._cpu_ranges
        elif (
            self._cpu_ranges
            and isinstance(action, act.Upload)
            and not recording.dumps[action.dump].extents
        ):
            return  # Likewise. Zeros that the program wrote lie in what it mapped.
        elif filled := filled_by(recording, action):
            self._written[self._space.words(*filled)] = True

    def begin_shader(self, run: ShaderRun) -> None:
        for tensor in self._heirs.pop(run.job, ()):
            self._written[self._space.words(tensor.address, tensor.size)] = False

    def begin_batch(self, threads: range) -> None:
        for scratch in self._findings.run.scratch:
            self._written[self._space.words(*scratch)] = False

    def on_touch(self, touch: Touch) -> None:
        access, tensor = touch.access, self._findings.tensor_of(touch.access.block)
        if tensor and not tensor.address <= touch.low <= touch.high <= tensor.address + tensor.size:
            distances = access.addresses.astype(np.int64) - tensor.address
            outside = (distances < 0) | (distances + access.size > tensor.size)
            self._out_of_bounds(touch.context, some_of(access, outside))
            if outside.all():
                return
            touch = touch._replace(
                access=some_of(access, ~outside), offsets=touch.offsets[~outside]
            )
        span = slice(*(self._space.words(at, 1).start for at in (touch.low, touch.high + 3)))
        # Looking at the whole span is quicker, unless the threads are spread thin.
        if span.stop - span.start < 256 * len(touch.offsets) and self._written[span].all():
            return
        words = touch.word_indices()
        if access.reads and not (written := self._written[words]).all():
            self._uninitialised(touch, words, written)
        if access.writes:
            self._written[words] = True

    def on_refusal(self, context: EventContext, access: Access) -> None:
        self._out_of_bounds(context, access, faults=True)

    def on_fault(self, context: EventContext, fault: ThreadFault) -> None:
        if isinstance(error := fault.cause, AccessError) and error.use is not Use.EXECUTE:
            hit = Hit(context, fault.block, fault.thread, error.address)
            self._report_stray(hit, 1, writes=error.use is Use.WRITE, faults=True)

    def _out_of_bounds(self, context: EventContext, access: Access, faults: bool = False) -> None:
        hit = hit_of(context, access, int(access.threads.argmin()))
        self._report_stray(hit, len(access.threads), access.writes, faults, access.size)

    def _report_stray(
        self, hit: Hit, times: int, writes: bool, faults: bool, size: int = 1
    ) -> None:
        findings, address = self._findings, hit.address or 0

        def message() -> str:
            tensor, verb = findings.tensor_of(hit.block), "writes" if writes else "reads"
            if tensor and not 0 <= address - tensor.address <= tensor.size - size:
                where = self._beyond_tensor(hit.block, tensor, address, size)
            else:
                where = self._beyond_mapping(address)
            ending = ", and faults" if faults else ""
            return f"{findings.who(hit.context, hit.thread)} {verb} {where}{ending}"

        findings.add_in_shader(Kind.OUT_OF_BOUNDS, hit, times, message)

    def _beyond_tensor(self, block: int, tensor: TensorSymbol, address: int, size: int) -> str:
        side = "before the start"
        if address >= tensor.address:
            side, address = "past the end", max(address, tensor.address + tensor.size)
        owner = self._inspector.address_map.owner(address)
        return (
            f"{self._findings.place(block, address)}, {side} of that tensor "
            f"({tensor.dtype} {format_shape(tensor.shape)}){f', in {owner}' if owner else ''}"
        )

    def _beyond_mapping(self, address: int) -> str:
        names, mappings = self._inspector.address_map, self._inspector.timeline.replayer.memory
        before = mappings.mappings.overlapping(max(0, address - _NEAR), min(address, _NEAR) + 1)
        if before is None:
            return f"{address:#x}, outside every mapping"
        what = "buffer object" if self._cpu_ranges else "mapping"
        name = f"the {what} at {names.describe(before.address)}"
        if (past := address - before.address - before.size) < 0:
            return f"{names.describe(address)}, in {name}, which does not allow that"
        distance = count(past, "byte") if past else "just"
        return f"{address:#x}, {distance} past the end of {name}, which has {before.size:,} bytes"

    def _uninitialised(self, touch: Touch, words: np.ndarray, written: np.ndarray) -> None:
        findings, lanes = self._findings, np.flatnonzero(~written.all(axis=0))
        lane = int(lanes[touch.access.threads[lanes].argmin()])
        hit = hit_of(touch.context, touch.access, lane)
        blank = max(
            hit.address or 0, self._space.address(4 * words[written[:, lane].argmin(), lane])
        )

        def message() -> str:
            place = findings.place(hit.block, int(blank))
            return (
                f"{findings.who(hit.context, hit.thread)} reads {place}, which nothing has written"
            )

        findings.add_in_shader(Kind.UNINITIALISED, hit, len(lanes), message)
