"""Everything that the user can ask for. Keys, the palette and the help all come from here."""

from typing import NamedTuple

from textual.binding import Binding

TABS = ("Trace", "Memory", "Shader", "Tensors", "GPU", "Faults")


class Command(NamedTuple):
    key: str
    action: str
    title: str
    help: str
    in_footer: bool = False

    @property
    def binding(self) -> Binding:
        return Binding(self.key, self.action, self.title, show=self.in_footer)


# A narrow footer drops its last entries, so help and quit come first.
COMMANDS = (
    Command("?", "help", "help", "Show the keys and the symbols", True),
    Command("q", "quit", "quit", "Leave the debugger", True),
    Command("s", "step_action", "step", "Take one action, or one step of a recovery", True),
    Command("n", "step_job", "next job", "Run to the start of the next job", True),
    Command("c", "resume", "continue", "Run to the next divergence, or to the end", True),
    Command("f", "fault", "fault", "Inject a fault into a job", True),
    Command("r", "restart", "restart", "Start over, with the same faults armed", True),
    Command("escape", "interrupt", "pause", "Stop where it is, even inside a job", True),
    Command(".", "step_cycles(1)", "one cycle", "Advance by one cycle"),
    Command("m", "step_cycles(1000)", "1,000 cycles", "Advance by 1,000 cycles, a microsecond"),
    Command("g", "run_to_cursor", "go to cursor", "Run to the selected action (also Enter)"),
    Command("x", "disarm", "disarm", "Remove every armed fault"),
    Command("v", "toggle_code", "hex or code", "Show a shader region as hex or as code"),
)
TAB_COMMANDS = tuple(
    Command(str(number), f"show_tab('{tab.lower()}')", f"{tab} tab", f"Show the {tab} tab")
    for number, tab in enumerate(TABS, 1)
)
