"""Follows one run of a program on a driver of which it sees nothing but the register accesses."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from attrs import evolve

from gpureplay.families.family import Family
from gpureplay.recorder.folding import RegisterAccess, TraceEntry, fold
from gpureplay.recorder.programs.foreign_memory import ForeignMemory, cut_to_fit
from gpureplay.recorder.programs.mirror import Noise
from gpureplay.recorder.programs.observer import TrackingDevice, failed_ending
from gpureplay.recorder.programs.trial import Step
from gpureplay.recording import actions as act

_LONGEST_JOB_NS = 5 * 10**9


class ForeignDriverObserver:
    """What `Observer` is to our own drivers. The CPU must stand still during each access.

    The write that starts a job returns when the job has ended. Then `after_job` is called.
    """

    def __init__(
        self,
        device: TrackingDevice,
        family: Family,
        noise: Noise | None,
        after_job: Callable[[int], None],
    ) -> None:
        self._device, self._family, self._noise = device, family, noise
        self._after_job = after_job
        self._memory = ForeignMemory(device)
        self._registers: dict[int, int] = {}
        self._translation_flushes = self._flush_registers(0)
        self._trace: list[RegisterAccess] = []
        self._starts: list[int] = []
        """Where each job starts in the trace."""
        self._steps: list[Step] = []
        """With no mappings or commands yet, since those depend on what follows."""
        self._ending: list[act.Action] = []
        self.init: list[act.Action] = []
        self.jobs = 0
        self.failed_job: int | None = None
        self.failure: str | None = None

    def end_init(self) -> None:
        """The driver has brought the GPU up."""
        self.init, self._trace = self._fold(self._trace), []

    def read_register(self, offset: int) -> int:
        value = self._device.read_register(offset)
        self._log(offset, value, is_write=False)
        return value

    def write_register(self, offset: int, value: int) -> None:
        starts_job = self._family.starts_job(offset, value)
        if starts_job and self.failed_job is None:
            self._run_job(offset, value)
        else:
            self._write(offset, value)
        self.jobs += starts_job
        if (space := self._family.page_table_space(offset)) is not None:
            self._translation_flushes |= self._flush_registers(space)
        elif offset in self._translation_flushes and self.failed_job is None:
            self._follow_page_table()  # After each change, and so each buffer is seen by itself.

    @property
    def steps(self) -> list[Step]:
        """Up to the first that failed, since a recording cannot hold the reset after it."""
        pieces = [
            (b.born, died, mapping) for b in self._memory.blocks for mapping, died in b.pieces()
        ]
        steps = []
        for index, (step, commands) in enumerate(zip(self._steps, self._commands(), strict=True)):
            alive = [mapping for born, died, mapping in pieces if born <= index < died]
            complete = evolve(
                step,
                unmapped=[mapping.address for _, died, mapping in pieces if died == index],
                mapped=[mapping for born, _, mapping in pieces if born == index],
                writes=list(cut_to_fit(step.writes, alive)),
                commands=commands,
                results=list(cut_to_fit(step.results, alive)),
            )
            steps.append(complete)
        return steps

    def _run_job(self, offset: int, value: int) -> None:
        device, line = self._device, self._family.completion_interrupt(offset, value) or 0
        self._follow_page_table()
        blocks = self._memory.mapped
        writes = [transfer for block in blocks for transfer in block.before_job()]
        guessed = {word for block in blocks for word in block.mirror.take_guesses()}
        self._steps.append(step := Step(self.jobs, [], [], writes, [], [], {}, guessed))
        self._starts.append(len(self._trace))
        mark = device.mark_pages()
        self._write(offset, value)
        began = device.now_ns()
        lines = device.wait_for_interrupt(_LONGEST_JOB_NS)
        diagnosis = self._family.diagnose(device.read_register)
        if diagnosis or lines != 1 << line:
            self.failed_job = self.jobs
            cause = diagnosis.cause if diagnosis else "its interrupt did not come"
            self.failure = f"job {self.jobs}: {cause}"
            self._ending = failed_ending(device, self._family, line, began)
        changed, noise = device.pages_changed_since(mark), None if self.failure else self._noise
        for block in blocks:
            results, shown = block.after_job(changed, self.jobs, noise)
            step.results.extend(results)
            step.shown.update(shown)
        self._after_job(len(self._steps))

    def _write(self, offset: int, value: int) -> None:
        self._device.write_register(offset, value)
        self._registers[offset] = value
        self._log(offset, value, is_write=True)

    def _log(self, offset: int, value: int, *, is_write: bool) -> None:
        # Linux also clears, or finds clear, registers of parts that no recording may use.
        if self.failed_job is None and (value or offset in self._family.registers.by_offset):
            self._trace.append(RegisterAccess(self._device.now_ns(), is_write, offset, value))

    def _follow_page_table(self) -> None:
        entries = self._family.read_page_table(self._device, self._registers)
        self._memory.follow(entries, len(self._steps))

    def _flush_registers(self, space: int) -> set[int]:
        writes = [s for s in self._family.flush_translations(space) if isinstance(s, act.Write)]
        return {writes[-1].register}

    def _commands(self) -> Iterator[list[act.Action]]:
        """Each step's end with the handler of its interrupt, or with a flush of the caches."""
        family, trace, begin = self._family, self._trace, 0
        flush_polls = {s.register for s in family.flush_caches() if isinstance(s, act.Poll)}
        for start, following in zip(self._starts, [*self._starts[1:], len(trace)], strict=False):
            line = family.completion_interrupt(trace[start].register, trace[start].value) or 0
            handler = family.interrupts[line].handler_registers
            end = 1 + max(
                index
                for index, access in enumerate(trace[start:following], start)
                if index == start
                or access.register in handler
                or (access.register in flush_polls and not access.is_write)
            )
            yield self._fold(trace[begin:end]) + (self._ending if following == len(trace) else [])
            begin = end

    def _fold(self, trace: Sequence[RegisterAccess]) -> list[act.Action]:
        actions: list[act.Action] = []
        for action in fold(self._with_polls(trace), self._family):
            actions.append(action)
            if isinstance(action, act.SetPageTable):  # The replayer's, in a format of its own.
                actions += self._family.choose_table_format(action.space)
        return actions

    def _with_polls(self, trace: Sequence[RegisterAccess]) -> Iterator[TraceEntry]:
        """Linux polls for the end of a reset or of a change of power, and takes no interrupt."""

        def polled(access: RegisterAccess) -> int | None:
            register = self._family.registers.by_offset.get(access.register)
            if access.is_write or register is None or register.unsettled_until is None:
                return None
            line = self._family.interrupts[register.unsettled_until]
            return access.register if line.announces_reset else None

        for register, group in groupby(trace, polled):
            accesses = list(group)
            if register is None:
                yield from accesses
            else:
                duration_ns = accesses[-1].time_ns - accesses[0].time_ns
                yield act.Poll(register, accesses[-1].value, duration_ns=duration_ns)
