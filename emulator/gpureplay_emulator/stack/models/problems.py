"""Everything that stands in the way of recording a model, told briefly."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpureplay.errors import InputError, RecordingError
from gpureplay.text import count, printable

_MOST_LISTED = 20
_LONGEST = 300
_PARTICULARS = re.compile(r"'[^']*'|--\w+ \S+|[0-9]+")


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class Problems:
    """Those that differ only in names and numbers count as one reason."""

    def __init__(self) -> None:
        self._groups: dict[str, list[tuple[str, str]]] = {}

    def add(self, subject: str, reason: str) -> None:
        self._groups.setdefault(
            _PARTICULARS.sub("", reason) + re.sub(r"'.*'", "", subject), []
        ).append((subject, reason))

    def raise_any(self, path: Path) -> None:
        if not self._groups:
            return
        lines = []
        for (subject, reason), *others in [*self._groups.values()][:_MOST_LISTED]:
            more = f" and {len(others):,} more" if others else ""
            lines.append(printable(f"{subject[:_LONGEST]}{more}: {reason[:_LONGEST]}"))
        if (unlisted := len(self._groups) - len(lines)) > 0:
            lines.append(f"and {unlisted:,} more")
        heading = f"cannot record {path}, for {count(len(self._groups), 'reason')}:"
        raise RecordingError("\n  ".join([heading, *lines]))


@contextmanager
def as_value_error() -> Iterator[None]:
    """An operator that is given nonsense trips over it in many ways."""
    try:
        yield
    except InputError as error:
        raise ValueError(first_line(error)) from error
    except (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError) as error:
        raise ValueError("its inputs and attributes do not fit together") from error
