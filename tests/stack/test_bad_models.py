import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from gpureplay import GpuReplayError, InputError, RecordingError
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness import record
from gpureplay_emulator.harness.record import record_layers, record_model
from gpureplay_emulator.stack.models.loading import Choices, load_graph
from support.stack_models import (
    make_model,
    node,
    noise,
    save_model,
    small_cnn,
    transformer_block,
)


def problems(model, folder):
    with pytest.raises(RecordingError) as refusal:
        record_model(save_model(model, folder))
    return [line.strip() for line in str(refusal.value).splitlines()[1:]]


def test_every_problem_is_listed_by_node_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "create_device", None)
    branch = helper.make_graph([], "branch", [], [])
    nodes = [
        node("NonZero", ["x"], ["a"], "search"),
        node("Relu", ["a"], ["b"], "fine"),
        node("If", ["flag"], ["c"], "choice", then_branch=branch, else_branch=branch),
        node("Magic", ["b"], ["d"], "custom", domain="com.example"),
        node("Conv", ["x", "w"], ["e"], "misfit"),
        node("Abs", ["ids"], ["sizes"]),
        node("Reshape", ["x", "sizes"], ["f"], "moving"),
        node("Add", ["x", "whole"], ["g"], "mixed"),
        node("Cast", ["x"], ["h"], "wide", to=onnx.TensorProto.DOUBLE),
        node("Gather", ["x", "whole"], ["i"], "stray"),
        node("Sqrt", ["ids"], ["j"], "root"),
        node("RandomNormalLike", ["x"], ["k"], "dice"),
        node("Relu", ["l"], ["l"], "circle"),
        node("Sum", [*"cdefghijkl", "open", "text"], ["y"]),
    ]
    weights = {"w": noise(2, 5, 1), "whole": [1]}
    shapes = {"x": (1, 3, 4), "open": ("n", 4), "ids": (4,), "flag": (), "text": (1,)}
    model = make_model(nodes, shapes, weights=weights, ids="int64", flag="bool", text=object)
    pin = "must be a constant; to fix it for every run, give --constant"
    expected = [
        "input 'open': its shape nx4 is not fixed; give it, as in --shape open=1x4",
        "input 'text': the GPU has no string values",
        "node 'search' (NonZero): the shape of its result depends on its input",
        f"node 'choice' (If): 'flag' {pin} flag=",
        "node 'custom' (Magic): this operator of the domain 'com.example'",
        "node 'misfit' (Conv): weights of 2x5x1",
        f"node 'moving' (Reshape): 'sizes' {pin} ids=",
        "node 'mixed' (Add): 'whole' holds int64 values, and 'x' float32",
        "node 'wide' (Cast): the GPU has no float64 values",
        "node 'stray' (Gather): there is no index 1 among 1",
        "node 'root' (Sqrt): it is not supported on int64",
        "node 'dice' (RandomNormalLike): it draws random numbers",
        "node 'circle' (Relu): nothing computes 'l' before it",
    ]
    found = problems(model, tmp_path)
    assert [line[: len(start)] for line, start in zip(found, expected, strict=True)] == expected


def test_reasons_of_one_kind_are_grouped(tmp_path):
    nodes = [node("NonZero", [f"x{n}"], [f"y{n}"], f"search{n}") for n in range(166)]
    model = make_model(
        nodes, {f"x{n}": ("rows", n) for n in range(166)}, [n.output[0] for n in nodes]
    )
    first, second = problems(model, tmp_path)
    assert first.startswith("input 'x0' and 165 more: its shape rowsx0 is not fixed")
    assert second.startswith("node 'search0' (NonZero) and 165 more: the shape of its result")


def test_an_unfixed_shape_does_not_blame_the_shape_arithmetic(tmp_path):
    (problem,) = problems(transformer_block(), tmp_path)
    assert "--shape x=1x1x32" in problem


def test_unused_nodes_and_outputs_do_no_harm(tmp_path):
    nodes = [node("NonZero", ["x"], ["unused"]), node("Dropout", ["x"], ["y", "mask"])]
    recording = record_model(save_model(make_model(nodes, {"x": (2,)}), tmp_path))
    assert EmulatedReplayer(recording).run({"x": [1, 2]})["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"xx": (1, 2, 32)}, "no input 'xx'"),
        ({"x": (1, 2, 33)}, "batchxtokensx32, which 1x2x33 does not fit"),
        ({"x": (2, 32)}, "does not fit"),
        ({"x": (0, 2, 32)}, "at least 1"),
    ],
)
def test_wrong_shapes(tmp_path, shapes, message):
    with pytest.raises(InputError, match=message):
        record_model(save_model(transformer_block(), tmp_path), shapes=shapes)


def test_files_that_are_no_models(tmp_path):
    path = tmp_path / "model.onnx"
    for missing in (path, tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            record_model(missing)
    for content in (b"", b"hello, world\n", small_cnn().SerializeToString()[:900]):
        path.write_bytes(content)
        with pytest.raises(RecordingError, match="not an ONNX or LiteRT model"):
            record_model(path)
    path.write_bytes(small_cnn().SerializeToString().replace(b"stem", b"st\xffm"))
    with pytest.raises(RecordingError, match="not valid UTF-8"):
        record_model(path)
    with pytest.raises(RecordingError, match="opset 6"):
        record_model(save_model(make_model([], {}, opset=6), tmp_path))


def test_weights_in_an_external_file(tmp_path):
    model = make_model([node("Add", ["x", "w"], ["y"])], {"x": (9,)}, weights={"w": noise(9)})
    path, data = tmp_path / "model.onnx", tmp_path / "weights.bin"
    onnx.save(model, path, save_as_external_data=True, location=data.name, size_threshold=0)
    result = EmulatedReplayer(record_model(path)).run({"x": np.zeros(9)})
    np.testing.assert_array_equal(result["y"], noise(9))
    for damage in (lambda: data.write_bytes(b"short"), data.unlink):
        damage()
        with pytest.raises(RecordingError, match="weight 'w': cannot read it"):
            record_model(path)


def test_a_constant_node_in_an_external_file(tmp_path):
    constant = node("Constant", [], ["w"], value=numpy_helper.from_array(noise(9)))
    model = make_model([constant, node("Add", ["x", "w"], ["y"])], {"x": (9,)})
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, convert_attribute=True)
    result = EmulatedReplayer(record_model(path)).run({"x": np.zeros(9)})
    np.testing.assert_array_equal(result["y"], noise(9))


def test_the_models_own_functions_are_expanded(tmp_path):
    model = make_model([node("Twice", ["x"], ["y"], domain="own")], {"x": (2,)})
    body = [node("Add", ["a", "a"], ["b"])]
    model.functions.append(
        helper.make_function("own", "Twice", ["a"], ["b"], body, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("own", 1))
    recording = record_model(save_model(model, tmp_path))
    assert EmulatedReplayer(recording).run({"x": [1, 2]})["y"].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("how", "size", "message"),
    [(record_model, 3 << 26, r"2\.2 GB .* --per-layer"), (record_layers, 3 << 27, "'model: a'")],
)
def test_too_much_memory_is_refused_before_any_work(tmp_path, monkeypatch, how, size, message):
    monkeypatch.setattr(record, "create_device", None)
    model = make_model(
        [node("Exp", ["x"], ["e"], "a"), node("Max", ["e", "e"], ["y"])], {"x": (size,)}
    )
    with pytest.raises(RecordingError, match=message):
        how(save_model(model, tmp_path))


def test_without_onnx_the_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(record, "find_spec", lambda name: None)
    with pytest.raises(GpuReplayError, match=r"gpureplay\[record\]"):
        record_model("model.onnx")


@pytest.mark.parametrize("count", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_damaged_model_loads_or_is_refused(tmp_path, count):
    models = [small_cnn(), transformer_block(width=4, heads=2)]
    choose, path, refused = random.Random(0), tmp_path / "model.onnx", 0
    for attempt in range(count):
        data = bytearray(models[attempt % 2].SerializeToString())
        data[choose.randrange(-100, 1500)] ^= 1 << choose.randrange(8)
        path.write_bytes(data)
        try:
            load_graph(path, Choices({"x": (1, 3, 4)} if attempt % 2 else {}))
        except GpuReplayError:
            refused += 1
    assert 0 < refused < count


@pytest.mark.parametrize(
    ("operator", "operands"),
    [
        ("Pad", [np.ones(2, np.int8), [0, 1 << 30]]),
        ("Pad", [np.ones(2, np.float32), [0, 1 << 30]]),
        ("Tile", [np.ones(2, np.float32), [1 << 29]]),
        ("ConstantOfShape", [[1 << 15, 1 << 15]]),
    ],
)
def test_a_huge_constant_is_refused_before_it_is_computed(tmp_path, operator, operands):
    weights = {f"w{n}": operand for n, operand in enumerate(operands)}
    nodes = [node(operator, list(weights), ["c"], "huge"), node("Add", ["x", "c"], ["y"])]
    model = make_model(nodes, {"x": (1,)}, weights=weights)
    assert problems(model, tmp_path) == [
        f"node 'huge' ({operator}): its result is larger than 2 GB"
    ]


@pytest.mark.parametrize(
    ("call", "operand", "reason"),
    [
        (node("Resize", ["x", "", "", "w"], ["y"]), [1, 1 << 33], "result is larger"),
        (node("Resize", ["x", "", "w"], ["y"]), np.float32([1, 1e12]), "result is larger"),
        (node("Resize", ["x", "", "w"], ["y"]), np.float32([1, 1e38]), "scale is too large"),
        (node("Resize", ["x", "", "w"], ["y"]), np.float32([1, np.nan]), "not a number"),
        (node("Resize", ["w", "", "w"], ["y"]), np.uint32([(1 << 30) + 1]), "do not suit it"),
        (node("Pad", ["x", "w"], ["y"], mode="edge"), [0, 0, 0, 1 << 33], "result is larger"),
        (
            node("MaxPool", ["w"], ["y"], kernel_shape=[1 << 20], auto_pad="SAME_UPPER"),
            noise(1, 1, 4),
            "window of 1,048,576 elements",
        ),
    ],
)
def test_a_huge_table_or_window_is_refused_before_it_is_made(tmp_path, call, operand, reason):
    (problem,) = problems(make_model([call], {"x": (1, 4)}, weights={"w": operand}), tmp_path)
    assert reason in problem


def test_a_long_mean_folds_without_drift(tmp_path):
    nodes = [node("ReduceMean", ["c", "axes"], ["mean"]), node("Add", ["x", "mean"], ["y"])]
    weights = {"c": np.full((10**6, 2), 0.7, np.float32), "axes": [0]}
    graph = load_graph(save_model(make_model(nodes, {"x": (2,)}, weights=weights), tmp_path))
    assert graph.constants["mean"].tolist() == [[np.float32(0.7)] * 2]


def test_a_signalling_nan_folds_without_a_warning(tmp_path):
    nodes = [node("ReduceMean", ["c"], ["mean"]), node("Add", ["x", "mean"], ["y"])]
    weights = {"c": np.uint32([0x7F80_0001]).view(np.float32)}
    graph = load_graph(save_model(make_model(nodes, {"x": (1,)}, weights=weights), tmp_path))
    assert np.isnan(graph.constants["mean"]).all()
