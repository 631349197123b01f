import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest as checksum

import gpureplay
from gpureplay import DivergedError, InputError, RecordingError, Replayer
from gpureplay.recording.actions import Map
from gpureplay.replayer.events import Event
from gpureplay_emulator import EmulatedReplayer, create_device
from support.bench import RX, Bench, Board
from support.handmade import handmade, inserted
from support.networks import random_image, random_weights
from support.samples import IMAGE, clean_digits, digits, finish, output, sample

DIGITS = sample("digits")
FIXTURES = Path(__file__).parents[1] / "fixtures"
ONES = {"bias": np.ones(16), "x": np.ones(16)}


@pytest.mark.parametrize("every", [None, 1])
def test_preempting_at_any_action_gives_the_clean_output(every):
    for action in range(len(DIGITS.actions)):
        replayer = digits(f"preempt@action={action}", checkpoint_every=every)
        events = finish(replayer)
        assert events[events.index(Event.PREEMPTED) + 1] is Event.RESUMED
        assert (output(replayer), replayer.divergences) == (clean_digits(), ())


@pytest.mark.parametrize("every", [None, 2])
@pytest.mark.parametrize("tenths", [1, 5, 8])
def test_so_does_preempting_inside_any_job(every, tenths):
    for number, job in enumerate(DIGITS.jobs):
        spec = f"preempt@job={number},delay={job.duration_ns * tenths // 10}"
        replayer = digits(spec, checkpoint_every=every)
        assert (output(replayer), replayer.divergences) == (clean_digits(), ())
        assert replayer.strikes[0].action == job.start + 1


def test_a_persistent_preemption_still_lets_the_run_end():
    assert output(digits("preempt@job=2,persistent")) == clean_digits()


def test_resuming_from_a_checkpoint_repeats_no_finished_job():
    replayer = digits("preempt@job=3", checkpoint_every=1)
    while replayer.step() is not Event.CHECKPOINT_RESTORED:
        pass
    assert replayer.position == DIGITS.jobs[2].end


def test_the_next_user_finds_nothing_of_ours_and_leaves_nothing_that_matters():
    device = create_device(page_seed=3)
    ours = Replayer(DIGITS, device, checkpoint_every=1)
    ours.start(IMAGE)
    while ours.step(1000) is not Event.WAITING or ours.position < DIGITS.jobs[3].start:
        pass
    assert ours.preempt() is Event.PREEMPTED
    touched = device.pages_changed_since(0).tolist()
    assert len(touched) > 10
    assert not any(any(device.read_memory(page, 4096)) for page in touched)
    assert not any(slot.active for slot in device.slots)
    assert not any(space.walker.mapped_pages() for space in device.spaces)

    assert Replayer(handmade(), device).run(ONES)["total"].tolist() == [3] * 16
    assert (output(ours), ours.divergences) == (clean_digits(), ())


def test_a_replay_begins_by_resetting_what_another_user_left():
    bench = Bench()
    bench.write("JS1_CONFIG_NEXT", 5)  # The recording never sets the job's address space.
    result = Replayer(handmade(), bench.gpu).run(ONES)
    assert (result.status, result["total"].tolist()) == ("ok", [3] * 16)


def test_preempting_between_runs_keeps_the_result_and_the_state():
    calm, disturbed = (EmulatedReplayer(sample("digits-train")) for _ in range(2))
    for _ in range(3):
        disturbed.run()
        disturbed.preempt()
        assert disturbed.result()["weights"].tobytes() == calm.run()["weights"].tobytes()


def test_a_gpu_that_will_not_reset_is_not_handed_over():
    replayer = digits("reset-stuck@job=1,hard=1", "preempt@job=1,delay=10")
    with pytest.raises(DivergedError, match="hard reset did not finish"):
        replayer.finish()


def test_a_checkpoint_holds_only_what_jobs_wrote_if_the_device_can_tell():
    sizes = []
    for device in (create_device(), Board()):
        replayer = Replayer(DIGITS, device, checkpoint_every=2)
        replayer.start(IMAGE)
        while replayer.position <= DIGITS.jobs[4].start:
            replayer.step()
        replayer.preempt()
        assert (output(replayer), replayer.divergences) == (clean_digits(), ())
        sizes.append(replayer.checkpoint.size)
    assert 0 < sizes[0] < sizes[1]


def with_constants(pages):
    """`digits`, with more read-only memory than its jobs pay for checking."""
    return inserted(DIGITS, DIGITS.setup_start, Map(1 << 36, pages * 4096, RX))


def test_checkpoints_do_not_each_read_all_of_read_only_memory(monkeypatch):
    reads = []
    for every in (None, 1):
        monkeypatch.setattr("gpureplay.replayer.integrity.checksum", read := Mock(wraps=checksum))
        EmulatedReplayer(with_constants(1000), checkpoint_every=every).run(IMAGE)
        reads.append(sum(len(call.args[0]) for call in read.call_args_list) // 4096)
    assert 1000 < reads[1] - reads[0] < 1200


@pytest.mark.parametrize("then", ["preempt@job=4", "job-hang@job=4", "save"])
def test_an_unchecked_checkpoint_is_not_used_after_damage(tmp_path, then):
    recording = with_constants(200)
    for seed in range(4):
        faults = [f"shader-corrupt@job=1,seed={seed}", *[then] * (then != "save")]
        replayer = EmulatedReplayer(recording, faults=faults, checkpoint_every=1)
        replayer.start(IMAGE)
        if then == "save":
            while replayer.position <= recording.jobs[4].start and not replayer.divergences:
                replayer.step()
            replayer.save_checkpoint(tmp_path / "c")
            replayer = EmulatedReplayer(recording)
            replayer.resume(tmp_path / "c", IMAGE)
        assert output(replayer) == clean_digits()


@pytest.mark.parametrize("job", [3, 5, 12, 22])
def test_the_real_mnist_resumes_from_a_checkpoint(real_recording, job):
    recording = real_recording("mnist")
    inputs = {"image": random_image(recording), **random_weights(recording)}
    replayer = EmulatedReplayer(recording, faults=[f"preempt@job={job}"], checkpoint_every=2)
    result, clean = replayer.run(inputs), EmulatedReplayer(recording).run(inputs)
    assert (result.status, result["scores"].tobytes()) == ("ok", clean["scores"].tobytes())


RESUME = """
import sys, gpureplay, gpureplay_emulator
replayer = gpureplay_emulator.EmulatedReplayer(gpureplay.load(sys.argv[1]))
replayer.resume(sys.argv[2])
print(replayer.finish()["weights"].tobytes().hex())
"""


def test_another_process_resumes_the_third_training_step_from_a_file(tmp_path):
    replayer = EmulatedReplayer(sample("digits-train"), checkpoint_every=3)
    weights = [replayer.run()["weights"].tobytes().hex() for _ in range(3)]
    replayer.save_checkpoint(tmp_path / "c")
    gpureplay.save(sample("digits-train"), tmp_path / "t.grp")
    command = [sys.executable, "-c", RESUME, tmp_path / "t.grp", tmp_path / "c"]
    assert subprocess.check_output(command, text=True).strip() == weights[2]


def test_a_version_1_checkpoint_still_resumes():
    replayer = EmulatedReplayer(gpureplay.load(FIXTURES / "version-1.grp"))
    replayer.resume(FIXTURES / "version-1.checkpoint", ONES)
    assert Event.CHECKPOINT_RESTORED in finish(replayer)
    assert (replayer.divergences, replayer.result()["total"].tolist()) == ((), [3] * 16)


def test_a_checkpoint_for_anything_else_is_refused(tmp_path):
    path, replayer = tmp_path / "c", digits(checkpoint_every=2)
    with pytest.raises(InputError, match="no checkpoint yet"):
        replayer.save_checkpoint(path)
    replayer.finish()
    replayer.save_checkpoint(path)
    with pytest.raises(InputError, match="other data for image"):
        replayer.resume(path, {"image": np.ones(64)})
    with pytest.raises(RecordingError, match="another recording"):
        EmulatedReplayer(handmade()).resume(path)
    good = path.read_bytes()
    for data, cause in [
        (good[:-1], "truncated or damaged"),
        (good[:70] + b"?" + good[71:], "truncated or damaged"),
        (good[:8] + b"\2" + good[9:], "newer format version 2"),
        (b"", "not a checkpoint"),
    ]:
        path.write_bytes(data)
        with pytest.raises(RecordingError, match=cause):
            replayer.resume(path, IMAGE)
