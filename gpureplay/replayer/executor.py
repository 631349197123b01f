"""Carries out single actions on a device, and notices when it answers differently."""

from collections.abc import Mapping
from contextlib import suppress
from typing import assert_never

from gpureplay.device import Device
from gpureplay.families.family import (
    FLUSH_TIMEOUT_NS,
    RESET_TIMEOUT_NS,
    Diagnosis,
    Family,
    Procedure,
    Routine,
    Update,
)
from gpureplay.recording import actions as act
from gpureplay.recording.describe import expectation
from gpureplay.recording.model import Buffer, Recording
from gpureplay.replayer.events import MismatchError
from gpureplay.replayer.memory import GpuMemory
from gpureplay.snapshot import State
from gpureplay.text import format_duration

TIMEOUT_FACTOR = 10
TIMEOUT_SLACK_NS = 5_000_000
PATIENT_RETRIES = 3
POLL_INTERVAL_NS = 500


def timeout_for(wait: act.Poll | act.WaitInterrupt, family: Family) -> int:
    """A wait's timeout on a first attempt. Flushes and resets get Linux's timeouts on top."""
    if isinstance(wait, act.Poll):
        slack = FLUSH_TIMEOUT_NS
    elif family.interrupts[wait.line].announces_reset:
        slack = RESET_TIMEOUT_NS
    else:
        slack = TIMEOUT_SLACK_NS
    return TIMEOUT_FACTOR * wait.duration_ns + slack


class Executor:
    _STATE = State(values="_saved _spaces _wait_began attempt supplied copied_out", parts="memory")

    def __init__(self, recording: Recording, device: Device) -> None:
        self._recording = recording
        self._family = recording.chip.family
        self._device = device
        self._saved: dict[int, int] = {}
        self._spaces: set[int] = set()
        self._wait_began: int | None = None
        self.attempt = 1
        self.memory = GpuMemory(device, self._family)
        self.supplied: Mapping[str, memoryview] = {}
        self.copied_out: dict[str, bytes] = {}

    def perform(self, action: act.Action, budget_ns: int | None = None) -> bool:
        """Carry out an action. Return False if a wait outlasts the budget; call again to go on."""
        # Most frequent first, and with no captures, which would take longer than the access.
        match action:
            case act.Check():
                actual = self._device.read_register(action.register)
                if actual & action.mask != action.value:
                    raise self._wrong_read(action, actual)
            case act.Write():
                self._write(action)
            case act.Poll() | act.WaitInterrupt():
                return self._wait(action, budget_ns)
            case act.Save(register):
                self._saved[register] = self._device.read_register(register)
            case act.WriteSaved(register, source):
                self._device.write_register(register, self._saved[source])
            case act.Map(address, size, permission, attributes):
                self.memory.map(address, size, permission, attributes)
                self._flush_translations()
            case act.Unmap(address):
                self.memory.hide(address)
                self._flush_translations()
                self.memory.free(address)
            case act.Upload(address, dump):
                self.memory.upload(address, self._recording.dumps[dump])
            case act.SetPageTable(space):
                self._run(self._family.point_at_page_table(space, self.memory.root))
                self._spaces.add(space)
            case act.CopyIn(index):
                self._copy_in(self._recording.buffers[index])
            case act.CopyOut(index):
                buffer = self._recording.buffers[index]
                self.copied_out[buffer.name] = self.memory.read(buffer.address, buffer.size)
            case _:
                assert_never(action)
        return True

    def catch_up(self, index: int) -> None:
        """Repeat what an action did to registers and memory, but run no job and await none."""
        action = self._recording.actions[index]
        number = self._recording.job_at(index)
        if number is not None:
            start = self._recording.jobs[number].start
            if index == start or isinstance(action, act.Check | act.CopyOut):
                return
            if start < index and self._awaits(action, self._recording.actions[start]):
                return
        self.perform(action)

    def stop_gpu(self) -> None:
        """Flush the caches and reset the GPU, as gently as works."""
        self._wait_began = None
        with suppress(MismatchError):
            self._run(self._family.flush_caches())
        try:
            self.reset_gpu(hard=False)
        except MismatchError:
            self.reset_gpu(hard=True)

    def reset_gpu(self, *, hard: bool) -> None:
        self._wait_began = None
        self._spaces.clear()
        try:
            self._run(self._family.reset(hard=hard), RESET_TIMEOUT_NS)
        except MismatchError as mismatch:
            cause = f"the {'hard' if hard else 'soft'} reset did not finish"
            mismatch.diagnosis = Diagnosis(cause, None, ())
            raise

    def restore_memory(self) -> None:
        """Return to before the setup phase, whose actions then rebuild every byte."""
        self.memory.release()

    def _write(self, write: act.Write) -> None:
        family = self._family
        if family.procedures and write in family.procedures:
            self._run(family.procedures[write], RESET_TIMEOUT_NS)
            return
        if family.starts_job(write.register, write.value):
            self.memory.expose()
        self._device.write_register(write.register, write.value)

    def _awaits(self, action: act.Action, start: act.Action) -> bool:
        """Whether an action waits for the end of the job that `start` sets going."""
        assert isinstance(start, act.Write)
        line = self._family.completion_interrupt(start.register, start.value)
        if isinstance(action, act.Poll) and line is not None:
            register = self._family.registers.by_offset[action.register]
            handler = self._family.interrupts[line].handler_registers
            return register.unsettled_until == line or action.register in handler
        return isinstance(action, act.WaitInterrupt) and action.line == line

    def _run(self, steps: Routine | Procedure, timeout_ns: int = FLUSH_TIMEOUT_NS) -> None:
        for step in steps:
            if isinstance(step, Update):
                step.apply(self._device)
            elif isinstance(step, act.Poll):
                now = self._device.now_ns()
                self._poll(step, now, now + timeout_ns, now + timeout_ns)
            else:
                self.perform(step)

    def _flush_translations(self) -> None:
        for space in sorted(self._spaces):
            self._run(self._family.flush_translations(space))

    def _copy_in(self, buffer: Buffer) -> None:
        filled = 0
        if buffer.name in self.supplied:
            self.memory.write(buffer.address, self.supplied[buffer.name])
            filled = len(self.supplied[buffer.name])
        elif buffer.default is not None:
            self.memory.upload(buffer.address, self._recording.dumps[buffer.default])
            filled = self._recording.dumps[buffer.default].size
        self.memory.clear(buffer.address + filled, buffer.size - filled)

    def _wait(self, action: act.Poll | act.WaitInterrupt, budget_ns: int | None) -> bool:
        now = self._device.now_ns()
        began = now if self._wait_began is None else self._wait_began
        deadline = began + self._timeout(action)
        pause = deadline if budget_ns is None else min(deadline, now + budget_ns)
        self._wait_began = None
        if isinstance(action, act.Poll):
            done = self._poll(action, began, pause, deadline)
        else:
            done = self._await_interrupt(action, pause, deadline)
        if not done:
            self._wait_began = began
        return done

    def _timeout(self, action: act.Poll | act.WaitInterrupt) -> int:
        """A shader may be on a far slower path than was recorded, so retries wait longer."""
        retries = 0 if isinstance(action, act.Poll) else min(self.attempt - 1, PATIENT_RETRIES)
        return timeout_for(action, self._family) << 2 * retries

    def _poll(self, action: act.Poll, began: int, pause: int, deadline: int) -> bool:
        while (actual := self._device.read_register(action.register)) & action.mask != action.value:
            now = self._device.now_ns()
            if now >= deadline:
                raise self._wrong_read(action, actual, f" for {format_duration(deadline - began)}")
            self._device.sleep(max(POLL_INTERVAL_NS, (now - began) // 8))
            if pause < deadline and self._device.now_ns() >= pause:
                return False
        return True

    def _await_interrupt(self, action: act.WaitInterrupt, pause: int, deadline: int) -> bool:
        lines = self._device.wait_for_interrupt(max(0, pause - self._device.now_ns()))
        if lines == 1 << action.line:
            return True
        if not lines and self._device.now_ns() < deadline:
            return False
        interrupts = self._family.interrupts
        raised = [interrupt.name for n, interrupt in enumerate(interrupts) if lines & 1 << n]
        timeout = format_duration(self._timeout(action))
        actual = " and ".join(raised) if raised else f"none within {timeout}"
        status = interrupts[action.line].status
        if not lines and (events := self._device.read_register(status)):
            actual += f", though {self._family.registers.name(status)} is {events:#x}"
        raise MismatchError("interrupt", interrupts[action.line].name, actual)

    def _wrong_read(self, read: act.Check | act.Poll, actual: int, note: str = "") -> MismatchError:
        register = self._family.registers.by_offset[read.register]

        def annotate(text: str, value: int) -> str:
            meaning = register.explain(value)
            return f"{text} ({meaning})" if meaning else text

        expected = annotate(expectation(read.value, read.mask), read.value)
        found = annotate(f"{actual:#x}", actual) + note
        return MismatchError(register.name, expected, found, actual)
