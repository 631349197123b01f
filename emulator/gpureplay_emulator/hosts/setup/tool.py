"""Running the outside tools that a setup needs, and telling the user how far they are."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from gpureplay.errors import InputError

_ERROR = re.compile(r"^(E: |Err:|ERROR: )|: error: |undefined reference")
_LAST_LINES = 5


class Reporter(Protocol):
    def say(self, text: str) -> None:
        """A line that stays."""

    def show(self, text: str, done: int = 0, total: int = 0) -> None:
        """Progress, which the next replaces."""


class ToolError(InputError):
    """A tool failed. The message has those of its lines that say why."""

    def __init__(self, task: str, lines: list[str]) -> None:
        causes = list(dict.fromkeys(filter(_ERROR.search, lines))) or lines[-_LAST_LINES:]
        super().__init__("\n  ".join([f"could not {task}:", *causes]))
        self.lines = lines


def run_tool(
    task: str,
    command: Sequence[str | Path],
    on_line: Callable[[str], None] = lambda line: None,
    environment: Mapping[str, str] | None = None,
) -> None:
    """Run a command to its end. If we are interrupted, all the processes that it started end."""
    lines = []
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "", **(environment or {})},
        errors="replace",
        process_group=0,
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(line.rstrip())
                on_line(lines[-1])
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise ToolError(task, lines or [f"{command[0]} ended with status {process.returncode}"])
