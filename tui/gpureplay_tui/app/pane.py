"""What all tabs have in common."""

from textual.containers import Container

from gpureplay_tui.debugger.state import State


class Pane(Container):
    def show(self, state: State, job: int, *, running: bool) -> None:
        """Called only while it is visible. `job` is the selected one."""

    def enter(self) -> None:
        """The user has turned to it."""
        next(child for child in self.query("*") if child.focusable and child.display).focus()
