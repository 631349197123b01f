"""An image opens as a recording."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest

import gpureplay
from gpureplay import RecordingError
from gpureplay.nano.export import verified_image
from gpureplay.nano.reading import decode
from gpureplay_emulator import EmulatedReplayer
from nano.recordings import SAMPLES
from nano.test_agreement import verifier
from support.handmade import handmade
from support.samples import IMAGE, clean_digits, sample


@pytest.mark.parametrize("name", SAMPLES)
def test_reading_an_image_loses_nothing_of_it(name):
    recording = decode(data := verified_image(sample(name)))
    assert (recording.actions, recording.dumps) == (sample(name).actions, sample(name).dumps)
    assert verified_image(recording) == data


def test_an_image_of_version_1_replays_in_python():
    recording = gpureplay.load(Path(__file__).parents[1] / "fixtures/version-1.nano")
    ones = np.ones(16, "<f4").tobytes()
    total = EmulatedReplayer(recording).run({"x": ones, "bias": ones})["total"]
    assert total.view("<f4").tolist() == [3] * 16


def test_info_verify_and_replay_take_an_image_and_no_array_is_cast_to_bytes(cli):
    cli("export", "digits", "--format=nano", "-o", "d.nano")
    ours, theirs = (json.loads(cli("info", name, "--json").out) for name in ("d.nano", "digits"))
    assert (ours["phases"], ours["mapped_bytes"]) == (theirs["phases"], theirs["mapped_bytes"])
    assert "d.nano: ok" in cli("verify", "d.nano").out
    IMAGE["image"].tofile("image.bin")
    assert cli("replay", "d.nano", "-i", "image.bin", "-o", "out.npy").status == 0
    assert np.load("out.npy").tobytes() == clean_digits()["probabilities"]
    np.save("whole.npy", np.ones((8, 8), np.float32))
    assert cli("replay", "d.nano", "-i", "whole.npy").status == 2
    assert cli("replay", "d.nano", "-o", "probabilities=d.nano").status == 2
    cli("keygen", "key")
    assert "an image has no signature" in cli("verify", "d.nano", "--key", "key.pub").err
    Path("d.nano").write_bytes(Path("d.nano").read_bytes()[:-1])
    done = cli("verify", "d.nano")
    assert (done.status, "d.nano: the image is damaged" in done.err) == (3, True)


@pytest.mark.parametrize("cases", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_it_accepts_the_damaged_images_that_the_c_does(cases):
    random, good = Random(0), verified_image(handmade())
    tables = len(good) - int.from_bytes(good[64:72], "little")
    verdicts = set()
    for case in range(cases):
        data = bytearray(good)
        for _ in range(random.randint(1, 2)):
            at = (
                random.randrange(tables - 600, tables + 40)
                if case % 2
                else random.randrange(tables)
            )
            data[at] = random.choice([0, 1, 2, 0xFF, data[at] ^ 1 << random.randrange(8)])
        try:
            gpureplay.verify(decode(bytes(data)))
            refusal = None
        except RecordingError as error:
            refusal = str(error)
        verdict = verifier(handmade().gpu)(bytes(data))[0]
        # C lets a buffer go without a name or a tensor, which Python has no way to hold.
        if verdict != "ACCEPTED" or not refusal or not refusal.startswith("buffer '"):
            assert (refusal is None) == (verdict == "ACCEPTED"), (case, refusal, verdict)
        verdicts.add(verdict)
    assert {"ACCEPTED", "MALFORMED", "BAD_BUFFER"} < verdicts
