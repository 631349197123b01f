"""Small stand-ins for the forms that models are shipped in, against ONNX Runtime.

ONNX Runtime's own tools quantise and convert them, as they do the real ones.
"""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import gpureplay
from gpureplay import InputError
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_model
from gpureplay_emulator.stack.models import reuse
from gpureplay_tui import Debugger
from support.model_runtimes import OnnxRuntime
from support.stack_models import make_model, node, noise, save_model, transformer_block

CHIPS = ["mali-g71-mp8", "v3d-4.2"]
IDS = {"ids": np.int64([[5, 49, 0, -1, 7, 7]]), "mask": np.int64([[1, 1, 1, 1, 0, 0]])}


def typed(model):
    """The tools want the outputs' types."""
    return onnx.shape_inference.infer_shapes(model)


def text_model():
    """Looks tokens up, masks some, and runs a transformer block."""
    model = transformer_block(1, 6)
    front = [
        node("Gather", ["table", "ids"], ["words"]),
        node("Equal", ["mask", "one"], ["live"]),
        node("Unsqueeze", ["live", "last"], ["kept"]),
        node("Where", ["kept", "words", "blank"], ["x"]),
    ]
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    weights |= {"table": noise(50, 32), "one": 1, "last": [-1], "blank": np.float32(0)}
    shapes = dict.fromkeys(IDS, ("batch", "tokens"))
    return typed(
        make_model([*front, *model.graph.node], shapes, weights=weights, ids="i8", mask="i8")
    )


def residual_cnn():
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["c1"], pads=[1] * 4),
        node("Relu", ["c1"], ["h1"]),
        node("Conv", ["h1", "w2", "b1"], ["c2"], pads=[1] * 4),
        node("Add", ["c2", "h1"], ["h2"]),
        node("GlobalAveragePool", ["h2"], ["mean"]),
        node("Flatten", ["mean"], ["flat"]),
        node("Gemm", ["flat", "w3", "b3"], ["y"], transB=1),
    ]
    weights = {"w1": noise(96, 3, 3, 3, scale=0.2), "w2": noise(96, 96, 3, 3, scale=0.04)}
    weights |= {"w3": noise(20, 96), "b1": noise(96, scale=0.1), "b3": noise(20)}
    return typed(make_model(nodes, {"x": (1, 3, 6, 6)}, weights=weights))


def error_and_recording(path, inputs, **options):
    """The largest difference from ONNX Runtime, over its largest value."""
    gpureplay.save(record_model(path, **options), path.with_suffix(".grp"))
    recording = gpureplay.load(path.with_suffix(".grp"))
    result, expected = (
        EmulatedReplayer(recording).run(inputs)["y"],
        OnnxRuntime(path).run(inputs)["y"],
    )
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    return np.abs(result - expected).max() / np.abs(expected).max(), recording


@pytest.mark.parametrize(
    ("form", "chip", "tolerance"),
    [("float", CHIPS[1], 1e-5), ("dynamic", CHIPS[0], 0.01), ("fp16", CHIPS[1], 0.005)],
)
def test_a_text_model(tmp_path, form, chip, tolerance):
    model = text_model()
    if form == "fp16":
        model = convert_float_to_float16(model, keep_io_types=True)
        model.graph.node.reverse()  # As unsorted as can be.
    path = save_model(model, tmp_path)
    if form == "dynamic":
        quantization.quantize_dynamic(path, path)
    error, recording = error_and_recording(path, IDS, gpu=chip, shapes={"batch": 1, "tokens": 6})
    assert error < tolerance
    assert recording.buffer("ids").dtype == "int64"


@pytest.mark.parametrize(("form", "chip"), [("QDQ", CHIPS[0]), ("QOperator", CHIPS[1])])
def test_a_quantised_cnn_is_a_quarter_of_the_size(tmp_path, form, chip):
    class Noise(quantization.CalibrationDataReader):
        images = iter([{"x": noise(1, 3, 6, 6, seed=n)} for n in range(8)])

        def get_next(self):
            return next(self.images, None)

    path = save_model(residual_cnn(), tmp_path)
    size, unsigned = path.stat().st_size, quantization.QuantType.QUInt8
    quantization.quantize_static(
        path,
        path,
        Noise(),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=unsigned,
    )
    error, recording = error_and_recording(path, {"x": noise(1, 3, 6, 6, seed=9)}, gpu=chip)
    assert error < 0.01
    assert path.with_suffix(".grp").stat().st_size < 0.3 * size
    assert "QLinearConv(" in "".join(text for _, text in recording.symbols.sources[0].lines)


def test_an_index_out_of_range_reads_no_other_memory_and_is_reported(tmp_path):
    model = make_model(
        [node("Gather", ["table", "ids"], ["y"])],
        {"ids": (5,)},
        weights={"table": noise(9, 2)},
        ids="i8",
    )
    recording, ids = record_model(save_model(model, tmp_path)), [8, 9, -10, 1 << 32, -(1 << 63)]
    with pytest.warns(UserWarning, match="'ids' has the index 9, and its table has 9 rows"):
        y = EmulatedReplayer(recording).run({"ids": ids})["y"]
    np.testing.assert_array_equal(y, [noise(9, 2)[8], *[[np.nan] * 2] * 4])
    assert Debugger(recording, {"ids": ids}).check()["findings"] == []


def recurrent_model():
    """Like a voice detector: its rate chooses a branch, and an LSTM carries its state."""

    def branch(factor):
        body = [node("Constant", [], ["k"], value_float=factor), node("Mul", ["x", "k"], ["z"])]
        return onnx.helper.make_graph(body, "branch", [], [onnx.ValueInfoProto(name="z")])

    nodes = [
        node("Equal", ["sr", "usual"], ["is_usual"]),
        node("If", ["is_usual"], ["scaled"], then_branch=branch(2.0), else_branch=branch(-1.0)),
        node("LSTM", ["scaled", "w", "r", "", "", "h", "c"], ["y", "hn", "cn"], hidden_size=4),
    ]
    weights = {"usual": 16000, "w": noise(1, 16, 3), "r": noise(1, 16, 4, seed=1)}
    shapes = {"x": (2, 1, 3), "sr": (), "h": (1, 1, 4), "c": (1, 1, 4)}
    return make_model(nodes, shapes, ["y", "hn", "cn"], weights, sr="int64")


@pytest.mark.parametrize("chip", CHIPS)
def test_state_is_carried_from_run_to_run_and_through_a_recovery(tmp_path, chip):
    path = save_model(recurrent_model(), tmp_path)
    recording = record_model(path, gpu=chip, constants={"sr": 16000}, state={"h": "hn", "cn": "c"})
    assert {b.name: b.role for b in recording.buffers} == {
        "x": "input",
        "y": "output",
        "h": "state",
        "c": "state",
    }
    replayer, h, c = EmulatedReplayer(recording), *np.zeros((2, 1, 1, 4), np.float32)
    for run in range(3):
        if run == 1:
            replayer.inject("job-hang@job=1")
        result = replayer.run({"x": (x := noise(2, 1, 3, seed=run))})
        y, h, c = OnnxRuntime(path).run({"x": x, "sr": np.array(16000), "h": h, "c": c}).values()
        np.testing.assert_allclose(result["y"], y, atol=1e-6)
        assert len(result.divergences) == (run == 1)


def test_a_cache_that_grows_keeps_its_newest(tmp_path):
    nodes = [node("Concat", [f"past.{n}", "x"], [f"present.{n}"], axis=1) for n in "kv"]
    nodes.append(node("Identity", ["past.k"], ["y"]))
    shapes = {"x": (2, 1), "past.k": (2, "n"), "past.v": (2, "n")}
    path = save_model(make_model(nodes, shapes, ["y", "present.k", "present.v"]), tmp_path)
    replayer = EmulatedReplayer(
        record_model(path, shapes={"past.*": (2, 3)}, state={"past.*": "present.*"})
    )
    *_, last = (replayer.run({"x": [n, -n]}) for n in range(1, 6))
    assert (last["y"].tolist(), last["past.v"].tolist()) == (
        [[2, 3, 4], [-2, -3, -4]],
        [[3, 4, 5], [-3, -4, -5]],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constants": {"rs": 1}}, "no input 'rs'"),
        ({"constants": {"sr": 0.5}}, "takes int64 values, and 0.5 is not one"),
        ({"constants": {"sr": [1, 2]}}, "has the shape scalar, not 2"),
        ({"constants": {"sr": 1}, "state": {"h": "hm"}}, "no output 'hm'"),
        (
            {"constants": {"sr": 1}, "state": {"x": "hn"}},
            r"'hn' \(float32 1x1x4\) cannot be fed back",
        ),
    ],
)
def test_wrong_choices_are_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        record_model(save_model(recurrent_model(), tmp_path), **options)


def max_chain(length, size):
    nodes = [node("Max", [f"t{n}"] * 2, [f"t{n + 1}"], f"max{n + 1}") for n in range(length)]
    return make_model([*nodes, node("Add", ["t1", f"t{length}"], ["y"])], {"t0": (size,)})


def test_activations_take_turns_in_memory_and_the_debugger_tells_them_apart(tmp_path):
    path, x = save_model(max_chain(12, 8192), tmp_path), {"t0": noise(8192)}
    error, recording = error_and_recording(path, x)
    assert error < 1e-6
    assert len({t.address for t in recording.symbols.tensors}) == 5  # In, out, t1, and two more.
    debugger = Debugger(recording, x)
    edges = [(job["reads"], job["writes"]) for job in debugger.graph()["jobs"]]
    assert edges[:12] == [([f"t{n}"], [f"t{n + 1}"]) for n in range(12)]
    assert debugger.check()["findings"] == []
    comparison = debugger.compare(str(path))
    assert (len(comparison["tensors"]), comparison["first"]) == (13, None)


@pytest.mark.parametrize("chip", CHIPS)
def test_sharing_all_memory_changes_no_byte(tmp_path, monkeypatch, chip):
    path, options = save_model(text_model(), tmp_path), {"gpu": chip, "shapes": {"ids": (1, 6)}}
    apart = record_model(path, **options)
    monkeypatch.setattr(reuse, "SMALLEST_SHARED", 0)
    shared = record_model(path, **options)
    results = [EmulatedReplayer(each).run(IDS)["y"].tobytes() for each in (apart, shared)]
    assert results[0] == results[1]
    assert Debugger(shared, IDS).check()["findings"] == []
