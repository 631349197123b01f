"""The list of actions, with registers by name."""

from gpureplay import Recording
from gpureplay.recording import actions as act
from gpureplay.recording.describe import describe
from gpureplay_tui.app.ink import Ink, Line
from gpureplay_tui.app.rows import CursorRows
from gpureplay_tui.debugger.state import State

_VERB_INKS = {
    "write": Ink.ACCENT,
    "check": Ink.PRIMARY,
    "poll": Ink.PRIMARY,
    "save": Ink.PRIMARY,
    "wait": Ink.WARNING,
}


class ActionList(CursorRows):
    BORDER_TITLE = "Actions"

    def __init__(self, recording: Recording, state: State) -> None:
        super().__init__()
        self._recording, self._state = recording, state
        self._job_starts = {job.start: number for number, job in enumerate(recording.jobs)}
        self.set_count(len(recording.actions))

    def show(self, state: State) -> None:
        self._state = state
        self.refresh()

    def row(self, index: int) -> Line:
        state, action = self._state, self._recording.actions[index]
        verb, subject, detail = describe(self._recording, action)
        current = index == state.position
        diverged = any(divergence.action == index for divergence in state.divergences)
        note = ("  ◀ diverged", Ink.BAD) if diverged else (f"  {self._note(index)}", Ink.MUTED)
        return [
            ("X", Ink.BAD) if diverged else ("▶" if current else " ", Ink.ACCENT),
            (f"{index:>{len(str(self.count))}} ", Ink.MUTED),
            (f"{verb:<7}", _VERB_INKS.get(verb, Ink.GOOD)),
            (f"{subject:<20} ", Ink.STRONG if current else Ink.PLAIN),
            (detail, Ink.PLAIN),
            note,
        ]

    def _note(self, index: int) -> str:
        if index in self._job_starts:
            return f"starts job {self._job_starts[index]}"
        action = self._recording.actions[index]
        if isinstance(action, act.Write | act.Check | act.Poll):
            register = self._recording.chip.family.registers.by_offset[action.register]
            return register.explain(action.value)
        return ""
