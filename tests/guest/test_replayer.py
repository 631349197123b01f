"""The C replayer gives Python's bytes in Linux's kernel and in OP-TEE, whatever goes wrong."""

import json

import numpy as np
import pytest
from attrs import evolve

import gpureplay
from faults.test_catalogue import SYMPTOMS
from gpureplay import RecordingError
from gpureplay.recording import actions as act
from gpureplay.replayer.events import Event
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.nano import NanoReplayer
from nano.recordings import digits_on
from support.bench import RW
from support.drivers import both_families
from support.guests import booted, outcome
from support.handmade import handmade, inserted
from support.kernels import recorded
from support.networks import random_image, random_weights
from support.samples import IMAGE, clean_digits, output, sample

slow = pytest.mark.slow


@pytest.fixture(params=["kernel", "tee"])
def deployment(request):
    request.getfixturevalue({"kernel": "linux", "tee": "tee"}[request.param])
    return request.param


@slow
@pytest.mark.usefixtures("linux")
def test_digits_in_the_kernel_recovers_and_gives_pythons_bytes(cli):
    np.save("image.npy", IMAGE["image"])
    faults = "--fault=job-hang@job=2", "--fault=pte-corrupt@job=1,attempt=2"
    done = cli("replay", "digits", "--nano=kernel", "-iimage.npy", "-oout.npy", "--json", *faults)
    assert done.status == 0, done.err
    report = json.loads(done.out)
    assert (report["status"], [d["job"] for d in report["divergences"]]) == ("recovered", [2, 1])
    assert np.load("out.npy").tobytes() == clean_digits()["probabilities"]


@slow
@pytest.mark.parametrize("name", ["digits", "digits-v3d"])
def test_every_kind_of_fault_ends_as_in_python(deployment, name):
    python = EmulatedReplayer(sample(name))
    clean = outcome(python, IMAGE)
    faults = [f"{kind}@job=1" for kind in python.fault_kinds]
    faults += list(SYMPTOMS) if name == "digits" else []
    faults = [*dict.fromkeys(faults), "job-hang@job=1,persistent", "jitter@job=0,percent=0"]
    with booted(sample(name), deployment) as nano:
        assert outcome(nano, IMAGE) == clean
        for fault in faults:
            expected, strikes = outcome(python, IMAGE, fault), len(nano.strikes)
            allowed = [clean if (deployment, fault) == ("tee", "irq-lost@job=1") else expected]
            if fault == "irq-spurious@job=1":  # So short a job may end before the guest looks.
                allowed.append(clean)
            assert outcome(nano, IMAGE, fault) in allowed, fault
            assert len(nano.strikes) > strikes
        while_running = "job-hang@job=1", "irq-spurious@job=1"
        assert outcome(nano, IMAGE, *while_running) == outcome(python, IMAGE, *while_running)
        assert nano.divergences[0].action == python.divergences[0].action
        assert outcome(nano, IMAGE) == clean


@slow
def test_the_real_mnist_recovers_from_one_fault_after_another(deployment, real_recording):
    recording = real_recording("mnist")
    weights, inputs = random_weights(recording), {"image": random_image(recording)}
    expected = outcome(EmulatedReplayer(recording, weights), inputs)[0]
    with booted(recording, deployment, weights) as nano:
        assert outcome(nano, inputs) == (expected, 1)
        faults = "core-offline@job=9", "pte-corrupt@job=20,attempt=2", "preempt@job=7,attempt=3"
        assert outcome(nano, inputs, *faults) == (expected, 3)


def long_sums(thread, x, out):
    total = thread.variable(0.0)
    for step in thread.range(1 << 21):
        total.value += x[(thread.x + step) & 63]
    out[thread.x] = total.value


@slow
@both_families
def test_the_guest_sees_a_long_job_running_and_waits_for_it(deployment, chip):
    recording = recorded(long_sums, chip)
    [job] = recording.jobs
    assert job.duration_ns > 10**8
    with booted(recording, deployment) as nano:
        nano.start()
        seen_running = 0
        while not nano.done:
            if nano.step(0) is Event.WAITING and job.start < nano.position < job.end:
                seen_running += isinstance(recording.actions[nano.position], act.WaitInterrupt)
        assert seen_running > 2
        assert (output(nano), nano.attempt) == outcome(EmulatedReplayer(recording), {})


@slow
def test_state_moves_on_once_for_each_run_that_finishes(deployment):
    python = EmulatedReplayer(sample("digits-train"))
    with booted(sample("digits-train"), deployment) as nano:
        for faults in ([], ["job-hang@job=3"], ["job-hang@job=3,persistent"], []):
            assert outcome(nano, {}, *faults) == outcome(python, {}, *faults)


@slow
@pytest.mark.usefixtures("linux")
@pytest.mark.filterwarnings("ignore:not supplied")
def test_new_weights_repeat_the_setup():
    python, ones = EmulatedReplayer(handmade()), {"bias": np.ones(16), "x": np.ones(16)}
    with booted(handmade(), "kernel") as nano:
        for inputs in (ones, {"x": np.arange(16)}, {"bias": np.arange(16)}, {"buf1": b"\0\0\x80?"}):
            assert nano.run(inputs)["total"].tolist() == python.run(inputs)["total"].tolist()


@slow
@pytest.mark.usefixtures("linux")
def test_a_mali_with_the_older_page_tables():
    recording = digits_on("mali-g31-mp2")
    with booted(recording, "kernel") as nano:
        assert outcome(nano, IMAGE) == outcome(EmulatedReplayer(recording), IMAGE)


def mapping(size):
    return inserted(handmade(), handmade().setup_start, act.Map(1 << 32, size, RW))


def test_what_cannot_fit_is_refused_before_any_guest_boots(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    gpureplay.save(mapping(8 << 20), "large.grp")
    done = cli("replay", "large.grp", "--nano=tee")
    assert (done.status, "the GPU's pages, over the limit of 8 MB" in done.err) == (3, True)
    large = evolve(handmade(), dumps=(*handmade().dumps, gpureplay.Dump.of(b"x" * (4 << 20))))
    with pytest.raises(RecordingError, match=r"image and buffers, over the limit of 4 MB"):
        NanoReplayer(large, deployment="tee")
    assert "8 at most" in cli("replay", *["a.grp"] * 9, "--nano=kernel").err
    for option, name in (("kernel", "linux"), ("tee", "tee")):
        done = cli("replay", "a.grp", "--nano", option)
        assert (done.status, f"run `gpureplay setup {name}`" in done.err) == (2, True)


@slow
@pytest.mark.usefixtures("tee")
def test_what_just_fits_the_tee_runs_there():
    ones = {"bias": np.ones(16), "x": np.ones(16)}
    with booted(mapping((8 << 20) - (96 << 10)), "tee") as nano:
        assert nano.run(ones)["total"].tolist() == [3] * 16
