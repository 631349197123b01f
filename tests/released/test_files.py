"""What a release saved still opens, and gives the same numbers. make_files.py made the files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import gpureplay
from gpureplay.recording.signing import sign
from gpureplay_emulator import EmulatedReplayer, create_device
from gpureplay_emulator.hosts.nano.client import Client
from gpureplay_emulator.hosts.nano.hosted import Hosted
from gpureplay_tui.cli.main import cli

PRIVATE_KEY = Path(__file__).parents[1] / "fixtures" / "test-only.key"
PUBLIC_KEY = PRIVATE_KEY.with_suffix(".pub")
X = np.arange(16, dtype=np.float32)
WEIGHT = np.full(16, 3, np.float32)


@pytest.fixture(
    params=[
        folder / f"{family}.grp"
        for folder in sorted(Path(__file__).with_name("files").iterdir())
        for family in ("mali", "v3d")
    ],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def path(request):
    return request.param


@pytest.mark.parametrize("faults", [[], ["job-hang@job=1"]])
def test_a_recording_replays_and_recovers(path, faults):
    replayer = EmulatedReplayer(gpureplay.load(path), faults=faults)
    result = replayer.run({"x": X + 5})
    assert (result["y"].tolist(), result.attempts) == ((3 * X + 16).tolist(), 1 + len(faults))
    assert replayer.run({"x": X})["y"].tolist() == (6 * X + 16).tolist()


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("files/*/photo.grp")))
def test_a_classifier_still_fits_and_names_a_photo(file, tmp_path):
    Image.new("RGB", (50, 30), (0, 51, 255)).save(photo := tmp_path / "sky.png")
    printed = CliRunner().invoke(cli, ["replay", str(file), "-i", str(photo)]).output
    assert "blue (1), green (0.2), red (0)" in printed


def test_a_signature_holds_and_a_private_key_signs(path, tmp_path):
    signed = gpureplay.load(path.with_stem(f"{path.stem}-signed"), key=PUBLIC_KEY)
    (tmp_path / "again.grp").write_bytes(sign(path.read_bytes(), PRIVATE_KEY))
    assert signed == gpureplay.load(tmp_path / "again.grp", key=PUBLIC_KEY) == gpureplay.load(path)


def test_a_checkpoint_resumes_with_its_state(path):
    replayer = EmulatedReplayer(gpureplay.load(path))
    replayer.resume(path.with_suffix(".checkpoint"), {"x": X, "weight": WEIGHT})
    events = [replayer.step() for _ in iter(lambda: replayer.done, True)]
    assert (gpureplay.Event.CHECKPOINT_RESTORED in events, replayer.divergences) == (True, ())
    assert replayer.result()["y"].tolist() == (6 * X + 1).tolist()


def test_an_image_replays_in_c(path):
    recording = gpureplay.load(path)
    target = Hosted(recording.chip, create_device(recording.gpu))
    client = Client(target, recording, path.with_suffix(".nano").read_bytes(), 16 << 20)
    given = {"x": X + 5, "weight": WEIGHT}
    client.supply({name: memoryview(array.tobytes()) for name, array in given.items()})
    assert (target.call("RUN"), target.mailbox.report.divergences) == ("FINISHED", 0)
    assert np.frombuffer(client.read("y"), "<f4").tolist() == (3 * X + 16).tolist()


def test_a_bookmark_keeps_its_note_its_place_and_its_fault(path, tmp_path):
    for file in path.parent.glob(f"{path.name}*"):
        shutil.copy(file, tmp_path)

    def printed(*arguments):
        done = CliRunner().invoke(cli, ["debug", str(tmp_path / path.name), *arguments])
        assert done.exit_code == 0, done.output
        return done.output.splitlines()

    assert "before the job that hangs" in "".join(printed("-c", "marks"))
    there = printed("--fault", "job-hang@job=1", "-c", "goto job 1; where")[-1]
    assert printed("-c", "goto second; where")[-1] == there
    assert "job-hang" in "".join(printed("-c", "goto second; finish; log"))
