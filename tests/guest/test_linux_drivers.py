"""Programs on Mesa and on Debian's own panfrost.ko and v3d.ko."""

import json
from pathlib import Path

import numpy as np
import pytest

import gpureplay
from gpureplay import DivergedError
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.program import run_program
from gpureplay_emulator.harness.record import record_program
from gpureplay_tui import Debugger
from support.drivers import both_families

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("guest_mesa")]

# Small whole numbers, on which every way to round agrees.
X, OTHER = (np.random.default_rng(n).integers(-999, 999, 1024).astype("f4") for n in range(2))


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.tofile("x.bin")


def right(x):
    return ((3 * x + 1) * x).tobytes()


def test_streams_status_files_and_settings_pass_through(monkeypatch, capfd):
    monkeypatch.setenv("GREETING", "it's $me")
    Path("in").write_bytes(data := np.random.default_rng(0).bytes(3 << 20))
    script = 'cat; echo "$GREETING $0" >&2; cp x.bin copy; kill -TERM $$'
    with Path("in").open("rb") as stdin, Path("out").open("wb") as stdout:
        done = run_program(["sh", "-c", script, "a b"], driver="linux", stdin=stdin, stdout=stdout)
    assert (done.status, done.jobs, done.failures) == (-15, 0, ())
    assert capfd.readouterr().err == "it's $me a b\n"
    assert (Path("out").read_bytes(), Path("copy").read_bytes()) == (data, X.tobytes())


def test_what_the_guest_cannot_run_is_refused_before_it_boots(cli):
    assert "no program 'absent'" in cli("run", "--driver=linux", "--", "absent").err
    assert "--driver is for a program" in cli("record", "a.onnx", "-ob", "--driver=linux").err


@both_families
def test_linux_logs_a_page_fault_and_a_hang_and_then_gives_right_answers(cli, polynomial, chip):
    # Linux never mends a page table, so that fault gets a process of its own.
    script = f"{polynomial} x.bin wrong.bin && {polynomial} x.bin y.bin 2"
    faults = "--fault=pte-corrupt@job=1", "--fault=job-hang@job=2"
    done = cli("run", "--driver=linux", "--gpu", chip, *faults, "--", "sh", "-c", script)
    assert done.status == 0, done.err
    assert Path("wrong.bin").read_bytes() != right(X) == Path("y.bin").read_bytes()

    Path("log").write_text(done.err)
    report = json.loads(cli("explain", "log", "--json").out)
    page_fault, hang = (fault for fault in report["faults"] if fault["follows"] is None)
    driver, reaction = ("v3d", "reset") if "v3d" in chip else ("panfrost", "timeout")
    assert [(f["driver"], f["kind"]) for f in (page_fault, hang)] == [
        (driver, "page-fault"),
        (driver, reaction),
    ]
    damaged = int(done.err.split("the page-table entry for ")[1].split()[0], 16)
    assert (page_fault["address"] >> 12, report["undecoded"]) == (damaged >> 12, [])
    assert done.err.splitlines()[hang["line"] - 2].startswith("gpureplay: job-hang@job=2 struck")


@both_families
def test_a_recording_replays_on_bare_metal_and_opens_in_the_debugger(cli, polynomial, chip):
    options = "--driver=linux", "--gpu", chip, "-op.grp", "-ix=x.bin", "--output=y"
    done = cli("record", *options, "--", polynomial, "{x}", "{y}")
    assert (done.status, done.err) == (0, "")
    OTHER.tofile("other.bin")
    arguments = "p.grp", "--nano=baremetal", "-iother.bin", "-oy.npy", "--fault=job-hang@job=1"
    assert cli("replay", *arguments, "--repeat=2").status == 0
    assert np.load("y.npy").tobytes() == right(OTHER)
    debugger = Debugger(gpureplay.load("p.grp"))
    debugger.run("break job 1")
    assert "job 1" in debugger.run("continue")
    assert cli("check", "p.grp").status == 0


def test_a_capture_fails_as_the_program_did(polynomial):
    with pytest.warns(UserWarning, match="ends with job 1, which failed"):
        recording = record_program([str(polynomial), "x.bin", "y.bin", "0"], driver="linux")
    with pytest.raises(DivergedError, match=r"job 1.*page fault writing"):
        EmulatedReplayer(recording, max_attempts=1).run()


@both_families
def test_pyopencl_multiplies_matrices_in_local_memory(chip):
    weights, x = (np.random.default_rng(n).normal(size=(32, 32)).astype("f4") for n in range(2))
    weights.tofile("w.bin")
    x.tofile("x.bin")
    program = Path(__file__).parents[1] / "mesa/programs/opencl.py"
    command = ["python3", str(program), "w.bin", "x.bin", "y.bin"]
    done = run_program(command, gpu=chip, driver="linux")
    assert (done.status, done.jobs, done.failures) == (0, 2, ())
    expected = np.exp(x @ weights) / np.exp(x @ weights).sum(1, keepdims=True)
    assert np.allclose(np.fromfile("y.bin", "f4"), expected.ravel(), atol=1e-4)
