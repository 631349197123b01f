"""The top of the screen: where the replay is, its timeline, and what has just happened."""

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from gpureplay import Recording
from gpureplay.replayer.replayer import Stage
from gpureplay.text import count, printable
from gpureplay_tui.app.ink import Ink, Line, content
from gpureplay_tui.debugger.state import Happening, State
from gpureplay_tui.summaries import summarise


def _verdict(state: State, running: bool) -> tuple[str, Ink]:
    if state.stage is Stage.GAVE_UP:
        return "GAVE UP", Ink.BAD
    if state.stage is Stage.FINISHED:
        return "RECOVERED" if state.divergences else "FINISHED", Ink.GOOD
    if state.at_divergence:
        return "DIVERGED", Ink.BAD
    if state.recovering:
        return f"RECOVERING, attempt {state.divergences[-1].attempt + 1}", Ink.WARNING
    return ("RUNNING", Ink.PRIMARY) if running else ("PAUSED", Ink.PLAIN)


class StatusLine(Widget):
    def __init__(self, recording: Recording, title: str, state: State) -> None:
        super().__init__()
        self._recording, self._title = recording, printable(title)
        self._state, self._running_now = state, False

    def show(self, state: State, running: bool) -> None:
        self._state, self._running_now = state, running
        self.refresh()

    def render(self) -> Content:
        state, recording = self._state, self._recording
        word, ink = _verdict(state, self._running_now)
        verdict = Content.styled(f" {word} ", f"{ink.style} bold reverse")
        job = "init" if state.job is None else f"job {state.job}/{len(recording.jobs)}"
        place = f"  {job}  action {state.position}/{len(recording.actions)}  cycle {state.cycle:,}"
        room = self.size.width - verdict.cell_length - len(place) - 2
        title = Content(self._title).truncate(max(1, room), ellipsis=True).plain
        line: Line = [(f" {title}", Ink.STRONG)]
        if room >= len(title) + len(recording.chip.title) + 2:
            line.append((f"  {recording.chip.title}", Ink.MUTED))
        left = content([[*line, (place, Ink.PLAIN)]])
        return left.truncate(max(0, self.size.width - verdict.cell_length), pad=True) + verdict


class Timeline(Widget):
    def __init__(self, recording: Recording, state: State) -> None:
        super().__init__()
        self._recording, self._state = recording, state

    def show(self, state: State) -> None:
        self._state = state
        self.refresh()

    def render(self) -> Content:
        state, recording = self._state, self._recording
        label = f" {recording.phase_at(state.position):<6}"
        width = max(1, self.size.width - len(label) - 1)

        def cell(action: int) -> int:
            return min(width - 1, action * width // max(1, len(recording.actions)))

        here = cell(state.position)
        passed = Ink.WARNING if state.recovering else Ink.PRIMARY
        cells = [("━", passed)] * here + [("─", Ink.MUTED)] * (width - here)
        for boundary in map(cell, (recording.setup_start, recording.run_start)):
            cells[boundary] = ("┿", passed) if boundary < here else ("┼", Ink.MUTED)
        for spec in state.armed:
            cells[cell(recording.jobs[spec.job or 0].start)] = ("!", Ink.WARNING)
        cells[here] = ("●", Ink.STRONG)
        for divergence in state.divergences:
            cells[cell(divergence.action)] = ("X", Ink.BAD)
        return content([[(label, Ink.MUTED), *cells]])


class Banner(Static):
    """Explains a divergence, follows the recovery, and gives the result."""

    def show(self, state: State) -> None:
        lines, mood = self._story(state)
        self.set_classes(mood)
        self.display = bool(lines)
        self.update(content(lines))

    def _story(self, state: State) -> tuple[list[Line], str]:
        if state.stage is Stage.FINISHED:
            return self._result(state), "good"
        if state.at_divergence or state.stage is Stage.GAVE_UP:
            return self._divergence(state), "bad"
        if state.recovering:
            return self._recovery(state), "warning"
        notes = [entry.text for entry in state.log if entry.kind is Happening.NOTE]
        if notes and not state.cycle:
            return [[(f"Buffers {notes[0]}. Supply them with -i.", Ink.PLAIN)]], "note"
        return [], "note"

    def _result(self, state: State) -> list[Line]:
        ending: Line = [
            (f"{state.log[-1].text.capitalize()}. ", Ink.GOOD),
            ("r restarts.", Ink.MUTED),
        ]
        outputs = list(state.outputs.items())[:2]
        return [ending, *([(f"{k}: ", Ink.STRONG), (summarise(v), Ink.PLAIN)] for k, v in outputs)]

    def _divergence(self, state: State) -> list[Line]:
        last = state.divergences[-1]
        title, hint = "Diverged", "c recovers, s takes one step of it."
        if state.stage is Stage.GAVE_UP:
            title, hint = f"Gave up after {count(state.attempt, 'attempt')}", "r restarts."
        lines: list[Line] = [[(f"{title} at {last.place}. ", Ink.BAD), (hint, Ink.MUTED)]]
        lines.append([(f"{last.comparison}.", Ink.PLAIN)])
        if last.diagnosis:
            lines.append([("Cause: ", Ink.STRONG), (f"{last.diagnosis.cause}.", Ink.PLAIN)])
        return lines

    def _recovery(self, state: State) -> list[Line]:
        steps = ("reset the GPU", "restore memory", f"re-execute to {state.divergences[-1].place}")
        current = 1 if state.stage is Stage.RESTORE else 2
        line: Line = []
        for index, step in enumerate(steps):
            mark, ink = ("✓", Ink.GOOD) if index < current else ("·", Ink.MUTED)
            line.append(
                (f"▶ {step}  ", Ink.STRONG) if index == current else (f"{mark} {step}  ", ink)
            )
        return [line]
