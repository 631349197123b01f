import functools
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import gpureplay
from gpureplay_emulator import ShaderCache
from gpureplay_tui.cli import main
from support.handmade import handmade

RECORDINGS = "GPUREPLAY_RECORDINGS"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_shader_cache(tmp_path_factory):
    """Keeps tests out of the user's cache. Parallel workers share one."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        patch.setenv("GPUREPLAY_CACHE", str(shared / "cache"))
        yield


@pytest.fixture(scope="session", autouse=True)
def _shared_shaders():
    """Thousands of short-lived GPUs would each load the same shaders again."""
    for_settings = functools.cache(lambda *_: ShaderCache())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "gpureplay_emulator.shader.engine.ShaderCache",
            lambda: for_settings(*map(os.environ.get, ("GPUREPLAY_CACHE", "GPUREPLAY_CPU"))),
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def _host_threads_share_short_rounds():
    """Or the tests' small programs would never run on two."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gpureplay_emulator.shader.compiler.executor._LEAST_SHARED_WORK", 1 << 10)
        yield


@pytest.fixture(scope="session")
def real_folder():
    """Gives the folder of one of the public Mali recordings, by name."""
    if RECORDINGS not in os.environ:
        pytest.skip(
            f"set {RECORDINGS} to a folder whose mali-g71/ holds mnist, mobilenet, alexnet and "
            "squeezenet, from replayer/recs/ in https://github.com/bakhi/GPUReplay"
        )
    root = Path(os.environ[RECORDINGS]).resolve() / "mali-g71"
    assert root.is_dir(), f"{RECORDINGS} is set, but {root} does not exist"
    return lambda name: root / name


@pytest.fixture(scope="session")
def real_recording(real_folder):
    return functools.cache(lambda name: gpureplay.load(real_folder(name)))


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `gpureplay` in a folder of its own, which holds a.grp."""
    monkeypatch.chdir(tmp_path)
    gpureplay.save(handmade(), "a.grp")

    def run(*arguments, entry=main.main):
        monkeypatch.setattr(sys, "argv", ["gpureplay", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            entry()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run
