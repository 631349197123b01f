"""Styled text by meaning. It is never parsed as markup, so text from a file stays text."""

import os
from collections.abc import Iterable
from enum import StrEnum
from typing import TypeAlias

from textual.content import Content

from gpureplay.text import printable


class Ink(StrEnum):
    PLAIN = ""
    STRONG = "bold"
    MUTED = "$foreground 55%"
    PRIMARY = "$text-primary"
    ACCENT = "$text-accent"
    GOOD = "$text-success"
    WARNING = "$text-warning"
    BAD = "bold $text-error"

    @property
    def style(self) -> str:
        """Without colour, Textual would turn red into a grey that looks unimportant."""
        if "NO_COLOR" in os.environ and self is not Ink.MUTED:
            return "bold" if "bold" in self.value else ""
        return self.value


Line: TypeAlias = list[tuple[str, Ink]]


def content(lines: Iterable[Line]) -> Content:
    return Content("\n").join(
        Content.assemble(*((printable(text), ink.style) for text, ink in line)) for line in lines
    )
