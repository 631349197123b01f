"""Turns lines into styled text. It is never parsed as markup, so text from a file stays text."""

import os
from collections.abc import Iterable

from textual.content import Content, Span

from gpureplay.text import printable
from gpureplay_tui.debugger.ink import Ink, Line


def has_colour() -> bool:
    return "NO_COLOR" not in os.environ


def style_of(ink: str) -> str:
    """Without colour, Textual would turn red into a grey that looks unimportant."""
    if has_colour() or ink is Ink.MUTED:
        return str(ink)
    return " ".join(word for word in ink.split() if word in ("bold", "underline", "reverse"))


def content(lines: Iterable[Line]) -> Content:
    texts, spans, at = [], [], 0
    for line in lines:
        for raw, ink in line:
            texts.append(text := printable(raw))
            if ink and text:
                spans.append(Span(at, at + len(text), style_of(ink)))
            at += len(text)
        texts.append("\n")
        at += 1
    return Content("".join(texts[:-1]), spans)
