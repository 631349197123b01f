"""The debugger's screen: lays out the panes, and turns commands into moves of the session."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from textual import events, on
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Footer, Tab, Tabs

from gpureplay.text import printable
from gpureplay_tui.app.actions import ActionList
from gpureplay_tui.app.commands import COMMANDS, TAB_COMMANDS, TABS
from gpureplay_tui.app.detail import Detail
from gpureplay_tui.app.disassembly import Disassembly
from gpureplay_tui.app.driver import Advanced, Driver, Move, Stopped
from gpureplay_tui.app.fault_dialog import FaultDialog
from gpureplay_tui.app.header import Banner, StatusLine, Timeline
from gpureplay_tui.app.help import HelpDialog
from gpureplay_tui.app.jobs import JobList
from gpureplay_tui.app.memory import MemoryPane
from gpureplay_tui.app.reports import FaultReport, GpuReport, Report, TensorReport
from gpureplay_tui.app.rows import CursorRows
from gpureplay_tui.debugger.memory import MemoryView
from gpureplay_tui.debugger.session import Session
from gpureplay_tui.debugger.shaders import Listing, list_job
from gpureplay_tui.debugger.state import State

_ROOMY_WIDTH, _ROOMY_HEIGHT = 124, 32


class DebuggerApp(App[None]):
    TITLE = "gpureplay"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = "ActionList, OptionList, .dialog"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(command.binding for command in (*COMMANDS, *TAB_COMMANDS)),
        Binding("ctrl+c", "interrupt_or_quit", show=False, priority=True),
    ]

    def __init__(self, session: Session, *, pace: float = 0.6) -> None:
        super().__init__()
        self.session = session
        self.state = state = session.state()
        self._memory = MemoryView(session)
        self._regions = tuple(self._memory.regions())
        self.mover = Driver(self, session, self._memory, pace)
        self._tab = "trace"
        self._roomy = False
        recording = session.recording
        self._status = StatusLine(recording, session.name, state)
        self._timeline = Timeline(recording, state)
        self._banner = Banner()
        self._jobs = JobList(recording, state)
        self._actions = ActionList(recording, state)
        self._detail = Detail(recording)
        self._tabs = Tabs(*(Tab(f"{n} {t}", id=f"tab-{t.lower()}") for n, t in enumerate(TABS, 1)))
        self._tabs.can_focus = False
        self._panes = {
            "trace": Container(self._jobs, self._actions, self._detail, id="trace"),
            "memory": MemoryPane(self._memory, self._listing, id="memory"),
            "shader": Disassembly(id="shader"),
            "tensors": TensorReport(session, id="tensors"),
            "gpu": GpuReport(session, id="gpu"),
            "faults": FaultReport(session, id="faults"),
        }

    def compose(self) -> ComposeResult:
        yield from (self._status, self._timeline, self._banner)
        with Container(id="body"):
            yield self._tabs
            yield from self._panes.values()
        yield Footer(show_command_palette=False)

    def on_mount(self) -> None:
        self._arrange(self.size.width, self.size.height)
        self._show(self.state)

    def on_resize(self, event: events.Resize) -> None:
        if self._tabs.is_mounted:
            self._arrange(*event.size)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for command in (*COMMANDS, *TAB_COMMANDS):
            title = command.title[0].upper() + command.title[1:]
            yield SystemCommand(title, command.help, partial(self.run_action, command.action))
        yield SystemCommand("Theme", "Change the colours", self.action_change_theme)

    def _arrange(self, width: int, height: int) -> None:
        """With room, the trace stays above the tabs. Without, it folds into one of them."""
        roomy = width >= _ROOMY_WIDTH and height >= _ROOMY_HEIGHT
        body, trace = self._tabs.parent, self._panes["trace"]
        if roomy != self._roomy and isinstance(body, Container):
            self._roomy = roomy
            body.set_class(roomy, "roomy")
            body.move_child(trace if roomy else self._tabs, before=0)
            self._tabs.query_one("#tab-trace").display = not roomy
            self._tab = "memory" if roomy else "trace"
        self._open_tab(self._tab)

    def _open_tab(self, name: str) -> None:
        self._tab = name
        self._tabs.active = f"tab-{name}"
        for key, pane in self._panes.items():
            pane.display = key == name or (key == "trace" and self._roomy)
        self._show_tab()

    def action_show_tab(self, name: str) -> None:
        if name != "trace" or not self._roomy:
            self._open_tab(name)
        pane = self._actions if name == "trace" else self._panes[name]
        (pane if pane.can_focus else pane.children[0]).focus()

    def on_tabs_tab_activated(self, message: Tabs.TabActivated) -> None:
        name = self._tabs.active.removeprefix("tab-")
        if name == "trace" and self._roomy:
            self._open_tab(self._tab)
        elif name != self._tab:
            self.action_show_tab(name)

    def _show(self, state: State) -> None:
        self.state = state
        self._status.show(state, self.mover.busy)
        for widget in (self._timeline, self._banner, self._jobs, self._actions):
            widget.show(state)
        self._select(state.position)

    def _select(self, action: int) -> None:
        self._actions.place_cursor(action)
        self._jobs.place_cursor(self.session.recording.job_at(self._actions.cursor) or 0)
        self._detail.show(self._actions.cursor, self.state)
        self._show_tab()

    def _show_tab(self) -> None:
        pane, jobs = self._panes[self._tab], self.session.recording.jobs
        if isinstance(pane, Report):
            pane.show(self.state)
        elif self.mover.running_free:
            return  # Disassembling each job as it flies by would only slow the replay down.
        elif isinstance(pane, MemoryPane):
            pane.show(self._regions, jobs[self._jobs.cursor].address if jobs else None)
        elif isinstance(pane, Disassembly):
            pane.border_title = f"job {self._jobs.cursor}" if jobs else None
            pane.show(self._listing().lines)

    def _listing(self) -> Listing:
        jobs = self.session.recording.jobs
        return (
            list_job(self._memory, jobs[self._jobs.cursor].address) if jobs else Listing((), None)
        )

    def on_advanced(self, message: Advanced) -> None:
        self._show(message.state)

    def on_stopped(self, message: Stopped) -> None:
        self.mover.on_stopped()
        self._regions = message.regions
        self._show(message.state)
        if message.error:
            self.notify(printable(message.error), severity="error", markup=False)

    @on(CursorRows.Pointed)
    def _follow_cursor(self, message: CursorRows.Pointed) -> None:
        jobs = self.session.recording.jobs
        if message.rows is self._actions:
            self._select(message.index)
        elif jobs:
            self._select(jobs[message.index].start)
        if message.chosen:
            self.action_run_to_cursor()

    def _move(self, move: Move, *, free: bool = False) -> None:
        if self.mover.running_free:
            return
        if self.state.done:
            self.notify("The replay has ended. Press r to restart.")
            return
        self.clear_notifications()
        self.mover.submit(move, free=free)
        self._status.show(self.state, running=free)

    def action_step_cycles(self, cycles: int) -> None:
        self._move(partial(self.session.step_cycles, cycles))

    def action_step_action(self) -> None:
        self._move(self.session.step_action)

    def action_step_job(self) -> None:
        self._move(self.session.step_job)

    def action_resume(self) -> None:
        self._move(self.session.resume, free=True)

    def action_run_to_cursor(self) -> None:
        self.mover.interrupt()
        self.mover.submit(partial(self.session.run_to, self._actions.cursor), free=True)

    def action_interrupt(self) -> None:
        self.mover.interrupt()

    def action_interrupt_or_quit(self) -> None:
        if self.mover.busy:
            self.mover.interrupt()
        else:
            self.exit()

    def action_restart(self) -> None:
        self.mover.interrupt()
        self.mover.submit(self.session.restart)

    def action_disarm(self) -> None:
        self.mover.interrupt()
        self.mover.submit(self.session.disarm)
        self.notify("No fault is armed now.")

    def action_fault(self) -> None:
        self.mover.interrupt()
        if jobs := self.session.recording.jobs:
            self.push_screen(FaultDialog(self._jobs.cursor, len(jobs)), self._inject)
        else:
            self.notify("This recording has no job to strike.")

    def _inject(self, fault: str | None) -> None:
        def arm() -> None:
            job = self.session.recording.jobs[self.session.inject(text).at]
            ran = self.session.replayer.done or self.session.replayer.position >= job.end
            advice = "That job has run: press r, then c." if ran else "Press c."
            self.notify(f"Armed {text}. {advice}", markup=False, timeout=3)

        if text := fault or "":
            self.mover.submit(arm)

    def action_toggle_code(self) -> None:
        if isinstance(pane := self._panes[self._tab], MemoryPane):
            pane.toggle_code()

    def action_help(self) -> None:
        self.push_screen(HelpDialog())
