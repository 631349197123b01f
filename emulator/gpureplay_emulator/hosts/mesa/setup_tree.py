"""Makes unpacked packages usable: what their maintainer scripts would do, and pip."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from gpureplay_emulator.hosts.mesa.installation import Installation
from gpureplay_emulator.hosts.setup.tool import Reporter, run_tool

_ALTERNATIVES = ("blas/libblas.so.3", "lapack/liblapack.so.3")
_MMDEBSTRAP_FILES = ("etc/fstab", "etc/hostname", "etc/resolv.conf")
_COMMON_IMPORTS = "import argparse, json, numpy.random, pyopencl.array, pyopencl.cache"


def link_tree(source: Path, target: Path) -> None:
    """Give `target` all the files of `source`, as hard links. None is ever changed in place."""
    command = ["cp", "--archive", "--link", "--remove-destination", "--no-target-directory"]
    run_tool(f"fill {target}", [*command, source, target])


def add_unpacked(tree: Path, root: Path) -> None:
    """Put into `root` the packages that mmdebstrap unpacked in `tree`."""
    shutil.rmtree(tree / "etc/apt")
    for name in _MMDEBSTRAP_FILES:
        (tree / name).unlink(missing_ok=True)
    root.mkdir(exist_ok=True)
    for name in ("usr", "etc"):
        if (tree / name).is_dir():
            _make_links_relative(tree, name)
            link_tree(tree / name, root / name)
    _link(root / "lib", "usr/lib")
    libraries = root / "usr/lib/aarch64-linux-gnu"
    for library in _ALTERNATIVES:
        if (libraries / library).exists():
            _link(libraries / Path(library).name, library)


def _make_links_relative(tree: Path, top: str) -> None:
    """An absolute link would lead to the host's file."""
    for folder, folders, files in os.walk(tree / top):
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink() and (target := path.readlink()).is_absolute():
                inside = re.sub(r"^/(?=(lib|bin|sbin)/)", "/usr/", str(target))
                if inside.startswith(("/usr/", "/etc/")):
                    _link(path, os.path.relpath(f"{tree}{inside}", folder))


def _link(path: Path, target: str) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def prepare_python(installation: Installation) -> None:
    """Check that it runs, and byte-compile what most programs import.

    Compiling every module would take minutes under qemu. The rest follow at their first import.
    """
    _python(installation, "start the arm64 Python", ["-c", _COMMON_IMPORTS])


def pip_install(installation: Installation, names: Sequence[str], reporter: Reporter) -> None:
    """The arm64 Python's own pip picks the right wheels, and sees what Debian's packages gave."""

    def show(line: str) -> None:
        if line.startswith("Successfully installed"):
            reporter.say(f"pip: {line.removeprefix('Successfully ')}")
        elif line.strip().startswith(("Collecting", "Downloading", "Installing")):
            reporter.show(f"pip: {line.strip()}")

    options = ["--only-binary=:all:", "--no-compile", "--no-input", "--no-user"]
    arguments = ["-m", "pip", "install", *options, "--break-system-packages", "--", *names]
    _python(installation, f"install {', '.join(names)} with pip", arguments, show)
    # Its scripts name this draft's Python, which does not last. `python3 -m` does their work.
    shutil.rmtree(installation.root / "usr/local/bin", ignore_errors=True)


def _python(
    installation: Installation,
    task: str,
    arguments: list[str],
    on_line: Callable[[str], None] = lambda line: None,
) -> None:
    qemu = [installation.qemu, "-cpu", "cortex-a72", "-L", installation.root]
    # -I leaves out the user's PYTHON variables and packages, which are for another Python.
    python = [installation.root / "usr/bin/python3", "-I", "-u"]
    run_tool(task, list(map(str, [*qemu, *python, *arguments])), on_line)
