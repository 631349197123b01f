"""The debugger's commands. Keys on the screen, the console and `gpureplay debug` all run these."""

from gpureplay import InputError
from gpureplay.text import suggest
from gpureplay_tui.debugger.console import code, lab, looking, moving, stopping  # noqa: F401
from gpureplay_tui.debugger.console.registry import ALIASES, COMMANDS, Command, Reply, command
from gpureplay_tui.debugger.ink import Ink, Line, say
from gpureplay_tui.debugger.session import Session

__all__ = ["COMMANDS", "Reply", "complete", "execute", "split"]

_ORDER = ("moving", "stopping", "looking", "code", "lab", "console")


def split(script: str) -> list[str]:
    """The commands of a script, which semicolons or lines part."""
    lines = (
        line for line in script.lstrip("\ufeff").splitlines() if not line.lstrip().startswith("#")
    )
    return [text.strip() for line in lines for text in line.split(";") if text.strip()]


def execute(session: Session, text: str) -> Reply:
    """Run one command. A wrong one raises `InputError`."""
    if "\0" in text:
        raise InputError("the command holds a NUL character")
    name, *rest = text.split(maxsplit=1) or ["where"]
    found = _find(name)
    return found.run(session, found.arguments("".join(rest).strip()))


def complete(session: Session, text: str) -> list[str]:
    """The commands that some text could be the start of, up to the end of its last word."""
    head, space, word = text.rpartition(" ")
    name = ALIASES.get(first := head.split()[0].lower(), first) if head.strip() else None
    if name is None:
        words = list(COMMANDS)
    elif name in COMMANDS:
        words = list(COMMANDS[name].words(session))
    else:
        return []
    return [head + space + w for w in dict.fromkeys(words) if w.lower().startswith(word.lower())]


def _find(name: str) -> Command:
    name = ALIASES.get(name.lower(), name.lower())
    if name not in COMMANDS:
        hint = suggest(name, COMMANDS)
        raise InputError(f"unknown command '{name}'; {hint if '?' in hint else 'try help'}")
    return COMMANDS[name]


@command("help [COMMAND]", "List the commands, or explain one", words=lambda _: COMMANDS)
def _help(_: Session, words: list[str]) -> Reply:
    if words:
        found = _find(words[0])
        details = [say(line.strip()) for line in (found.run.__doc__ or "").strip().splitlines()]
        return Reply([say(found.usage, Ink.STRONG), say(f"{found.summary}."), *details])
    lines: list[Line] = [
        [(f"{found.name:<9}", Ink.ACCENT), (found.summary, Ink.PLAIN)]
        for found in sorted(COMMANDS.values(), key=lambda found: _ORDER.index(found.group))
    ]
    return Reply([*lines, say("help COMMAND says more. Semicolons part commands.", Ink.MUTED)])
