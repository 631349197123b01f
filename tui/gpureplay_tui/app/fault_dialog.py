"""Chooses a fault to inject."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Checkbox, Input, Label, OptionList

from gpureplay_emulator.faults.catalogue import KINDS
from gpureplay_tui.app.ink import Ink, content


class FaultDialog(ModalScreen[str]):
    """Its result is a fault's SPEC."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("left", "shift_job(-1)"),
        Binding("right", "shift_job(1)"),
        Binding("p", "toggle_persistent"),
    ]

    def __init__(self, job: int, jobs: int) -> None:
        super().__init__()
        self._jobs = jobs
        self._job = Input(str(job), restrict=r"[0-9]*", max_length=7, compact=True)
        self._persistent = Checkbox("strikes once", compact=True)
        self._kinds = OptionList(
            *(
                content([[(f"{kind.name:<14}", Ink.STRONG), (kind.summary, Ink.PLAIN)]])
                for kind in KINDS.values()
            ),
            compact=True,
        )

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "Inject a fault"
            dialog.border_subtitle = "↑↓ kind  ←→ job  p persistent  enter inject  esc cancel"
            yield self._kinds
            with Horizontal():
                yield Label(f"Job (0-{self._jobs - 1})")
                yield self._job
                yield self._persistent
                yield Button("Inject", variant="primary", compact=True)

    def action_shift_job(self, distance: int) -> None:
        self._job.value = str((int(self._job.value or 0) + distance) % self._jobs)

    def action_toggle_persistent(self) -> None:
        self._persistent.toggle()

    def on_checkbox_changed(self, message: Checkbox.Changed) -> None:
        self._persistent.label = "persistent" if message.value else "strikes once"

    def on_option_list_option_selected(self) -> None:
        self._submit()

    def on_input_submitted(self) -> None:
        self._submit()

    def on_button_pressed(self) -> None:
        self._submit()

    def _submit(self) -> None:
        kind = list(KINDS)[self._kinds.highlighted or 0]
        self.dismiss(f"{kind}@job={self._job.value}" + ",persistent" * self._persistent.value)
