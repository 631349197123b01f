import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve

import gpureplay
from gpureplay.nano import export_sources
from gpureplay.recording import actions as act
from gpureplay_emulator.hosts import compiler
from support.handmade import handmade, inserted

GUIDE = (Path(__file__).parents[2] / "docs/nano.md").read_text()


@pytest.mark.parametrize("deployment", ["hosted", "baremetal"])
def test_replay_tells_the_same_story_with_nano(cli, deployment):
    arguments = "replay", "digits-train", "--repeat=3", "--fault=job-hang@job=2", "--json", "-o"
    python, nano = cli(*arguments, "p.npz"), cli(*arguments, "n.npz", "--nano", deployment)
    assert (nano.status, nano.out) == (0, python.out)
    assert json.loads(nano.out)["status"] == "recovered"
    assert np.load("n.npz")["weights"].tobytes() == np.load("p.npz")["weights"].tobytes()
    assert (
        cli("replay", "a.grp", "--nano", deployment, "--fault=bus-fault@job=0,persistent").status
        == 1
    )


def test_it_is_the_c_that_runs(cli, monkeypatch):
    monkeypatch.delattr("gpureplay.replayer.executor.Executor.perform")
    assert cli("replay", "digits", "--nano=hosted").status == 0


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "unicorn", None)
    done = cli("replay", "a.grp", "--nano=baremetal")
    assert (done.status, "needs unicorn" in done.err, "gpureplay[nano]" in done.err) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize("option", ["--redundant", "--checkpoint-every=2", "--resume=x"])
def test_what_only_python_does_is_refused_by_name(cli, option):
    done = cli("replay", "a.grp", "--nano=hosted", option)
    assert (done.status, f"has no {option.split('=')[0]}" in done.err) == (2, True)


def test_export_refuses_an_unsafe_recording_and_a_pin_with_no_sources(cli):
    gpureplay.save(inserted(handmade(), 1, act.Write(0x60, 0)), "bad.grp")
    assert cli("export", "bad.grp", "--format=nano", "-o", "a.nano", "--sources=c").status == 3
    assert cli("export", "a.grp", "--format=nano", "-o", "a.nano", "--pin").status == 2
    assert cli("export", "a.grp", "--format=jsonl", "-o", "a.nano", "--sources=c").status == 2
    assert sorted(path.name for path in Path().iterdir()) == ["a.grp", "bad.grp"]


def test_the_guides_export_works_and_its_program_compiles(cli):
    export = re.search(r"^gpureplay (export .*)", GUIDE, re.M)[1]
    done = cli(*export.split())
    digest = hashlib.sha256(Path("digits.nano").read_bytes()).hexdigest()
    assert digest in done.out
    assert digest in re.sub("0x|, ", "", Path("nano/nano_config.h").read_text())
    Path("nano/program.c").write_text(re.search(r"```c\n(.*?)```", GUIDE, re.S)[1])
    command = [sys.executable, "-m", "ziglang", "cc", *compiler.WARNINGS, "-c", "program.c"]
    subprocess.run(command, cwd="nano", check=True)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_no_buffer_name_can_break_out_of_the_generated_header(tmp_path):
    names = ["*/ #error\n#error", "a-b", "a_b"]
    buffers = (evolve(b, name=name) for b, name in zip(handmade().buffers, names, strict=True))
    export_sources(evolve(handmade(), buffers=tuple(buffers)), tmp_path)
    check = '#include "nano_recording.h"\n_Static_assert(RECORDING_INDEX_A_B_2 == 2, "");\n'
    command = ["cc", "-Werror", "-fsyntax-only", "-I.", "-xc", "-"]
    subprocess.run(command, cwd=tmp_path, input=check, text=True, check=True)
