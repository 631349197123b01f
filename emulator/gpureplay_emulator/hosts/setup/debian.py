"""Downloads and unpacks Debian's packages with mmdebstrap, which needs no root to do that."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gpureplay.errors import InputError
from gpureplay_emulator.hosts.setup.tool import Reporter, ToolError, run_tool

SUITE = "trixie"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

NOTHING_UNPACKED = """\
Package: gpureplay
Status: install ok installed
Version: 1
Architecture: all
Provides: dpkg (= 2), debconf (= 2), debconf-2.0

"""
"""A dpkg status file. Only maintainer scripts need these, and their tar would hide the host's."""

_APT_OPTIONS = """\
APT::Cmd::Pattern-Only "true";
APT::Get::Remove "false";
"""
"""A misspelt name must not count as a regular expression, nor a new package push out an old one."""

_LEAVE_OUT = "--exclude=./usr/share/man --exclude=piglit/generated_tests/spec"
"""The second is 2 GB of desktop GL tests."""

_NETWORK_SETTINGS = re.compile(
    r"Acquire::(https?::|Retries |Force|Check-(Date|Valid-Until) )", re.I
)
_KEEP_FIRST_SOURCE = 'sed -i -n "1{{p;{}}}" "$1/etc/apt/sources.list"'
_ADD_BACKPORTS = f"s/ {SUITE} / {SUITE}-backports /p"
_ADD_SOURCES = "s/^deb /deb-src /p"


def check_tools() -> None:
    found = {"mmdebstrap": shutil.which("mmdebstrap"), "debian-archive-keyring": KEYRING.exists()}
    if missing := [name for name, present in found.items() if not present]:
        raise InputError(
            f"the setup needs {' and '.join(missing)}; "
            f"on Debian or Ubuntu: sudo apt install {' '.join(missing)}"
        )


def host_architecture() -> str:
    return _output("dpkg", "--print-architecture").strip()


def system_mirror() -> str | None:
    """Where this system gets Debian's packages, if it does."""
    listed = _output("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    return next((uri for uri in listed.split() if uri.startswith(("http", "mirror"))), None)


def unpack(
    packages: Sequence[str],
    tree: Path,
    reporter: Reporter,
    *,
    architecture: str,
    backports: bool,
    status: str = NOTHING_UNPACKED,
) -> str:
    """Unpack into the new folder `tree` what these need, beyond what the dpkg `status` lists.

    Returns the status with them.
    """
    sources = _KEEP_FIRST_SOURCE.format(_ADD_BACKPORTS if backports else "")
    options = [f"--setup-hook={sources}", f"--include={','.join(packages)}"]
    _bootstrap(tree, SUITE, architecture, options, status, reporter, backports=backports)
    for package in sorted(tree.glob("var/cache/apt/archives/*.deb")):
        status += f"{_output('dpkg-deb', '--field', package)}Status: install ok installed\n\n"
    return status


def download_source(package: str, suite: str, tree: Path, reporter: Reporter) -> Path:
    """Fetch into the new folder `tree` the archive that a package's authors released."""
    fetch = f'cd "$1" && APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get source --tar-only {package}'
    options = [f"--setup-hook={_KEEP_FIRST_SOURCE.format(_ADD_SOURCES)}", f"--extract-hook={fetch}"]
    _bootstrap(tree, suite, host_architecture(), options, NOTHING_UNPACKED, reporter)
    return next(tree.glob(f"{package}_*.orig.tar.*z"))


def _bootstrap(
    tree: Path,
    suite: str,
    architecture: str,
    options: list[str],
    status: str,
    reporter: Reporter,
    *,
    backports: bool = False,
) -> None:
    (tree / "var/lib/dpkg").mkdir(parents=True)
    (tree / "var/lib/dpkg/status").write_text(status, "utf-8")
    (tree / "no-keys").mkdir()
    (tree / "apt.conf").write_text(_apt_settings(backports), "utf-8")
    mirror = system_mirror()
    command = [
        *("mmdebstrap", "--verbose", "--variant=extract", "--format=directory"),
        # No maintainer script runs in this variant, so the mode is safe for root too.
        *("--mode=chrootless", "--skip=check/chrootless,check/empty,check/signed-by,cleanup"),
        *(f"--keyring={KEYRING}", f"--keyring={tree}/no-keys", f"--aptopt={tree}/apt.conf"),
        *(f"--architectures={architecture}", *options),
        *(suite, str(tree), *([mirror] if mirror else [])),
    ]
    try:
        progress = _AptProgress(reporter, architecture)
        run_tool("get Debian's packages", command, progress.read, {"TAR_OPTIONS": _LEAVE_OUT})
    except ToolError as error:
        raise _explained(error, suite, architecture) from None


def _apt_settings(backports: bool) -> str:
    """mmdebstrap reads none of the system's, but its way to the network must hold here too."""
    settings = filter(_NETWORK_SETTINGS.match, _output("apt-config", "dump").splitlines(True))
    release = f'APT::Default-Release "{SUITE}-backports";\n' if backports else ""
    return "".join([*settings, _APT_OPTIONS, release])


def _explained(error: ToolError, suite: str, architecture: str) -> InputError:
    log = "\n".join(error.lines)
    if unknown := re.findall(r"^E: Unable to locate package (\S+)", log, re.M):
        return InputError(f"Debian {suite} has no package {', '.join(unknown)} for {architecture}")
    if re.search(r"NO_PUBKEY|Missing key", log):
        return InputError(
            f"{error}\nDebian {suite}'s key is not in {KEYRING}: "
            "install a newer debian-archive-keyring"
        )
    if unmet := re.search(r"^The following packages have unmet dependencies:(\n .*)+", log, re.M):
        return InputError(f"could not get Debian's packages. {unmet[0]}")
    return error


class _AptProgress:
    """Follows what apt prints."""

    def __init__(self, reporter: Reporter, architecture: str) -> None:
        self._reporter, self._architecture = reporter, architecture
        self._total = 0
        self._download = ""

    def read(self, line: str) -> None:
        if match := re.match(r"(\d+) upgraded, (\d+) newly installed", line):
            self._total = int(match[1]) + int(match[2])
        elif match := re.match(r"Need to get (\S+ \w*B)", line):
            self._download = match[1]
        elif match := re.match(r"After this operation, (\S+ \w*B) of additional", line):
            self._reporter.say(
                f"{self._architecture}: {self._total} package{'s' * (self._total != 1)}, "
                f"{self._download} to download, {match[1]} unpacked"
            )
        elif match := re.match(r"Get:(\d+) .* (\S+) \S+ \S+ \[", line) if self._total else None:
            self._reporter.show(f"downloading {match[2]}", int(match[1]) - 1, self._total)
        elif line.startswith("I: running apt-get update"):
            self._reporter.show("reading Debian's list of packages")
        elif line.startswith("I: extracting"):
            self._reporter.show("unpacking")


def _output(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise ToolError(f"run {command[0]}", done.stderr.splitlines())
    return done.stdout
