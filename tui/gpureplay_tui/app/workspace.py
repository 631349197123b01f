"""Lays out the panes, and keeps them in step with the state and with each other."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.containers import Container
from textual.message import Message
from textual.widgets import Tab, Tabs

from gpureplay_tui.app.actions import ActionList
from gpureplay_tui.app.commands import TABS
from gpureplay_tui.app.console import ConsolePane
from gpureplay_tui.app.detail import Detail
from gpureplay_tui.app.faults import FaultPane
from gpureplay_tui.app.gpu import GpuPane
from gpureplay_tui.app.jobs import JobList
from gpureplay_tui.app.memory import MemoryPane
from gpureplay_tui.app.pane import Pane
from gpureplay_tui.app.rows import CursorRows
from gpureplay_tui.app.shader import ShaderPane
from gpureplay_tui.app.tensors import TensorPane
from gpureplay_tui.debugger.session import Session
from gpureplay_tui.debugger.state import State

_ROOMY_WIDTH, _ROOMY_HEIGHT = 124, 32


class Workspace(Container):
    """With room, the trace stays above the tabs. Without, it folds into one of them."""

    class Looked(Message):
        """The user has turned to another tab, or to another action, and perhaps chosen it."""

        def __init__(self, *, chosen: bool = False) -> None:
            super().__init__()
            self.chosen = chosen

    def __init__(self, session: Session, state: State, run: Callable[[str], None]) -> None:
        super().__init__()
        self._recording = recording = session.recording
        self._state, self._is_running = state, False
        self.jobs, self.actions = JobList(recording, state), ActionList(session, state)
        self._detail = Detail(recording)
        self.memory, self.shader = MemoryPane(session, state), ShaderPane(session)
        self.tensors, self.console = TensorPane(recording), ConsolePane(session, run)
        self._trace = Pane(self.jobs, self.actions, self._detail, id="trace")
        others = GpuPane(recording, state), FaultPane(recording, state)
        panes = (self._trace, self.memory, self.shader, self.tensors, *others, self.console)
        self._panes = dict(zip((tab.lower() for tab in TABS), panes, strict=True))
        self._tabs = Tabs(*(Tab(f"{n} {t}", id=f"tab-{t.lower()}") for n, t in enumerate(TABS, 1)))
        self._tabs.can_focus = False
        self.tab = self._earlier_tab = "trace"
        self._detour_from: str | None = None
        self._roomy = False

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._trace)

    async def on_mount(self) -> None:
        await self._arrange()
        self.show(self._state, running=False)

    async def on_resize(self, _: events.Resize) -> None:
        await self._arrange()

    def show(self, state: State, *, running: bool) -> None:
        moved = state.moment != self._state.moment or state.history is not self._state.history
        self._state, self._is_running = state, running
        self.jobs.show(state)
        self.actions.show(state)
        self.select(state.position if moved else self.actions.action)

    def select(self, action: int, job: int | None = None) -> None:
        self.actions.select(action)
        action = self.actions.action if job is None and self.actions.query_text else action
        self.jobs.place_cursor((self._recording.job_at(action) or 0) if job is None else job)
        self._detail.show(self.actions.action, self._state)
        self._show_tab()

    async def turn_to(self, name: str, *, focus: bool = True) -> None:
        self._detour_from = None
        if name != "trace" or not self._roomy:
            await self._open(name)
        if name == "trace":
            self.actions.focus()
        elif focus or not self._roomy:
            self._panes[name].enter()
        self.post_message(self.Looked())

    async def detour(self, name: str) -> None:
        """Show a tab that the user did not ask for, until the next move."""
        if name != self.tab:
            earlier = self.tab
            await self.turn_to(name, focus=False)
            self._detour_from = earlier

    async def end_detour(self) -> None:
        if self._detour_from:
            await self.turn_to(self._detour_from, focus=False)

    async def leave_console(self) -> None:
        await self.turn_to("trace" if self._roomy else self._earlier_tab)

    async def on_tabs_tab_activated(self, message: Tabs.TabActivated) -> None:
        name = self._tabs.active.removeprefix("tab-")
        if name == "trace" and self._roomy:
            await self._open(self.tab)
        elif name != self.tab:
            await self.turn_to(name)

    def on_cursor_rows_pointed(self, message: CursorRows.Pointed) -> None:
        if message.rows is self.actions:
            self.select(self.actions.action)
        elif self._recording.jobs:
            self.select(self._recording.jobs[message.index].start, message.index)
        self.post_message(self.Looked(chosen=message.chosen))

    async def _arrange(self) -> None:
        width, height = self.app.size
        roomy = width >= _ROOMY_WIDTH and height >= _ROOMY_HEIGHT
        if roomy != self._roomy:
            self._roomy = roomy
            self.set_class(roomy, "roomy")
            self.move_child(self._trace if roomy else self._tabs, before=0)
            self._tabs.query_one("#tab-trace").display = not roomy
            await self._open("memory" if roomy else "trace")

    async def _open(self, name: str) -> None:
        """A pane is mounted only when it is first needed, which brings the first frame forward."""
        if name != self.tab and self.tab != "console":
            self._earlier_tab = self.tab
        self.tab, self._tabs.active = name, f"tab-{name}"
        for key, pane in self._panes.items():
            pane.display = key == name or (key == "trace" and self._roomy)
        if self._panes[name].parent is None:
            await self.mount(self._panes[name])
        self._show_tab()

    def _show_tab(self) -> None:
        if (pane := self._panes[self.tab]).is_mounted:
            pane.show(self._state, self.jobs.cursor, running=self._is_running)
