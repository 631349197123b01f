"""The lines under the timeline, which say what has just happened."""

from textual.widgets import Static

from gpureplay.replayer.replayer import Stage
from gpureplay.text import count
from gpureplay_tui.app.styling import content
from gpureplay_tui.debugger.state import State
from gpureplay_tui.debugger.text.lines import Line, Style, line_of
from gpureplay_tui.debugger.views.ending import ending_of
from gpureplay_tui.summaries import summarise

_CLASSES = {Style.GOOD: "good", Style.WARNING: "warning", Style.BAD: "bad"}
_TO_TRY = (
    ("c", "to run"),
    ("n", "for a job"),
    ("4", "for tensors"),
    ("f", "for a fault"),
    ("?", "for all keys"),
)
_FIRST_HINT: Line = [
    ("Try", Style.STRONG),
    *(piece for key, text in _TO_TRY for piece in ((f"  {key} ", Style.ACCENT), (text, ""))),
]


class Banner(Static):
    """Explains a divergence, follows the recovery, and gives the result."""

    _shown: tuple[list[Line], str] | None = None
    _has_moved = False

    def show(self, state: State, headline: Line | None) -> None:
        self._has_moved |= state.cycle > 0
        lines, css_class = self._describe(state)
        if headline:
            lines = [headline] if css_class == "note" else [headline, *lines]
        if (lines, css_class) != self._shown:  # An update lays out the whole screen anew.
            self._shown = lines, css_class
            self.set_classes(css_class)
            self.display = bool(lines)
            self.update(content(lines))

    def _describe(self, state: State) -> tuple[list[Line], str]:
        """The lines, and the CSS class to show them in."""
        if state.stage is Stage.FINISHED:
            return self._result(state)
        if state.at_divergence or state.stage is Stage.GAVE_UP:
            return self._divergence(state), "bad"
        if state.recovering:
            return self._recovery(state), "warning"
        lines = [] if self._has_moved else [_FIRST_HINT]
        if state.notice and not state.cycle:
            lines.append(line_of(f"Buffers {state.notice}. Supply them with -i, or press u."))
        return lines, "note"

    def _result(self, state: State) -> tuple[list[Line], str]:
        ending, outputs = ending_of(state), list(state.outputs.items())[:2]
        labels = state.memory.address_map.recording.symbols.labels
        return [
            [(f"{ending.text} ", ending.style), (ending.hint, Style.MUTED)],
            *(line_of(f"{k}: ", Style.STRONG) + line_of(summarise(v, labels)) for k, v in outputs),
        ], _CLASSES[ending.style]

    def _divergence(self, state: State) -> list[Line]:
        last = state.divergences[-1]
        title, hint = "Diverged", "w says why, and c recovers."
        if state.stage is Stage.GAVE_UP:
            title, hint = f"Gave up after {count(state.attempt, 'attempt')}", "w says why."
        lines: list[Line] = [[(f"{title} at {last.place}. ", Style.BAD), (hint, Style.MUTED)]]
        lines.append([(f"{last.comparison}.", Style.PLAIN)])
        if last.diagnosis:
            lines.append([("Cause: ", Style.STRONG), (f"{last.diagnosis.cause}.", Style.PLAIN)])
        return lines

    def _recovery(self, state: State) -> list[Line]:
        steps = ("reset the GPU", "restore memory", f"re-execute to {state.divergences[-1].place}")
        current = 1 if state.stage is Stage.RESTORE else 2
        line: Line = []
        for index, step in enumerate(steps):
            mark, style = ("✓", Style.GOOD) if index < current else ("·", Style.MUTED)
            line.append(
                (f"▶ {step}  ", Style.STRONG) if index == current else (f"{mark} {step}  ", style)
            )
        return [line]
