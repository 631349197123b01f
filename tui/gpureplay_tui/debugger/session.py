"""One recording under the debugger: moving through it, injecting faults, and telling the story."""

from collections.abc import Iterable, Iterator

from gpureplay import Recording
from gpureplay.replayer.arrays import Inputs
from gpureplay.replayer.events import Event
from gpureplay.replayer.replayer import Stage
from gpureplay.text import count
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_tui.debugger.state import Happening, LogEntry, State

_SLICE_NS = 20_000
"""Short enough that even the interpreter answers an interruption at once."""

_STOPS = (Event.DIVERGED, Event.FINISHED, Event.GAVE_UP)


class Session:
    """Each move is a generator that yields after every slice of work; drop it to interrupt."""

    def __init__(
        self,
        recording: Recording,
        name: str,
        inputs: Inputs | None = None,
        *,
        gpu: str | None = None,
        faults: Iterable[str] = (),
    ) -> None:
        self.recording = recording
        self.name = name
        self.inputs = inputs or {}
        self._gpu = gpu
        self._faults = list(faults)
        self.restart()

    def restart(self) -> None:
        """Start again from power-on, with every fault armed anew."""
        replayer = EmulatedReplayer(self.recording, gpu=self._gpu, faults=self._faults)
        replayer.start(self.inputs)
        self.replayer = replayer
        self._log: list[LogEntry] = []
        self._strikes_logged = 0
        if replayer.notice:
            self._note(Happening.NOTE, replayer.notice)

    def inject(self, fault: str) -> FaultSpec:
        spec = self.replayer.inject(fault)
        self._faults.append(fault)
        self._log_strikes()
        return spec

    def disarm(self) -> None:
        self._faults.clear()
        self.replayer.disarm()

    def step_cycles(self, cycles: int) -> Iterator[Event]:
        """A register access cannot be split, so this may end a little late."""
        end = self.replayer.cycles + cycles
        while not self.replayer.done and self.replayer.cycles < end:
            yield (event := self._step(min(_SLICE_NS, end - self.replayer.cycles), fine=True))
            if event in _STOPS:
                return

    def step_action(self) -> Iterator[Event]:
        for event in self.resume():
            yield event
            if event is not Event.WAITING:
                return

    def step_job(self) -> Iterator[Event]:
        """Run until the next job is about to be prepared."""
        job = self.recording.job_at(self.replayer.position)
        for event in self.resume():
            yield event
            if event is not Event.WAITING and self.recording.job_at(self.replayer.position) != job:
                return

    def run_to(self, action: int) -> Iterator[Event]:
        """Stop just before an action, starting over if it lies behind."""
        if action < self.replayer.position or self.replayer.done:
            self.restart()
        if action != self.replayer.position:
            for event in self.resume():
                yield event
                if self.replayer.position == action and self.replayer.stage is Stage.ACTION:
                    return

    def resume(self) -> Iterator[Event]:
        """Run to the next divergence, or to the end."""
        while not self.replayer.done:
            yield (event := self._step(_SLICE_NS))
            if event in _STOPS:
                return

    def state(self) -> State:
        replayer, gpu = self.replayer, self.replayer.gpu
        dispatch = next((slot.dispatch for slot in gpu.slots if slot.dispatch), None)
        registers = self.recording.chip.family.registers.by_name
        return State(
            position=replayer.position,
            job=self.recording.job_at(replayer.position),
            cycle=replayer.cycles,
            attempt=replayer.attempt,
            stage=replayer.stage,
            divergences=replayer.divergences,
            armed=tuple(replayer.armed),
            log=tuple(self._log),
            workgroups=(dispatch.groups_done, dispatch.launch.groups) if dispatch else None,
            registers={name: gpu.peek_register(r.offset) for name, r in registers.items()},
            outputs=replayer.result() if replayer.stage is Stage.FINISHED else {},
        )

    def _step(self, budget_ns: int, *, fine: bool = False) -> Event:
        replayer = self.replayer
        replayer.gpu.engine.stop_inside_rounds = fine
        event = replayer.step(budget_ns)
        self._log_strikes()
        match event:
            case Event.DIVERGED:
                self._note(Happening.DIVERGENCE, f"diverged at {replayer.divergences[-1].message}")
            case Event.SOFT_RESET | Event.HARD_RESET:
                self._note(Happening.RECOVERY, "reset the GPU")
            case Event.REBUILDING:
                text = f"dropped all memory; attempt {replayer.attempt} rebuilds it from action 0"
                self._note(Happening.RECOVERY, text)
            case Event.FINISHED:
                recovered = f"recovered on attempt {replayer.attempt}"
                self._note(Happening.FINISH, recovered if replayer.divergences else "finished")
            case Event.GAVE_UP:
                self._note(Happening.FAILURE, f"gave up after {count(replayer.attempt, 'attempt')}")
        return event

    def _log_strikes(self) -> None:
        for strike in self.replayer.strikes[self._strikes_logged :]:
            self._note(Happening.FAULT, f"{strike.spec} struck: {strike.effect}")
        self._strikes_logged = len(self.replayer.strikes)

    def _note(self, kind: Happening, text: str) -> None:
        self._log.append(LogEntry(self.replayer.cycles, kind, text))
