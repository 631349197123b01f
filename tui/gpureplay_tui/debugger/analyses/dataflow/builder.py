"""Follows which tensor each word of memory belongs to, from job to job."""

import re
from collections import Counter

import numpy as np
from attrs import evolve

from gpureplay import Buffer
from gpureplay.recording import actions as act
from gpureplay_emulator.harness.inspection import EventContext, Instructions
from gpureplay_tui.debugger.analyses.dataflow.footprint import Extent, Footprint
from gpureplay_tui.debugger.analyses.dataflow.graph import Graph, GraphJob, GraphTensor
from gpureplay_tui.debugger.analyses.dataflow.guesses import dtype_of, label_of, layout_of
from gpureplay_tui.debugger.analyses.inspector import Inspector
from gpureplay_tui.debugger.analyses.sweep import Listener, ShaderRun, Space, Touch, filled_by
from gpureplay_tui.debugger.analyses.tensors import GpuTensor
from gpureplay_tui.debugger.vendors.vendor import Mix

_NOBODY = 0


class GraphBuilder(Listener):
    """Symbols say whose each word is. Without them, what a job overwrites is a new tensor."""

    def __init__(self, inspector: Inspector, space: Space) -> None:
        self._recording, self._space = inspector.recording, space
        self._footprint = Footprint(space)
        self._owners = np.zeros(space.size // 4, np.int32)
        self._tensors: dict[int, GraphTensor] = {}
        self._held: Counter[int] = Counter()
        """How many words each tensor still has."""
        self._names = set(inspector.address_map.names)
        self._jobs = [GraphJob(n, job.name, "") for n, job in enumerate(self._recording.jobs)]
        self._position = self._labelled_by = 0
        self._symbols = sorted(self._recording.symbols.tensors, key=lambda t: t.first_job)[::-1]
        self._has_symbols = bool(self._symbols)
        self._first_jobs: dict[int, int] = {}

    def on_action(self, index: int, action: act.Action) -> None:
        self._position, recording = index, self._recording
        if self._has_symbols:
            return
        if isinstance(action, act.CopyIn | act.CopyOut):
            self._on_copy(recording.buffers[action.buffer], isinstance(action, act.CopyIn))
        elif isinstance(action, act.Map):
            self._give(self._space.words(action.address, action.size), None, _NOBODY)
        elif filled := filled_by(recording, action):
            self._give(self._space.words(*filled), None, _NOBODY)

    def begin_shader(self, run: ShaderRun) -> None:
        self._run = run
        self._footprint.begin(run)
        while self._symbols and self._symbols[-1].first_job <= run.job:
            symbol = self._symbols.pop()
            words = self._space.words(symbol.address, symbol.size)
            births = (self._first_jobs[n] for n in self._census(self._owners[words]) if n)
            if symbol.size and symbol.first_job not in births:  # Else it is a view.
                number = self._add(GraphTensor(GpuTensor.of_symbol(symbol), symbol.size))
                self._first_jobs[number] = symbol.first_job
                self._give(words, None, number)

    def on_touch(self, touch: Touch) -> None:
        self._footprint.add(touch)

    def on_block(self, context: EventContext, event: Instructions) -> None:
        self._footprint.blocks[event.block] += len(event.threads)

    def end_shader(self) -> None:
        job, launch = self._jobs[self._run.job], self._run.launch
        operations, amounts = self._footprint.operations(), Counter[int]()
        for extent, mask in self._footprint.take_reads():
            amounts += self._read(extent, mask, operations)
        reads = [self._tensors[number] for number, _ in amounts.most_common()]
        written, writes = 0, []
        for extent, mask in self._footprint.take_writes():
            written += int(np.count_nonzero(mask))
            writes += self._write(extent, mask, dtype_of(extent, operations, reads), reads)
        job.reads += (t for t in reads if t not in job.reads and t not in job.writes)
        job.writes += (t for t in dict.fromkeys(writes) if t not in job.writes)
        for tensor in writes:
            tensor.writers.append(job.number)
        for tensor in reads:
            tensor.readers.append(job.number)
        job.threads += launch.groups * launch.group_size if launch else 0
        if writes and (not job.label or operations.total() > self._labelled_by):  # The busiest.
            result, stored = max(writes, key=lambda tensor: tensor.size), self._footprint.stored
            job.label = label_of(operations, amounts.total(), written, stored, result.view)
            self._labelled_by = operations.total()

    def finish(self, ending: str | None) -> Graph:
        for tensor in self._tensors.values():
            tensor.readers, tensor.writers = [], []
        for job in self._jobs:
            job.label = job.label or ("writes nothing" if job.threads else "runs no shader")
            job.name = job.name if self._has_symbols else job.label
            for tensor in job.reads:
                tensor.readers.append(job.number)
            for tensor in job.writes:
                tensor.writers.append(job.number)
        used = (t for t in self._tensors.values() if t.readers or t.writers or t.view.buffer)
        return Graph(tuple(self._jobs), tuple(used), ending)

    def _on_copy(self, buffer: Buffer, is_in: bool) -> None:
        words = self._space.words(buffer.address, buffer.tensor_size)
        known = (n for n, tensor in self._tensors.items() if tensor.view.buffer is buffer)
        number = next(known, None) or self._add(
            GraphTensor(GpuTensor.of(buffer), buffer.tensor_size, self._position)
        )
        tensor = self._tensors[number]
        for part in () if is_in else self._census(self._owners[words]):
            # What was taken for a tensor of its own turns out to be the output.
            if part and (earlier := self._tensors[part]).is_inferred:
                tensor.born = min(tensor.born, earlier.born)
                for job in self._jobs:
                    for edges in (job.reads, job.writes):
                        edges[:] = dict.fromkeys(tensor if t is earlier else t for t in edges)
        self._give(words, None, number)
        tensor.lost = None

    def _read(self, extent: Extent, mask: np.ndarray, operations: Counter[Mix]) -> Counter[int]:
        """How many words of each tensor it is. A few of nobody's are a tensor's padding."""
        owners = self._owners[extent.words]
        amounts = self._census(owners[mask])
        unowned = amounts.pop(_NOBODY, 0)
        if unowned > amounts.total() and not self._has_symbols:
            mask = mask & (owners == _NOBODY)
            number = self._infer("const", extent, mask, dtype_of(extent, operations, ()))
            amounts[number] = unowned
        return amounts

    def _write(
        self, extent: Extent, mask: np.ndarray, dtype: str, reads: list[GraphTensor]
    ) -> list[GraphTensor]:
        owners = self._owners[extent.words]
        overwritten = self._census(owners[mask])
        if self._has_symbols:
            return [self._tensors[number] for number in overwritten if number]
        # Writing around a tensor that awaits its first reader fills its border.
        between = self._census(owners[~mask])
        for number, words in between.most_common(2):
            tensor = self._tensors.get(number)
            is_enclosed = words + overwritten[number] == self._held[number]
            if (
                tensor
                and (is_enclosed or not reads)
                and words > 2 * overwritten[number]
                and not tensor.readers
            ):
                self._give(extent.words, mask, number)
                return [tensor]
        (number, words), *others = overwritten.most_common()
        most = self._tensors.get(number)
        if most and most in reads and not others and words == self._held[number]:
            name = self._free_name(
                re.sub(r"(_v[0-9]+)?$", "_v", most.name, count=1), 2
            )  # In place.
            view = evolve(most.view, name=name, role="tensor", buffer=None)
            number = self._add(GraphTensor(view, most.size, self._position, None, most.is_inferred))
            self._give(extent.words, mask, number)
            return [self._tensors[number]]
        return [self._tensors[self._infer("t", extent, mask, dtype)]]

    def _infer(self, prefix: str, extent: Extent, mask: np.ndarray, dtype: str) -> int:
        first, last = int(mask.argmax()), len(mask) - int(mask[::-1].argmax())
        start = extent.words.start
        low, high = max(extent.low, 4 * (start + first)), min(extent.high, 4 * (start + last))
        extent, mask = extent._replace(low=low, high=high), mask[first:last]
        shape, strides = layout_of(extent, mask, np.dtype(dtype).itemsize)
        name = self._free_name(f"{prefix}{self._run.job}", None)
        view = GpuTensor(name, self._space.address(low), dtype, shape, strides, "inferred")
        born = self._recording.jobs[self._run.job].start
        number = self._add(GraphTensor(view, high - low, born, is_inferred=True))
        self._give(extent.words, mask, number)
        return number

    def _free_name(self, stem: str, first: int | None) -> str:
        name, number = f"{stem}{first or ''}", first or 1
        while name in self._names:
            number += 1
            name = f"{stem}{'' if first else '_'}{number}"
        self._names.add(name)
        return name

    def _add(self, tensor: GraphTensor) -> int:
        self._tensors[len(self._tensors) + 1] = tensor
        return len(self._tensors)

    def _give(self, words: slice, mask: np.ndarray | None, number: int) -> None:
        owners = self._owners[words]
        chosen = slice(None) if mask is None else mask
        for loser, amount in self._census(owners[chosen]).items():
            self._held[loser] -= amount
            self._held[number] += amount
            if loser not in (_NOBODY, number) and self._tensors[loser].lost is None:
                self._tensors[loser].lost = self._position
        if number or owners.any():  # So that untouched pages of the array stay unallocated.
            owners[chosen] = number

    @staticmethod
    def _census(owners: np.ndarray) -> Counter[int]:
        if not len(owners) or owners.min() == owners.max():
            return Counter(dict.fromkeys(owners[:1].tolist(), len(owners)))
        amounts = np.bincount(owners)
        return Counter({int(n): int(amounts[n]) for n in np.flatnonzero(amounts)})
