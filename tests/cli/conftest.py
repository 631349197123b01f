import sys
from types import SimpleNamespace

import pytest

import gpureplay
from gpureplay_tui.cli import main
from support.handmade import handmade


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
