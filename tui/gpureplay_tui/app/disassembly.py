"""Highlighted shader code."""

from pygments.token import Comment, Keyword, Name, Number, Operator

from gpureplay_emulator.mali.bifrost.lexer import BifrostLexer
from gpureplay_tui.app.ink import Ink, Line
from gpureplay_tui.app.rows import Rows

_INKS = {
    Comment: Ink.MUTED,
    Comment.Single: Ink.MUTED,
    Comment.Preproc: Ink.MUTED,
    Keyword: Ink.PRIMARY,
    Keyword.Reserved: Ink.BAD,
    Name.Function: Ink.ACCENT,
    Name.Label: Ink.STRONG,
    Name.Constant: Ink.WARNING,
    Name.Builtin: Ink.MUTED,
    Number: Ink.GOOD,
    Operator: Ink.PRIMARY,
}
_LEXER = BifrostLexer(stripnl=False, ensurenl=False)


class Disassembly(Rows):
    _lines: tuple[str, ...] = ()

    def show(self, lines: tuple[str, ...]) -> None:
        if lines != self._lines:
            self._lines = lines
            self.set_count(len(lines), max(map(len, lines), default=0))
            self.scroll_home(animate=False)

    def row(self, index: int) -> Line:
        tokens = _LEXER.get_tokens(self._lines[index])
        return [(text, _INKS.get(token, Ink.PLAIN)) for token, text in tokens]
