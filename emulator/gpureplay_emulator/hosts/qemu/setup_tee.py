"""`gpureplay setup tee`: Trusted Firmware and OP-TEE, built from Debian's sources."""

import re
import shutil
from pathlib import Path

from gpureplay.errors import InputError
from gpureplay.families import CHIPS, DEFAULT_CHIP
from gpureplay_emulator.hosts.qemu import setup, tee
from gpureplay_emulator.hosts.qemu.installation import Linux, find_linux
from gpureplay_emulator.hosts.setup import debian
from gpureplay_emulator.hosts.setup.folder import current_folder, drafting, only_setup
from gpureplay_emulator.hosts.setup.tool import Reporter, ToolError, run_tool

_OPTEE_SUITE = "unstable"
_NO_IMAGE = "0" * 64


def set_up(source: Path | None, reporter: Reporter) -> str:
    """See that the secure world can be built, anew if a `source` is given. Returns a line."""
    if source and not (source / "core/arch/arm/plat-vexpress/conf.mk").is_file():
        raise InputError(f"{source} does not hold OP-TEE's source, the repository optee_os")
    current = current_folder("tee")
    setup.set_up(reporter)
    if source or not current.is_dir():
        debian.check_tools()
        with only_setup(current, reporter):
            if source or not current.is_dir():  # Or the setup that we waited for has done it.
                with drafting(current) as (draft, scratch):
                    _install(find_linux(), source, draft, scratch, reporter)
    settings = (current / "optee/mk/config.mk").read_text("utf-8")
    version = ".".join(re.findall(r"^CFG_OPTEE_REVISION_M\w+ \?= (\d+)", settings, re.M))
    return f"OP-TEE {version} is ready in {current.parent}"


def _install(
    linux: Linux, source: Path | None, draft: Path, scratch: Path, reporter: Reporter
) -> None:
    def fetch(package: str, suite: str, folder: Path) -> None:
        reporter.say(f"from Debian {suite}: the source of {package}")
        archive = debian.download_source(package, suite, scratch / package, reporter)
        folder.mkdir()
        options = ["--strip-components=1", "--no-same-owner", f"--directory={folder}"]
        run_tool(f"unpack {archive.name}", ["tar", "-xf", archive, *options])

    def show(line: str) -> None:
        reporter.show(f"building: {' '.join(line.split())}")

    if source:
        unwanted = shutil.ignore_patterns(".git", "out")
        shutil.copytree(source, draft / "optee", symlinks=True, ignore=unwanted)
    else:
        try:
            fetch("optee-os", _OPTEE_SUITE, draft / "optee")
        except ToolError as error:
            raise InputError(f"{error}\nWith a copy of OP-TEE's source, give --source") from None
    fetch("arm-trusted-firmware", debian.SUITE, scratch / "stages")
    tee.build_boot_stages(linux, scratch / "stages", draft, show)
    tee.build_optee(linux, draft, CHIPS[DEFAULT_CHIP], _NO_IMAGE, show)
