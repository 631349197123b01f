"""Runs a round of a batch with NumPy, one block at a time for all threads that are at it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from attrs import define

from gpureplay_emulator.shader import lockstep
from gpureplay_emulator.shader.arithmetic import DTYPES, Function, Lanes, function_for
from gpureplay_emulator.shader.batch import (
    AT_BARRIER,
    ENDED,
    READY,
    STATE_BITS,
    Batch,
    Work,
    resume_code,
)
from gpureplay_emulator.shader.ir import ENTRY, Block, Branch, Jump, Op, System, Trap
from gpureplay_emulator.shader.launch import Launch
from gpureplay_emulator.shader.observer import Probe, Visit
from gpureplay_emulator.shader.translation import LanesFaultError, VirtualMemory

_ZERO = np.zeros(1, np.uint32)
_NO_ISSUES = np.zeros(1, np.int64)


@define
class Group:
    """Threads that are at the same block. A register that they agree on is stored once."""

    lanes: Lanes
    registers: dict[int, Lanes]
    issues_before: Lanes = _NO_ISSUES
    """Each thread's issue slots in this round, when the group formed."""
    most_before: int = 0
    issues_since: int = 0

    def subset(self, chosen: Lanes, live: Iterable[int]) -> "Group":
        def pick(values: Lanes) -> Lanes:
            return values if len(values) == 1 else values.take(indices)

        indices = chosen.nonzero()[0]
        registers = {r: pick(self.registers[r]) for r in live if r in self.registers}
        issues = pick(self.issues_before) + self.issues_since
        return Group(self.lanes.take(indices), registers, issues, int(issues.max()))

    @staticmethod
    def merge(groups: list["Group"], live: Iterable[int]) -> "Group":
        def join(parts: list[Lanes]) -> Lanes:
            if all(len(part) == 1 and part[0] == parts[0][0] for part in parts):
                return parts[0]
            whole = np.empty(ends[-1], parts[0].dtype)
            for part, start, end in zip(parts, ends, ends[1:], strict=False):
                whole[start:end] = part
            return whole

        ends = np.cumsum([0, *(len(group.lanes) for group in groups)]).tolist()
        registers = {r: join([g.registers.get(r, _ZERO) for g in groups]) for r in live}
        issues = join([group.issues_before + group.issues_since for group in groups])
        lanes = np.concatenate([group.lanes for group in groups])
        return Group(lanes, registers, issues, int(issues.max()))


class Routine:
    """A block made ready for one launch: constants in place, and a function for each value."""

    def __init__(self, block: Block, launch: Launch, memory: VirtualMemory) -> None:
        self.block = block
        self.traffic = block.traffic
        self.stored = block.stored
        self.values: list[Any] = [None] * len(block.code)
        self.registers: list[tuple[int, int]] = []
        self.system: list[tuple[int, System]] = []
        self.thread_counts: list[int] = []
        self.steps: list[tuple[int, Function, tuple[int, ...]]] = []
        for index, instruction in enumerate(block.code):
            op, kind, args, imm = instruction
            match op:
                case Op.CONSTANT:
                    self.values[index] = np.array([imm], DTYPES[kind])
                case Op.UNIFORM:
                    present = imm < len(launch.uniforms)
                    self.values[index] = launch.uniforms[imm : imm + 1] if present else _ZERO
                case Op.REGISTER:
                    self.registers.append((index, imm))
                case Op.SYSTEM:
                    self.system.append((index, System(imm)))
                case Op.LOAD:
                    self.steps.append((index, partial(memory.load, words=imm), args))
                case Op.STORE:
                    self.steps.append((index, memory.store, args))  # type: ignore[arg-type]
                case (
                    Op.UPDATE
                ):  # Until it has run, its own value tells it how many threads there are.
                    self.thread_counts.append(index)
                    self.steps.append((index, partial(lockstep.update, memory), (index, *args)))
                case _ if op in lockstep.ACCESSES:
                    self.steps.append((index, partial(lockstep.ACCESSES[op], memory, imm), args))
                case _:
                    self.steps.append((index, function_for(instruction), args))


class Interpreter:
    """A thread that faults stops there, while the rest of its batch carries on."""

    _batch: Batch
    _probe: Probe | None

    def __init__(self, launch: Launch, memory: VirtualMemory) -> None:
        self._launch = launch
        self._memory = memory
        self._routines: dict[int, Routine] = {}
        self._ready: dict[int, list[Group]] = {}
        self.work = Work()
        """Of the current round."""

    @property
    def busy(self) -> bool:
        return bool(self._ready)

    def begin_round(self, batch: Batch, probe: Probe | None = None) -> None:
        self._batch, self._probe, self.work = batch, probe, Work()
        self._live = self._launch.shader.program.live
        if batch.fresh:
            self._ready = {ENTRY: [Group(np.arange(batch.threads), {})]}
            return
        for code in set(batch.resume[batch.resume & READY != 0].tolist()):
            lanes, address = np.flatnonzero(batch.resume == code), code >> STATE_BITS
            batch.resume[lanes] = ENDED
            registers = {
                r: _shared(batch.registers[batch.cells(lanes, r)]) for r in self._live[address]
            }
            self._ready[address] = [Group(lanes, registers)]

    def step(self) -> None:
        """Run one block. The lowest address goes first, so that diverged threads meet again."""
        address = min(self._ready)
        groups, live = self._ready.pop(address), self._live[address]
        group = groups[0] if len(groups) == 1 else Group.merge(groups, live)
        try:
            self._run(address, group)
        except LanesFaultError as error:
            faulting = np.broadcast_to(error.faulting, group.lanes.shape)
            lowest = min(error.errors, key=group.lanes.__getitem__)
            lane = group.lanes[lowest] if len(error.faulting) > 1 else group.lanes.min()
            self._batch.note_fault(int(lane), address, error.errors[lowest])
            if not faulting.all():
                self._ready[address] = [group.subset(~faulting, live)]

    def _run(self, address: int, group: Group) -> None:
        routine = self._routines.get(address)
        if routine is None:
            block = self._launch.shader.program.blocks[address]
            routine = self._routines[address] = Routine(block, self._launch, self._memory)
        values, registers = routine.values.copy(), group.registers
        for index, register in routine.registers:
            values[index] = registers.get(register, _ZERO)
        for index, which in routine.system:
            values[index] = self._launch.system_value(which, self._batch.first_group, group.lanes)
        for index in routine.thread_counts:
            values[index] = len(group.lanes)
        for index, function, args in routine.steps:
            values[index] = function(*[values[arg] for arg in args])
        for register, index in routine.block.writes:
            registers[register] = values[index]
        if self._probe:
            threads = group.lanes + self._batch.first_thread
            visit = Visit(address, routine.block, threads, values)
            self._probe(
                lockstep.as_single_threads(visit) if self._launch.shader.lockstep else visit
            )
        self._count(routine, group)

        match routine.block.exit:
            case Jump(target, barrier, yields) if barrier or yields:
                self._pause(group, target, AT_BARRIER if barrier else READY)
            case Jump(target):
                self._send(group, address, target)
            case Branch(condition, taken, not_taken):
                for target, part in self._split(group, values[condition], taken, not_taken):
                    self._send(part, address, target)
            case Trap(cause):
                self._batch.note_fault(int(group.lanes.min()), address, cause)

    def _count(self, routine: Routine, group: Group) -> None:
        threads, work = len(group.lanes), self.work
        group.issues_since += routine.block.issues
        work.issues += threads * routine.block.issues
        work.instructions += threads * routine.block.instructions
        work.traffic += threads * routine.traffic
        work.stored += threads * routine.stored
        work.longest = max(work.longest, group.most_before + group.issues_since)

    def _split(
        self, group: Group, condition: Lanes, taken: int, not_taken: int
    ) -> list[tuple[int, Group]]:
        jumping = np.count_nonzero(condition)
        if jumping in (0, len(condition)):
            return [(taken if jumping else not_taken, group)]
        return [
            (taken, group.subset(condition, self._live[taken])),
            (not_taken, group.subset(~condition, self._live[not_taken])),
        ]

    def _send(self, group: Group, origin: int, target: int) -> None:
        left = self._batch.quantum - group.issues_since
        if target <= origin and group.most_before >= left:
            spent = group.issues_before >= left
            if spent.all():
                self._pause(group, target, READY)
                return
            self._pause(group.subset(spent, self._live[target]), target, READY)
            group = group.subset(~spent, self._live[target])
        self._ready.setdefault(target, []).append(group)

    def _pause(self, group: Group, target: int, state: int) -> None:
        self._batch.resume[group.lanes] = resume_code(target, state)
        for register in self._live[target]:
            cells = self._batch.cells(group.lanes, register)
            self._batch.registers[cells] = group.registers.get(register, _ZERO)


def _shared(values: Lanes) -> Lanes:
    return values[:1] if (values == values[0]).all() else values
