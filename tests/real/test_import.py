import shutil

import numpy as np
import pytest

import gpureplay
from gpureplay import InputError, RecordingError, Role
from gpureplay.families.mali.registers import REGISTERS
from gpureplay.recording import actions as act
from gpureplay.recording import grp
from gpureplay_emulator import EmulatedReplayer
from support.networks import mnist, random_image, random_weights


@pytest.fixture
def folder(real_folder, tmp_path):
    return shutil.copytree(real_folder("mnist"), tmp_path / "trace", copy_function=shutil.copyfile)


@pytest.mark.parametrize(
    ("name", "setup", "run", "setup_ms", "run_ms"),
    [
        ("mnist", 5, 18, 4.0, 3.8),
        ("mobilenet", 50, 54, 45, 51),
        ("alexnet", 15, 45, 241, 63),
        ("squeezenet", 27, 71, 37, 45),
    ],
)
def test_a_public_recording_is_recognised_and_small(
    real_recording, name, setup, run, setup_ms, run_ms
):
    recording = real_recording(name)
    phases = [recording.phase_at(job.start) for job in recording.jobs]
    assert phases == ["setup"] * setup + ["run"] * run
    times = np.array([job.duration_ns for job in recording.jobs]) / 1e6
    assert [times[:setup].sum(), times[setup:].sum()] == pytest.approx([setup_ms, run_ms], rel=0.02)
    assert [buffer.name for buffer in recording.buffers[-2:]] == ["image", "scores"]
    assert len(grp.encode(recording)) <= 64_000


def test_the_teardown_is_gone_and_steady_reads_stay_checked(real_recording):
    actions = real_recording("mnist").actions
    assert [action for action in actions if isinstance(action, act.SetPageTable)] == [
        act.SetPageTable(0)
    ]
    assert actions.count(act.Check(REGISTERS.offset("SHADER_READY_LO"), 0xFF)) == 97


def test_an_unknown_trace_has_plain_buffers_and_still_repeats(
    real_folder, real_recording, tmp_path
):
    (tmp_path / "blank.toml").write_text("")
    plain = gpureplay.import_trace(real_folder("mnist"), buffers=tmp_path / "blank.toml")
    assert [(b.name, b.role) for b in plain.buffers[-3:]] == [
        *(("buf8", Role.WEIGHT), ("buf9", Role.INPUT), ("buf10", Role.OUTPUT))
    ]
    named = real_recording("mnist")
    weights = random_weights(named)
    replayer = EmulatedReplayer(plain, {named.buffer(k).alias: v for k, v in weights.items()})
    for seed in (1, 2):
        image = random_image(named, seed)
        with pytest.warns(UserWarning, match="all zeros: buf0$"):
            output = replayer.run({"buf9": image})["buf10"]
        assert (output.dtype, output.shape) == (np.float32, (16,))
        np.testing.assert_allclose(output[:10], mnist(weights, image), rtol=1e-3)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.upper().encode("utf-16"),
        lambda text: (
            "MNIST trace\ndelay,kind,offset,value\n\n" + text.lower() + "\n,,,\n"
        ).encode(),
        lambda text: text.replace(",", " ; ").rstrip().encode(),
    ],
)
def test_a_trace_in_another_spelling_reads_the_same(folder, real_recording, respell):
    history = folder / "gr_io_history"
    history.write_bytes(respell(history.read_text()))
    assert gpureplay.load(history) == real_recording("mnist")


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("gr_sync_as", None, "lacks gr_sync_as"),
        ("gr_sync_as", lambda data: data[:-1], "gr_sync_as is truncated"),
        ("gr_sync_as", lambda data: data[:4] + bytes(8) + data[12:], "inside a mapping"),
        ("gr_mem_contents", lambda data: data[:100_000], "gr_mem_contents is truncated"),
        ("gr_mem_contents", lambda data: b"\1" + data[1:], "impossible header"),
        ("gr_mem_contents", lambda data: data + data[29 : 29 + 29 + 4112], "overlap"),
        ("gr_io_history", lambda data: b"", "no register accesses"),
        ("gr_io_history", lambda data: data.replace(b",W,", b",X,", 1), "line 43: expected"),
        ("gr_io_history", lambda data: data.replace(b"60a00002", b"12345678"), "GPU_ID"),
        ("gr_io_history", lambda data: data + b"0,W,0x60,0\n", "unknown register 0x60"),
        ("gr_io_history", lambda data: data[: data.index(b"902083,")], "job 0 is running"),
    ],
)
def test_a_broken_folder_is_refused_with_its_cause(folder, file, damage, cause):
    folder.chmod(0o755)
    data = (folder / file).read_bytes()
    (folder / file).unlink()
    if damage:
        (folder / file).write_bytes(damage(data))
    with pytest.raises(RecordingError, match=cause):
        gpureplay.load(folder)


def test_a_layout_names_buffers_and_the_option_overrides_its_setup(real_folder, tmp_path):
    layout = tmp_path / "mine.toml"
    text = 'Setup_Jobs = 3\r\n[Buffers.BUF9]\r\nName = "digit"\r\nshape = [28, 28, 2]\r\n'
    layout.write_text(text, encoding="utf-8-sig")
    for option, setup in ((None, 3), (5, 5)):
        recording = gpureplay.import_trace(real_folder("mnist"), buffers=layout, setup_jobs=option)
        assert recording.buffer("digit") is recording.buffer("buf9")
        assert sum(job.start < recording.run_start for job in recording.jobs) == setup


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("setup_jobs = ", "mine.toml: Invalid value"),
        ("setup_job = 1", "did you mean 'setup_jobs'"),
        ("setup_jobs = '1'", "must be a whole number"),
        ("setup_jobs = 23", "from 0 to 22"),
        ("buffers.buf11 = {}", "there is no buf11"),
        ("buffers.image = {}", "takes entries like buf1"),
        ("buffers.buf2.shape = [33]", "132 bytes, but buf2 has 128"),
        ("buffers.buf2.shape = [0]", "positive whole numbers"),
        ("buffers.buf2.name = 'buf3'", "two buffers are called 'buf3'"),
        ("buffers.buf2.role = 'inptu'", "did you mean 'input'"),
    ],
)
def test_a_wrong_layout_is_named(real_folder, tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        gpureplay.import_trace(real_folder("mnist"), buffers=tmp_path / "mine.toml")
