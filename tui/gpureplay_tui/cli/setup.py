"""`gpureplay setup`."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from gpureplay_emulator.harness.frontend import set_up_linux, set_up_mesa, set_up_tee
from gpureplay_tui.cli.common import say
from gpureplay_tui.cli.progress import Progress
from gpureplay_tui.cli.run import tidying_up_on_signals


class _Reporter(Progress):
    def say(self, text: str) -> None:
        self.clear()
        say(text)


@click.group()
def setup() -> None:
    """Fetch the outside software that other commands run.

    It goes into your data folder, which XDG_DATA_HOME moves. No root is needed.
    """


@setup.command()
@click.option("--add", multiple=True, metavar="PACKAGE", help="From Debian, too. Repeatable.")
@click.option("--pip", multiple=True, metavar="NAME", help="A Python package, too. Repeatable.")
def mesa(add: tuple[str, ...], pip: tuple[str, ...]) -> None:
    """Unpack Debian's arm64 Mesa, for `run` and `record`.

    With it come Python, NumPy, pyopencl, the APIs' headers and qemu-user: about 220 MB to
    download, and 800 MB on disk. What earlier setups added stays.
    """
    _set_up(partial(set_up_mesa, add, pip))


@setup.command()
def linux() -> None:
    """Unpack an arm64 Linux guest, for --nano kernel and --driver linux.

    It is Debian's kernel, with QEMU and a compiler: about 200 MB to download, and 500 MB on disk.
    """
    _set_up(set_up_linux)


@setup.command()
@click.option("--source", type=Path, metavar="DIR", help="OP-TEE's source, instead of Debian's.")
def tee(source: Path | None) -> None:
    """Build OP-TEE and Trusted Firmware, for --nano tee.

    It does `setup linux` first. OP-TEE's source comes from Debian's unstable suite.
    """
    _set_up(partial(set_up_tee, source))


def _set_up(work: Callable[[_Reporter], str]) -> None:
    # A step can be silent for long, so each is shown however soon it follows the last.
    with tidying_up_on_signals(), closing(_Reporter(interval=0)) as reporter:
        ready = work(reporter)
    say(ready)
