"""The help dialog."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from gpureplay_tui.app.commands import COMMANDS, TABS
from gpureplay_tui.app.ink import Ink, Line, content

_MORE_KEYS = (
    (f"1-{len(TABS)}", "Switch tabs. Tab moves between panes"),
    ("ctrl+p", "Search all commands, or change the theme"),
)


class HelpDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,enter", "dismiss")]

    def compose(self) -> ComposeResult:
        keys = [*((command.key, command.help) for command in COMMANDS), *_MORE_KEYS]
        lines: list[Line] = [
            [("Try it: f and Enter arm a fault, c runs into it, and c recovers.", Ink.STRONG)],
            [],
            *([(f"{key:>7}  ", Ink.ACCENT), (text, Ink.PLAIN)] for key, text in keys),
            [],
            [
                ("▶ ● ", Ink.ACCENT),
                ("next action   ", Ink.PLAIN),
                ("! ", Ink.WARNING),
                ("armed fault   ", Ink.PLAIN),
                ("X ", Ink.BAD),
                ("divergence   ┼ a new phase", Ink.PLAIN),
            ],
        ]
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title = "Help"
            dialog.border_subtitle = "esc closes"
            yield Static(content(lines))

    def on_click(self) -> None:
        self.dismiss()
