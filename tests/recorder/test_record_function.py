import numpy as np
import pytest

from gpureplay import InputError, RecordingError, Role
from gpureplay.recording import actions as act
from gpureplay.recording.grp import encode
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_function
from gpureplay_emulator.stack import Tensor

X = np.linspace(1, 2, 8, dtype=np.float32)


def scale(thread, x, y, factor):
    y[thread.x] = x[thread.x] * factor


def negate(thread, x, y):
    y[thread.x] = -x[thread.x]


def accumulate(thread, x, total):
    total[thread.x] += x[thread.x]


def on_gpu(gpu, kernel, x, *arguments):
    y = gpu.empty(x.shape)
    gpu.launch(kernel, x.size, x if isinstance(x, Tensor) else gpu.tensor(x), y, *arguments)
    return gpu.read(y)


def record(step, x=X):
    return record_function(lambda gpu: lambda x: step(gpu, x), {"x": x})


def replay(recording, x):
    return EmulatedReplayer(recording).run({"x": x})["y"]


def doubled(gpu, x):
    return {"y": on_gpu(gpu, scale, x, 2.0)}


def test_the_example_is_the_default_and_other_inputs_work():
    recording = record(doubled)
    np.testing.assert_array_equal(EmulatedReplayer(recording).run()["y"], 2 * X)
    np.testing.assert_array_equal(replay(recording, np.arange(8)), 2 * np.arange(8))


def test_recording_twice_gives_the_same_file():
    assert encode(record(doubled)) == encode(record(doubled))


def test_a_run_uploads_only_job_descriptors_and_nothing_that_the_gpu_computed():
    recording = record(doubled, np.ones(100_000))
    run = recording.actions[recording.run_start :]
    assert [a.address for a in run if isinstance(a, act.Upload)] == [recording.jobs[0].address]
    assert not any(isinstance(action, act.Map) for action in run)
    default = recording.dumps[recording.buffer("x").default]
    assert sum(dump.stored_size for dump in recording.dumps) - default.size < 1000


def test_a_path_not_taken_while_recording_replays():
    def rare(thread, x, y):
        with thread.when(x[thread.x] > 1e6):
            y[thread.x] = x[thread.x].sqrt()
        with thread.otherwise():
            y[thread.x] = x[thread.x]

    recording = record(lambda gpu, x: {"y": on_gpu(gpu, rare, x)})
    assert replay(recording, [1, 4e6, 2, 9e6, 3, 4, 5, 6]).tolist() == [1, 2e3, 2, 3e3, 3, 4, 5, 6]


def test_an_output_that_equals_another_buffer_on_every_probe_is_not_mistaken_for_it():
    def limit(thread, x, y):
        y[thread.x] = x[thread.x].minimum(1000)

    recording = record(lambda gpu, x: {"y": on_gpu(gpu, limit, x)})
    assert replay(recording, np.full(8, 5000)).tolist() == [1000] * 8


def test_the_search_repeats_until_two_outputs_can_be_told_apart():
    def above(thread, x, y, threshold):
        y[0] = (abs(x[0]) > threshold).select(1.0, 0.0)

    def step(gpu, x):
        x = gpu.tensor(x)
        return {"y": on_gpu(gpu, above, x, 5000.0), "z": on_gpu(gpu, above, x, 1e30)}

    stages = []
    recording = record_function(
        lambda gpu: lambda x: step(gpu, x), {"x": [0.1]}, progress=stages.append
    )
    assert "recording on input 6" in stages
    assert dict(EmulatedReplayer(recording).run({"x": [6000]})) == {"y": 1, "z": 0}


def test_a_result_read_between_jobs_is_copied_before_it_is_overwritten():
    def step(gpu, x):
        x, outputs = gpu.tensor(x), {}
        for name in "yz":
            gpu.launch(scale, x.size, x, x, 3.0)
            outputs[name] = gpu.read(x)
        return outputs

    result = EmulatedReplayer(record(step)).run({"x": np.ones(8)})
    assert (result["y"][0], result["z"][0]) == (3, 9)


def test_setup_jobs_run_once_and_state_lasts():
    def build(gpu, total):
        total = gpu.tensor(total)
        gpu.launch(scale, 8, total, total, 10.0)

        def step(x):
            gpu.launch(accumulate, 8, gpu.tensor(x), total)
            return {"y": gpu.read(total)}

        return step

    recording = record_function(build, {"x": X}, state={"total": np.ones(8)})
    assert [recording.phase_at(job.start) for job in recording.jobs] == ["setup", "run"]
    assert recording.buffer("total").role is Role.STATE
    replayer = EmulatedReplayer(recording)
    assert [replayer.run({"x": np.ones(8)})["y"][0] for _ in range(3)] == [11, 12, 13]


def test_integers_whose_examples_are_zero_are_found():
    def build(gpu, total):
        total = gpu.tensor(total)

        def step(x):
            gpu.launch(accumulate, 1, gpu.tensor(x), total)
            return {"y": gpu.read(total)}

        return step

    replayer = EmulatedReplayer(record_function(build, {"x": [0]}, state={"total": [0]}))
    assert [replayer.run({"x": [7]})["y"][0] for _ in range(2)] == [7, 14]


def test_the_cpu_chooses_between_recordings():
    gate, if_low = record(doubled), record(lambda gpu, x: {"y": on_gpu(gpu, negate, x)})
    for x, expected in ((X, -2 * X), (10 * X, 40 * X)):
        y = replay(gate, x)
        np.testing.assert_array_equal(replay(gate if y.max() > 10 else if_low, y), expected)


def test_a_failure_on_made_up_data_says_so():
    def picky(gpu, x):
        assert x.min() > 0
        return doubled(gpu, x)

    with pytest.raises(AssertionError, match="data that it made up"):
        record(picky)


def picks_a_kernel(gpu, x):
    first = on_gpu(gpu, negate, x)
    return {"y": on_gpu(gpu, scale, x, 2.0) if first.sum() > 0 else on_gpu(gpu, negate, x)}


def picks_an_argument(gpu, x):
    x = gpu.tensor(x)
    return {"y": on_gpu(gpu, scale, x, float(on_gpu(gpu, negate, x).mean()))}


def adds_a_job(gpu, x):
    y = on_gpu(gpu, negate, x)
    if x[0] > 0:
        on_gpu(gpu, scale, x, 2.0)
    return {"y": y}


def crosses_a_ceiling(gpu, x):
    y = on_gpu(gpu, negate, x)
    return {"y": on_gpu(gpu, scale, x, 2.0) if x.mean() > 100 else y}


def crosses_a_floor(gpu, x):
    y = on_gpu(gpu, negate, x)
    return {"y": on_gpu(gpu, scale, x, 2.0) if x.max() < -100 else y}


def round_trips(gpu, x):
    return {"y": on_gpu(gpu, scale, np.sort(on_gpu(gpu, negate, x)), 2.0)}


@pytest.mark.parametrize(
    "step",
    [
        picks_a_kernel,
        picks_an_argument,
        adds_a_job,
        crosses_a_ceiling,
        crosses_a_floor,
        round_trips,
    ],
)
def test_jobs_that_depend_on_the_input_are_refused_by_name(step):
    with pytest.raises(RecordingError, match=r"job 1 \((scale|negate)\) depends on the input"):
        record(step)


def test_jobs_that_depend_on_earlier_calls_fail_the_check():
    def build(gpu):
        factors = iter([2.0, 3.0])
        return lambda x: {"y": on_gpu(gpu, scale, x, next(factors))}

    with pytest.raises(RecordingError, match="on a fresh input, the replay's 'y' differs"):
        record_function(build, {"x": X})


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda gpu, x: doubled(gpu, x + 1), RecordingError, "input 'x' is never written"),
        (lambda gpu, x: {"y": doubled(gpu, x)["y"] + 1}, RecordingError, "'y' is never read"),
        (lambda gpu, x: doubled(gpu, x) | doubled(gpu, x), RecordingError, "matches 2 places"),
        (lambda gpu, x: {"x": on_gpu(gpu, negate, x)}, InputError, "'x' names two buffers"),
        (lambda gpu, x: on_gpu(gpu, negate, x), InputError, "outputs by name, not ndarray"),
        (lambda gpu, x: {"y": "text"}, InputError, "cannot be a buffer"),
    ],
)
def test_what_a_recording_cannot_hold_is_explained(step, error, message):
    with pytest.raises(error, match=message):
        record(step)


def test_a_path_far_slower_than_the_recorded_one_is_given_more_time():
    def count_up(thread, limit, total):
        rounds = thread.variable(0.0)
        for _ in thread.range(limit[0]):
            rounds.value += 1.0
        total[0] = rounds.value

    def build(gpu):
        limit, total = gpu.empty(1, "int32"), gpu.empty(1)

        def step(n):
            gpu.write(limit, n)
            gpu.launch(count_up, 1, limit, total)
            return {"total": gpu.read(total)}

        return step

    recording = record_function(build, {"n": np.array([10], np.int32)})
    result = EmulatedReplayer(recording).run({"n": [100_000]})
    assert (result["total"].tolist(), result.status) == ([100_000], "recovered")
