"""The text of the help."""

from gpureplay_tui.app.commands import GROUPS, TABS
from gpureplay_tui.debugger.ink import Ink, Line, say

_MORE_KEYS = (
    (f"1-{len(TABS)}", "Switch tabs. Tab moves between panes"),
    ("ctrl+p", "Search all commands, or change the theme (also ≡)"),
)
_SIGNS = (
    ("▶", Ink.ACCENT, "next"),
    ("!", Ink.WARNING, "fault"),
    ("X", Ink.BAD, "divergence"),
    ("↻", Ink.PRIMARY, "reset"),
    ("●", Ink.WARNING, "breakpoint"),
    ("◆", Ink.WARNING, "bookmark"),
)


def help_lines() -> list[Line]:
    lines: list[Line] = [
        say("Try it: close this with Esc, then press", Ink.STRONG),
        [("  f, Enter", Ink.ACCENT), ("  to arm a fault", Ink.PLAIN)],
        [("  c       ", Ink.ACCENT), ("  to run into it (and w says why it diverged)", Ink.PLAIN)],
        [("  c       ", Ink.ACCENT), ("  to watch it recover", Ink.PLAIN)],
        [],
        [piece for sign, ink, text in _SIGNS for piece in ((sign, ink), (f" {text}  ", Ink.PLAIN))],
    ]
    for title, commands in GROUPS.items():
        keys = [*((c.key, c.help) for c in commands), *_MORE_KEYS * (title == "General")]
        lines += [[], say(title, Ink.STRONG)]
        lines += [[(f"{key:>7}  ", Ink.ACCENT), (text, Ink.PLAIN)] for key, text in keys]
    return lines
