import numpy as np
import pytest

from gpureplay import Role
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_layers, record_model
from support.stack_models import (
    light_model,
    make_model,
    node,
    noise,
    random_inputs,
    replay_error,
    save_model,
    small_cnn,
    transformer_block,
)


def test_a_small_cnn_matches_onnx_runtime(tmp_path):
    assert replay_error(small_cnn(), tmp_path) < 1e-5


def test_a_transformer_block_matches_onnx_runtime(tmp_path):
    error = replay_error(transformer_block(), tmp_path, shapes={"x": (2, 10, 32)})
    print(f"transformer block: {error:.1e}")
    assert error < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["squeezenet", "shufflenet", "resnet50"])
def test_the_light_models_match_onnx_runtime(name, tmp_path):
    error = replay_error(light_model(name), tmp_path)
    print(f"{name}: {error:.1e}")
    assert error < 1e-3


@pytest.mark.parametrize(("axis", "index"), [(0, 1), (1, 0), (-1, -2)])
def test_pytorchs_spellings_of_indexing_and_of_identity(axis, index, tmp_path):
    nodes = [node("Cast", ["x"], ["same"], to=1), node("Gather", ["same", "at"], ["y"], axis=axis)]
    assert replay_error(make_model(nodes, {"x": (2, 3, 5)}, weights={"at": index}), tmp_path) == 0


def chain(recordings, arrays):
    for recording in recordings:
        needed = [buffer.name for buffer in recording.buffers if buffer.role is Role.INPUT]
        arrays = arrays | dict(EmulatedReplayer(recording).run({n: arrays[n] for n in needed}))
    return arrays


def test_layers_chain_by_name_to_the_bytes_of_the_whole(tmp_path):
    path = save_model(small_cnn(), tmp_path)
    whole, layers = record_model(path), record_layers(path)
    names = ["stem", "depthwise", "pool", "dense", "softmax"]
    assert [job.name for job in whole.jobs] == names
    assert [layer.description for layer in layers] == [f"model: {name}" for name in names]
    inputs = random_inputs(whole)
    assert (
        chain(layers, inputs)["y"].tobytes() == EmulatedReplayer(whole).run(inputs)["y"].tobytes()
    )


@pytest.mark.parametrize("record", [record_layers, lambda path: [record_model(path)]])
def test_outputs_that_are_constants_views_or_slices_of_each_other(record, tmp_path):
    nodes = [
        node("Identity", ["x"], ["same"]),
        node("Relu", ["x"], ["y"]),
        node("Slice", ["y", "one", "two"], ["row"]),
        node("Flatten", ["y"], ["flat"], axis=0),
        node("Add", ["w", "w"], ["fixed"]),
    ]
    outputs = ["same", "y", "row", "flat", "fixed"]
    weights = {"one": [1], "two": [2], "w": noise(3)}
    model = make_model(nodes, {"x": (3, 4)}, outputs, weights)
    x = noise(3, 4, seed=5)
    result, y = chain(record(save_model(model, tmp_path)), {"x": x}), np.maximum(x, 0)
    for name, expected in zip(outputs, [x, y, y[1:2], y.reshape(1, 12), 2 * noise(3)], strict=True):
        np.testing.assert_array_equal(result[name], expected, strict=True)
