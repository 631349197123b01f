"""Where `gpureplay setup linux` and `setup tee` put what a guest needs, and how its tools run."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import frozen

from gpureplay.errors import InputError
from gpureplay_emulator.hosts.setup.folder import current_folder
from gpureplay_emulator.hosts.setup.tool import run_tool

CROSS_PREFIX = "aarch64-linux-gnu-"
TOOLS_SETTING = "GPUREPLAY_TOOLS"


@frozen
class Linux:
    folder: Path
    """Its name is new with each setup."""

    @property
    def kernel(self) -> Path:
        return self.folder / "Image"

    @property
    def busybox(self) -> Path:
        return self.folder / "busybox"

    @property
    def modules(self) -> Path:
        return self.folder / "modules"

    @property
    def tools(self) -> Path:
        """Debian's programs for this machine, each behind a script that gives it its libraries."""
        return self.folder / "tools"

    @property
    def headers(self) -> Path:
        return next(self.tools.glob("usr/src/linux-headers-*-arm64"))

    @property
    def environment(self) -> dict[str, str]:
        """For the tools. Nothing of the user's may steer a build, since its result is cached."""
        return {
            TOOLS_SETTING: str(self.tools),
            "PATH": os.pathsep.join([f"{self.tools}/usr/bin", "/usr/bin", "/bin"]),
            "QEMU_MODULE_DIR": str(self.tools),
            **{name: os.environ[name] for name in ("TMPDIR",) if name in os.environ},
        }

    def run(
        self,
        task: str,
        command: Sequence[str],
        folder: Path,
        on_line: Callable[[str], None] = lambda line: None,
    ) -> None:
        settings = map("=".join, self.environment.items())
        run_tool(task, ["env", "-i", f"--chdir={folder}", *settings, *command], on_line)


def is_set_up(name: str) -> bool:
    return current_folder(name).is_dir()


def find_folder(name: str) -> Path:
    if not is_set_up(name):
        raise InputError(f"the guest for this is not set up; run `gpureplay setup {name}`")
    return current_folder(name).resolve()


def find_linux() -> Linux:
    return Linux(find_folder("linux"))
