"""`gpureplay setup mesa`, with the real mmdebstrap and a small signed archive of our own."""

import hashlib
import os
import platform
import shutil
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpureplay.errors import InputError
from gpureplay_emulator.hosts.mesa import setup, setup_tree
from gpureplay_emulator.hosts.mesa.installation import find_installation
from gpureplay_emulator.hosts.setup import debian
from gpureplay_emulator.hosts.setup.folder import current_folder
from gpureplay_emulator.hosts.setup.tool import run_tool

LIBRARIES = "usr/lib/aarch64-linux-gnu"
MESA_FILES = {
    f"{LIBRARIES}/blas/libblas.so.3": "blas",
    "usr/bin/absolute": Path("/lib/aarch64-linux-gnu/blas/libblas.so.3"),
    "var/lib/state": "",
}
SUITES = {
    "trixie": [
        ("mesa-opencl-icd", "25", "", {}),
        ("qemu-user", "1", "", {"usr/bin/qemu-aarch64": "#!/bin/sh\n"}),
        ("tool", "1", "Depends: mesa-opencl-icd, dpkg (>= 1.20)\n", {"usr/bin/tool": "tool"}),
        ("rival", "1", "Conflicts: mesa-opencl-icd\n", {}),
        ("broken", "1", "Depends: absent\n", {}),
    ],
    "trixie-backports": [("mesa-opencl-icd", "26", "", MESA_FILES)],
}


def build_package(folder, name, version, fields, files):
    """Returns its entry in the archive's index."""
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nInstalled-Size: 1\n{fields}"
    tree = folder / f"{name}_{version}"
    for path, content in {"DEBIAN/control": control, **files}.items():
        (tree / path).parent.mkdir(0o755, parents=True, exist_ok=True)
        if isinstance(content, Path):
            (tree / path).symlink_to(content)
        else:
            (tree / path).write_text(content)
            (tree / path).chmod(0o755)
    subprocess.run(["dpkg-deb", "-Znone", "--build", tree], check=True, capture_output=True)
    data = Path(f"{tree}.deb").read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    return f"{control}Filename: {tree.name}.deb\nSize: {len(data)}\nSHA256: {digest}\n\n"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    if not all(map(shutil.which, ("mmdebstrap", "gpg"))):
        pytest.skip("needs mmdebstrap and gpg")
    folder, home = tmp_path_factory.mktemp("archive"), tmp_path_factory.mktemp("gpg")

    def gpg(*arguments):
        command = ["gpg", "--homedir", home, "--batch", "--passphrase=", *arguments]
        subprocess.run(command, check=True, capture_output=True)

    for name in ("signer", "stranger"):
        gpg("--quick-generate-key", name, "ed25519", "sign")
        gpg("--output", folder / f"{name}.gpg", "--export", name)
    for suite, packages in SUITES.items():
        index = "".join(build_package(folder, *package) for package in packages).encode()
        release = f"Suite: {suite}\nDate: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n"
        for architecture in ("arm64", "amd64"):
            name = f"main/binary-{architecture}/Packages"
            (path := folder / "dists" / suite / name).parent.mkdir(parents=True)
            path.write_bytes(index)
            release += f" {hashlib.sha256(index).hexdigest()} {len(index)} {name}\n"
        (path := folder / "dists" / suite / "Release").write_text(release)
        gpg("--local-user=signer", "--output", path.with_name("InRelease"), "--clearsign", path)
    subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)
    return folder


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Runs a setup in a data folder of its own, and returns all that it said."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "my data"))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(debian, "host_architecture", lambda: "amd64")
    monkeypatch.setattr(setup, "PACKAGES", ("mesa-opencl-icd",))

    def set_up(*add, pip=(), say=lambda line: None):
        said = []
        reporter = SimpleNamespace(say=lambda x: (said.append(x), say(x)), show=lambda *_: None)
        said.append(setup.set_up(add, pip, reporter))
        return "\n".join(said)

    return set_up


@pytest.fixture
def mirror(archive, monkeypatch):
    monkeypatch.setattr(debian, "system_mirror", lambda: f"copy://{archive}")
    monkeypatch.setattr(debian, "KEYRING", archive / "signer.gpg")


def everything():
    paths = current_folder("mesa").parent.rglob("*")
    return {path: path.lstat().st_ino for path in paths if path.name != "lock"}


@pytest.mark.usefixtures("mirror")
def test_a_setup_unpacks_and_later_ones_add_only_what_is_missing(set_up, monkeypatch):
    assert "Mesa 26 is ready" in set_up()
    root = find_installation().root
    assert sorted(path.name for path in root.iterdir()) == ["etc", "lib", "usr"]
    assert not list(root.glob("etc/*"))
    assert (root / "usr/bin/absolute").read_text() == "blas"
    first = (root / LIBRARIES / "libblas.so.3").stat()

    assert "arm64: 1 package," in set_up("tool")
    assert (root / "usr/bin/tool").read_text() == "tool"
    assert os.path.samestat(first, (root / LIBRARIES / "libblas.so.3").stat())
    assert len(list(current_folder("mesa").parent.glob("tree-*"))) == 1

    monkeypatch.setenv("PATH", "")
    assert set_up("tool") == set_up() == f"Mesa 26 is ready in {current_folder('mesa').parent}"


@pytest.mark.slow
@pytest.mark.usefixtures("mirror")
def test_a_setup_that_fails_changes_nothing(set_up, monkeypatch):
    set_up()
    before = everything()
    for package, cause in {
        "tol": "trixie has no package tol for arm64",
        "too.": "not the name of",
        "to.l": "has no package to.l",
        "rival": "Conflicts: mesa-opencl-icd",
        "broken": "Depends: absent",
    }.items():
        with pytest.raises(InputError, match=cause):
            set_up("tool", package)
        assert everything() == before

    def interrupt(line):
        if "to download" in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        set_up("tool", say=interrupt)
    assert everything() == before


@pytest.mark.usefixtures("mirror")
def test_an_archive_that_another_key_signed_is_refused(set_up, archive, monkeypatch):
    monkeypatch.setattr(debian, "KEYRING", archive / "stranger.gpg")
    with pytest.raises(InputError, match="install a newer debian-archive-keyring"):
        set_up()
    assert find_installation() is None
    assert everything() == {}


@pytest.mark.slow
@pytest.mark.usefixtures("mirror")
def test_a_second_setup_waits_and_then_has_nothing_to_do(set_up):
    waiting, said = threading.Event(), []
    second = threading.Thread(target=lambda: said.append(set_up(say=lambda _: waiting.set())))

    def start_second(_):
        if second.ident is None:
            second.start()
            waiting.wait()

    set_up(say=start_second)
    second.join()
    assert [line.split()[0] for line in said[0].splitlines()] == ["waiting", "Mesa"]


@pytest.mark.slow
@pytest.mark.usefixtures("mirror")
def test_python_packages_accumulate(set_up, monkeypatch):
    asked = []
    monkeypatch.setattr(setup, "_PIP", "tool")
    monkeypatch.setattr(setup_tree, "pip_install", lambda _, names, __: asked.append(names))
    for names in (["a"], ["a", "b>=2"], ["b>=2"]):
        set_up(pip=names)
    assert asked == [["a"], ["b>=2"]]


@pytest.mark.parametrize("name", ["", "-o", "a b,c/", "./local", "x\n"])
def test_what_is_no_name_is_refused_at_once(set_up, name):
    with pytest.raises(InputError, match="not the name of a Debian package"):
        set_up(name)
    with pytest.raises(InputError, match="not the name of a Python package"):
        set_up(pip=[name])


def test_missing_tools_are_named(set_up, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(debian, "KEYRING", tmp_path / "absent")
    with pytest.raises(InputError, match="apt install mmdebstrap debian-archive-keyring"):
        set_up()


def test_an_arm64_host_is_told_what_to_install(set_up, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert "apt install mesa-opencl-icd tool && pip install 'a>1'" in set_up("tool", pip=["a>1"])
    assert find_installation() is None


def test_an_interrupt_ends_a_tools_children_too(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_tool("wait", ["sh", "-c", 'exec 3> "$0"; sleep 600 & echo; wait', pipe], interrupt)
    os.set_blocking(reader, True)
    with os.fdopen(reader, "rb") as file:
        assert file.read() == b""  # It ends when the last writer has.
