"""Whole programs, which reach GPU memory through a mapping. tests/mesa has some on Mesa."""

import itertools
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpureplay import DivergedError, InputError, RecordingError
from gpureplay.families.family import Permission
from gpureplay.recording import actions as act
from gpureplay.recording.grp import decode, encode
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_program
from gpureplay_emulator.stack import Tensor
from support.drivers import both_families, buffer_tensor, driver_of
from support.fake_programs import FakeKernel

MALI = "mali-g71-mp8"
X = np.linspace(1, 2, 8, dtype=np.float32)
WEIGHTS = np.arange(2000, dtype=np.float32)

pytestmark = pytest.mark.filterwarnings("error")


def scale(thread, x, y, factor):
    y[thread.x] = x[thread.x] * factor


def accumulate(thread, x, total):
    total[thread.x] += x[thread.x]


def flag_huge(thread, x, flags):
    with thread.when(x[thread.x] > 1e30):
        flags[thread.x] = -1.0


def copy_words(thread, x, y):
    y[thread.x] = x[thread.x]


def doubled(gpu, x):
    x = gpu.tensor(x)
    gpu.launch(scale, 8, x, x, 2.0)
    return gpu.read(x)


@pytest.fixture
def record(monkeypatch):
    """Records `function(gpu, x)`, which returns `y`, or its outputs by name."""

    def record(function, chip=MALI, outputs=("y",), example=X):
        def program(gpu, x, *paths):
            results = function(gpu, np.load(x))
            results = results if isinstance(results, dict) else {"y": results}
            for name, path in zip(outputs, paths, strict=True):
                np.save(path, results[name])

        record.kernel = FakeKernel(monkeypatch, program)
        command = ["program", "{x}", *(f"{{{name}}}" for name in outputs)]
        return record_program(command, {"x": example}, outputs, gpu=chip)

    return record


def results(recording, *inputs, name="y"):
    replayer = EmulatedReplayer(recording, max_attempts=1)
    return [replayer.run({"x": np.full(8, x, np.float32)})[name].tolist() for x in inputs]


def each(*values):
    return [[np.float32(value)] * 8 for value in values]


def uploaded(recording, actions):
    return sum(recording.dumps[a.dump].stored_size for a in actions if isinstance(a, act.Upload))


def test_one_job_takes_three_runs_and_the_same_file_comes_out_again(record):
    first = record(doubled)
    assert record.kernel.runs == 3
    assert results(first, 3, -5) == each(6, -10)
    assert EmulatedReplayer(first).run()["y"].tolist() == (2 * X).tolist()
    assert encode(record(doubled)) == encode(first)


def clears_its_flags(gpu, x, check=False):
    """No input that the recorder tries sets a flag, so clearing them never changes a byte."""
    on_gpu, (_, flags), y = gpu.tensor(x), buffer_tensor(gpu, 8), gpu.empty(8)
    gpu.launch(flag_huge, 8, on_gpu, flags)
    gpu.launch(accumulate, 8, flags, y)
    assert not check or not gpu.read(y).any()
    gpu.write(flags, np.zeros(8))
    gpu.launch(accumulate, 8, flags, y)
    gpu.launch(scale, 8, on_gpu, on_gpu, 1e-35)
    gpu.launch(accumulate, 8, on_gpu, y)
    return gpu.read(y)


@both_families
def test_zeros_written_over_zeros_between_jobs_are_recorded(record, chip):
    found = results(record(clears_its_flags, chip), 0, 4e35, 0)
    np.testing.assert_allclose(found, each(0, 3, 0), rtol=1e-6)
    assert record.kernel.runs == 4


def test_a_check_at_the_end_hides_no_write(record):
    def program(gpu, x):
        y = clears_its_flags(gpu, x)
        np.testing.assert_allclose(y, x * 1e-35, rtol=1e-6)
        return y

    np.testing.assert_allclose(results(record(program), 4e35), each(3), rtol=1e-6)


def test_a_check_between_jobs_brings_a_warning_and_flags_are_still_cleared(record):
    with pytest.warns(UserWarning, match="may be missing from the recording"):
        recording = record(lambda gpu, x: clears_its_flags(gpu, x, check=True))
    np.testing.assert_allclose(results(recording, 4e35), each(3), rtol=1e-6)


def test_noise_that_the_cpu_passes_on_stays_out_of_the_recording(record):
    """As when Mesa copies a uniform buffer. No input that is tried makes the copy matter."""

    def replace_huge(thread, x, constants):
        with thread.when(x[thread.x] > 1e30):
            x[thread.x] = constants[thread.x]

    def program(gpu, x):
        constants, x = gpu.tensor(X), gpu.tensor(x)
        gpu.launch(scale, 8, x, x, 2.0)
        gpu.launch(replace_huge, 8, x, gpu.tensor(gpu.read(constants)))
        return gpu.read(x)

    with pytest.warns(UserWarning, match="acts on what it reads"):
        assert results(record(program), 1e35) == [X.tolist()]


@both_families
def test_every_run_starts_as_the_program_did(record, chip):
    def program(gpu, x):
        flags, total = gpu.empty(8), gpu.tensor(np.ones(8))
        gpu.launch(scale, 8, total, total, 10.0)
        x = gpu.tensor(x)
        gpu.launch(flag_huge, 8, x, flags)
        gpu.launch(accumulate, 8, x, total)
        return {"y": gpu.read(total), "flags": gpu.read(flags)}

    recording = record(program, chip, ["y", "flags"])
    assert results(recording, 1, 2) == each(11, 12)
    assert results(recording, 1e35, 1, name="flags") == each(-1, 0)
    assert [job.start < recording.run_start for job in recording.jobs] == [True, False, False]


@both_families
def test_an_output_is_taken_from_where_and_when_the_cpu_read_it(record, chip):
    def program(gpu, x):
        x, staged, twin = gpu.tensor(x), gpu.empty(8), gpu.empty(8)
        gpu.launch(scale, 8, x, x, 2.0)
        for copy in (staged, twin):
            gpu.launch(scale, 8, x, copy, 1.0)
        outputs = {"y": gpu.read(staged), "twin": gpu.read(twin)}
        gpu.launch(flag_huge, 8, x, twin)
        gpu.launch(scale, 8, x, staged, 3.0)
        places[:] = staged.address, twin.address, staged.address + 28
        return outputs | {"last": gpu.read(staged)[7:]}

    places, names = [], ["y", "twin", "last"]
    recording = record(program, chip, names)
    assert [recording.buffer(name).address for name in names] == places
    assert results(recording, 5, 1e35, name="twin") == each(10, 2e35)
    assert results(recording, 5, name="last") == [[30]]


@both_families
def test_buffers_come_and_go_while_constants_move_to_the_setup_phase(record, chip):
    """The sum is right only if each scratch buffer starts blank, at an address used before."""

    def program(gpu, x):
        driver = driver_of(gpu)
        early, ones = buffer_tensor(gpu, 8)
        gpu.write(ones, np.full(8, 0.5))
        gpu.launch(scale, 8, ones, ones, 2.0)
        x, (constant, weights) = gpu.tensor(x), buffer_tensor(gpu, WEIGHTS.size)
        gpu.write(weights, WEIGHTS)
        gpu.launch(accumulate, 8, ones, x)
        driver.free(early)
        for _ in range(2):
            buffer, scratch = buffer_tensor(gpu, 8)
            gpu.launch(accumulate, 8, x, scratch)
            gpu.launch(accumulate, 8, scratch, x)
            driver.free(buffer)
        buffer, y = buffer_tensor(gpu, 8)
        gpu.launch(accumulate, 8, weights, y)
        driver.free(constant)
        gpu.launch(accumulate, 8, x, y)
        result = gpu.read(y)
        driver.free(buffer)
        _, late = buffer_tensor(gpu, WEIGHTS.size)
        gpu.launch(scale, 8, late, late, 2.0)
        return result

    recording = record(program, chip)
    assert results(recording, 1, 10) == [(WEIGHTS[:8] + 4 * (x + 1)).tolist() for x in (1, 10)]
    setup = recording.actions[: recording.run_start]
    [upload] = (a for a in setup if isinstance(a, act.Upload) and uploaded(recording, [a]) > 7000)
    [mapping] = (a for a in setup if isinstance(a, act.Map) and a.address == upload.address & -4096)
    assert Permission.WRITE not in mapping.permission


def test_a_staging_copy_of_the_input_is_left_out(record):
    def program(gpu, x):
        on_gpu, (_, staging) = gpu.empty(8), buffer_tensor(gpu, 8)
        gpu.write(staging, x)
        gpu.write(on_gpu, gpu.read(staging))
        gpu.launch(scale, 8, on_gpu, on_gpu, 2.0)
        addresses[:] = on_gpu.address, staging.address
        return gpu.read(on_gpu)

    addresses = []
    recording = record(program)
    assert results(recording, 4) == each(8)
    assert recording.buffer("x").address == addresses[0]
    assert addresses[1] not in (a.address for a in recording.actions if isinstance(a, act.Map))


@pytest.mark.parametrize("varies", ["a timestamp", "the addresses"])
def test_runs_may_differ_by_chance(record, varies):
    def program(gpu, x):
        number = next(counter)
        if varies == "the addresses":
            buffer_tensor(gpu, 1024 * number)
        gpu.tensor([number])
        return clears_its_flags(gpu, x)

    counter = itertools.count(1)
    np.testing.assert_allclose(results(record(program), 4e35), each(3), rtol=1e-6)


def test_a_program_that_bears_only_inputs_like_its_example(record):
    def program(gpu, x):
        assert x.min() >= 1
        return doubled(gpu, x)

    assert results(record(program), -4) == each(-8)


def adds_it_to_itself(gpu, x):
    first, second = gpu.tensor(x), gpu.tensor(x)
    gpu.launch(accumulate, 8, first, second)
    return gpu.read(second)


def passes_an_unused_maximum(gpu, x):
    gpu.tensor([x.max()])
    return doubled(gpu, x)


def branches(gpu, x):
    x, y = gpu.tensor(x), doubled(gpu, x) if x.sum() < 0 else None
    gpu.launch(scale, 8, x, x, 2.0)
    return gpu.read(x) if y is None else y


def faults(gpu, x):
    gpu.launch(scale, 8, gpu.tensor(x), Tensor(0x5000, (8,)), 2.0)
    return x


def asserts(gpu, x):
    if (x != X).any():
        raise AssertionError("not my example")
    return doubled(gpu, x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda gpu, x: doubled(gpu, doubled(gpu, x) + 1), "job 1 depends on the input: before"),
        (passes_an_unused_maximum, "job 0 depends on the input: before it, the CPU writes"),
        (branches, "job 0 depends on the input"),
        (lambda gpu, x: doubled(gpu, x)[::-1], "'y' is never in GPU memory .* last job, 0"),
        (lambda gpu, x: doubled(gpu, x + 1), "'x' is never written .* changes it before job 0"),
        (adds_it_to_itself, "'x' is written to 2 places"),
        (lambda gpu, x: doubled(gpu, x).astype(float), "writes float64 values to {y}"),
        (faults, "on its example, job 0: page fault writing 0x5000"),
        (asserts, "on made-up data, the program exits with status 1\n  AssertionError: not my"),
        (lambda gpu, x: x, "ran no job"),
    ],
)
def test_what_cannot_be_recorded_is_refused(record, function, message):
    with pytest.raises(RecordingError, match=message):
        record(function)


def test_a_cast_on_the_cpu_is_named(record):
    def program(gpu, x):
        words = gpu.tensor(x.astype(np.float16).view(np.int32))
        gpu.launch(copy_words, 4, words, y := gpu.empty(4, "int32"))
        return gpu.read(y)

    with pytest.raises(RecordingError, match="it arrives as float16"):
        record(program)
    assert record(program, example=X.astype(np.float16)).buffer("x").dtype == "float16"


PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("x.png", lambda p: Image.fromarray(PIXELS).save(p), lambda p: np.asarray(Image.open(p))),
        ("x.jpg", lambda p: Image.fromarray(PIXELS).save(p), lambda p: np.asarray(Image.open(p))),
        ("x.csv", lambda p: p.write_text("1,2\n3,4.5\n"), lambda p: np.loadtxt(p, "f4", None, ",")),
        ("x.bin", PIXELS.tofile, lambda p: np.fromfile(p, np.uint8)),
        ("zeros", np.zeros(16, np.uint8).tofile, lambda p: np.fromfile(p, np.uint8)),
        ("x.npy", lambda p: np.save(p, np.arange(8.0)), lambda p: np.load(p).astype("f4")),
    ],
)
def test_inputs_keep_their_format_and_outputs_may_be_raw(monkeypatch, tmp_path, name, write, read):
    def program(gpu, option, y):
        x = Path(option.removeprefix("--in="))
        assert x.suffix == example.suffix
        words = gpu.tensor(read(x).reshape(-1).view(np.int32))
        x.write_bytes(b"spoilt")
        gpu.launch(copy_words, words.size, words, copy := gpu.empty(words.size, "int32"))
        gpu.read(copy).tofile(y)

    write(example := tmp_path / name)
    before = example.read_bytes()
    FakeKernel(monkeypatch, program)
    recording = record_program(["program", "--in={x}", "{y}"], {"x": example}, ["y"])
    assert example.read_bytes() == before
    assert recording.buffer("x").tensor_shape == read(example).shape
    assert EmulatedReplayer(recording).run()["y"].tobytes() == read(example).tobytes()


def test_the_maximum_of_raw_bytes_is_seen_to_depend_on_them(monkeypatch, tmp_path):
    def program(gpu, x, y):
        values = np.fromfile(x, np.float32)
        gpu.launch(scale, 64, x := gpu.tensor(values), x, float(1 / values.max()))
        gpu.read(x).tofile(y)

    WEIGHTS[:64].tofile(example := tmp_path / "x.bin")
    FakeKernel(monkeypatch, program)
    with pytest.raises(RecordingError, match="job 0 depends on the input"):
        record_program(["program", "{x}", "{y}"], {"x": example}, ["y"])


@pytest.mark.parametrize(
    ("command", "inputs", "outputs", "message"),
    [
        ("program {y}", {}, ["y"], "a command is a list"),
        (["program", "{y}"], {"x": X}, ["y"], "no argument holds {x}"),
        (["program", "{x}"], {"x": X}, ["x"], "names two buffers"),
        (["program", "{x}"], {"x": X}, [], "name an output too"),
        (["program", "{x}", "{y}"], {"x": "missing.npy"}, ["y"], "cannot read missing.npy"),
        (["program", "{x}", "{y}"], {"x": "x.npz"}, ["y"], "is an archive"),
        (["program", "{x}", "{y}"], {"x": X * 1j}, ["y"], "holds complex"),
    ],
)
def test_wrong_arguments_are_refused_before_any_run(command, inputs, outputs, message):
    with pytest.raises(InputError, match=message):
        record_program(command, inputs, outputs)


def capture(monkeypatch, program, chip):
    kernel = FakeKernel(monkeypatch, program)
    with warnings.catch_warnings(record=True, action="always") as notes:
        recording = record_program(["program"], gpu=chip)
    assert kernel.runs == 1
    return recording, [str(note.message) for note in notes]


@both_families
def test_a_capture_of_a_crash_has_every_job_and_replays_again_and_again(monkeypatch, chip):
    def program(gpu):
        y = gpu.tensor(doubled(gpu, X) + 1)
        gpu.launch(accumulate, 8, y, y)
        addresses.append(y.address)
        return -11

    addresses = []
    recording, [note] = capture(monkeypatch, program, chip)
    assert note.startswith("the program is killed by signal 11")
    assert (len(recording.jobs), recording.buffers) == (2, ())
    replayer = EmulatedReplayer(recording, max_attempts=1)
    for _ in range(2):
        replayer.run()
        assert replayer.memory.read(addresses[0], 32) == (4 * X + 2).tobytes()


@both_families
def test_a_capture_ends_with_the_job_that_faults_and_its_replay_shows_why(monkeypatch, chip):
    def program(gpu):
        doubled(gpu, X)
        faults(gpu, X)
        doubled(gpu, X)

    recording, notes = capture(monkeypatch, program, chip)
    assert notes == ["the capture ends with job 1, which failed"]
    with pytest.raises(DivergedError) as raised:
        EmulatedReplayer(decode(encode(recording))).run()
    assert {(d.job, d.diagnosis.address & -4096) for d in raised.value.divergences} == {(1, 0x5000)}
