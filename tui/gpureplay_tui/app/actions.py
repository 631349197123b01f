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
<<<<<<< Updated upstream
        self._recording, self._state = recording, state
        self._job_starts = {job.start: number for number, job in enumerate(recording.jobs)}
        self.set_count(len(recording.actions))
=======
        self._index, self._state = session.actions, state
        self._total = len(session.recording.actions)
        self._shown: np.ndarray | None = None
        self.query_text, self.without_power = "", False
        self.set_count(self._total)

    @property
    def action(self) -> int:
        return self._action_in(self.cursor) if self.count else 0

    def select(self, action: int) -> None:
        """Or, if the filter hides it, the next that it shows."""
        self.place_cursor(
            action if self._shown is None else int(np.searchsorted(self._shown, action))
        )

    def filter(self, query: str, without_power: bool, shown: np.ndarray | None) -> None:
        action = self.action
        self.query_text, self.without_power, self._shown = query, without_power, shown
        self.set_count(self._total if shown is None else len(shown))
        terms = [f"with '{query}'"] * bool(query) + ["without power"] * without_power
        suffix = f" {', '.join(terms)}: {self.count:,} of {self._total:,}" * bool(terms)
        self.border_title = content([say(f"Actions{suffix}")])
        self.border_subtitle = "esc shows all" if query else None
        self.select(action)
>>>>>>> Stashed changes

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
