"""The tabs that are plain reports: buffers, the GPU's state, and the story of the faults."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from gpureplay import Role
from gpureplay.families.mali import registers as mali
from gpureplay.families.mali.codes import Line as InterruptLine
from gpureplay.text import printable
from gpureplay_tui.app.ink import Ink, Line, content
from gpureplay_tui.debugger.session import Session
from gpureplay_tui.debugger.state import Happening, State
from gpureplay_tui.summaries import summarise

_HAPPENINGS = {
    Happening.NOTE: ("·", Ink.MUTED),
    Happening.FAULT: ("!", Ink.WARNING),
    Happening.DIVERGENCE: ("X", Ink.BAD),
    Happening.RECOVERY: ("↻", Ink.PRIMARY),
    Happening.FINISH: ("✓", Ink.GOOD),
    Happening.FAILURE: ("X", Ink.BAD),
}


class Report(VerticalScroll):
    def __init__(self, session: Session, *, id: str) -> None:
        super().__init__(id=id)
        self._session = session
        self._text = Static()

    def compose(self) -> ComposeResult:
        yield self._text

    def show(self, state: State) -> None:
        self._text.update(content(self.lines(state)))

    def lines(self, state: State) -> list[Line]:
        raise NotImplementedError


class TensorReport(Report):
    def lines(self, state: State) -> list[Line]:
        buffers = sorted(self._session.recording.buffers, key=lambda b: list(Role).index(b.role))
        names = max((len(printable(buffer.name)) for buffer in buffers), default=0)
        types = max((len(buffer.type_text) for buffer in buffers), default=0)
        lines: list[Line] = []
        for buffer in buffers:
            if buffer.name in state.outputs:
                note = summarise(state.outputs[buffer.name]), Ink.GOOD
            elif buffer.role is Role.OUTPUT:
                note = "not computed yet", Ink.MUTED
            elif {buffer.name, buffer.alias} & set(self._session.inputs):
                note = "supplied", Ink.PLAIN
            else:
                note = "zeros" if buffer.default is None else "from the recording", Ink.MUTED
            name = printable(buffer.name).ljust(names)
            facts = f"  {buffer.role:<6}  {buffer.type_text:<{types}}  "
            lines.append([(name, Ink.STRONG), (facts, Ink.MUTED), note])
        return lines


class GpuReport(Report):
    def lines(self, state: State) -> list[Line]:
        def row(label: str, *parts: tuple[str, Ink]) -> Line:
            return [(f"{label:<18}", Ink.MUTED), *parts]

        def address(name: str) -> str:
            return f"{values[f'{name}_HI'] << 32 | values[f'{name}_LO']:#x}"

        values = state.registers
        cores = [
            ("● ", Ink.GOOD) if values["SHADER_READY_LO"] >> n & 1 else ("○ ", Ink.MUTED)
            for n in range(values["SHADER_PRESENT_LO"].bit_length())
        ]
        powered = f"{values['SHADER_READY_LO'].bit_count()} powered"
        lines = [row("shader cores", *cores, (powered, Ink.PLAIN))]
        for slot in range(mali.JOB_SLOTS):
            status = mali.FAULT_CODE.describe(values[f"JS{slot}_STATUS"])
            head = f" at {address(f'JS{slot}_HEAD')}".removesuffix(" at 0x0")
            lines.append(row(f"job slot {slot}", (status + head, Ink.PLAIN)))
        if state.workgroups:
            lines.append(row("workgroups", ("{:,} of {:,}".format(*state.workgroups), Ink.PLAIN)))
        for space in range(mali.ADDRESS_SPACES):
            if config := values[f"AS{space}_TRANSCFG_LO"]:
                mode = f"{mali.ADDRESS_MODE.describe(config)}, table at "
                lines.append(
                    row(
                        f"address space {space}", (mode + address(f"AS{space}_TRANSTAB"), Ink.PLAIN)
                    )
                )
        for line in InterruptLine:
            register = mali.REGISTERS.by_name[f"{line.name}_IRQ_STATUS"]
            events = values[register.name]
            raised = f"raised: {register.explain(events) or hex(events)}", Ink.WARNING
            lines.append(row(f"{line.name} interrupt", raised if events else ("quiet", Ink.PLAIN)))
        return lines


class FaultReport(Report):
    def lines(self, state: State) -> list[Line]:
        lines: list[Line] = []
        for entry in state.log:
            mark, ink = _HAPPENINGS[entry.kind]
            lines.append([(f"{mark} cycle {entry.cycle:,}: ", ink), (entry.text, Ink.PLAIN)])
        lines += [[("! armed: ", Ink.WARNING), (str(spec), Ink.PLAIN)] for spec in state.armed]
        if not state.armed and not state.divergences:
            lines.append([("No fault is armed. Press f to inject one.", Ink.MUTED)])
        return lines
