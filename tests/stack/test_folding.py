"""A node gives the same whether its data is a constant or an input, in every opset."""

import numpy as np
import onnx
import pytest

from gpureplay import RecordingError
from gpureplay_emulator import create_device
from gpureplay_emulator.stack import Context
from gpureplay_emulator.stack.models.folding import BY_KERNELS
from gpureplay_emulator.stack.models.loading import load_graph
from support.stack_models import make_model, node, noise, reference, run_on, save_model

X = noise(2, 3, 4, 5)
NEWEST = 25
"""That ONNX Runtime is sure to have."""
WINDOW = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 2], "strides": [2, 2]}
SCALES = np.float32([1, 1, 1.6, 1.2])
NONE = np.float32([])

# An operator, the opsets that spell it this way, its further inputs, and its attributes.
CASES = [
    *(
        (name, 9, NEWEST, [noise(4, 1)], {})
        for name in ("Add", "Sub", "Mul", "Div", "PRelu", "Sum")
    ),
    *((name, 9, NEWEST, [], {}) for name in ("Exp", "Sqrt", "Reciprocal", "Erf", "Tanh", "Relu")),
    *((name, 9, NEWEST, [], {}) for name in ("Sigmoid", "HardSigmoid", "LeakyRelu", "Softmax")),
    *((name, 9, NEWEST, [], {}) for name in ("Identity", "Dropout", "Flatten", "Transpose")),
    *((name, 9, NEWEST, [], {}) for name in ("GlobalMaxPool", "GlobalAveragePool", "Squeeze")),
    *((name, 9, NEWEST, [], WINDOW) for name in ("MaxPool", "AveragePool")),
    *((name, 10, NEWEST, [], WINDOW | {"ceil_mode": 1}) for name in ("MaxPool", "AveragePool")),
    *((name, 9, NEWEST, [], {"axis": 2}) for name in ("LogSoftmax", "Hardmax")),
    ("LpPool", 9, NEWEST, [], {"kernel_shape": [2, 3]}),
    ("ConvTranspose", 9, NEWEST, [noise(3, 2, 2, 3)], {"strides": [2, 1], "pads": [0, 1, 1, 0]}),
    ("GridSample", 16, 22, [noise(2, 3, 3, 2)], {"padding_mode": "reflection"}),
    ("HardSwish", 14, NEWEST, [], {}),
    ("Gelu", 20, NEWEST, [], {}),
    ("Pow", 9, NEWEST, [np.float32(3)], {}),
    ("Softmax", 9, NEWEST, [], {"axis": 2}),
    ("Clip", 9, 10, [], {"min": -0.5}),
    ("Clip", 11, NEWEST, [np.float32(-0.5)], {}),
    ("MatMul", 9, NEWEST, [noise(5, 2)], {}),
    ("Gemm", 9, NEWEST, [noise(2, 5), noise(2)], {"transB": 1, "beta": 0.5}),
    ("Conv", 9, NEWEST, [noise(2, 3, 2, 2)], {"auto_pad": "SAME_LOWER", "strides": [1, 2]}),
    ("BatchNormalization", 9, NEWEST, [noise(3, seed=n) ** 2 for n in range(4)], {"momentum": 0.5}),
    ("LayerNormalization", 17, NEWEST, [noise(4, 5)], {"axis": 2}),
    ("LRN", 9, NEWEST, [], {"size": 3, "alpha": 0.5}),
    ("ReduceMean", 9, 17, [], {"axes": [1, 3]}),
    ("ReduceMean", 18, NEWEST, [[1, 3]], {"keepdims": 0}),
    ("Reshape", 9, NEWEST, [[0, -1, 2]], {}),
    ("Unsqueeze", 9, 12, [], {"axes": [4, 0]}),
    ("Unsqueeze", 13, NEWEST, [[4, 0]], {}),
    ("Concat", 9, NEWEST, [noise(2, 1, 4, 5)], {"axis": 1}),
    ("Split", 9, 12, [], {"axis": 3, "split": [2, 3]}),
    ("Split", 13, NEWEST, [[2, 3]], {"axis": 3}),
    ("Slice", 9, 9, [], {"starts": [1], "ends": [-1], "axes": [3]}),
    ("Slice", 10, NEWEST, [[-9, 4], [-99, 0], [2, 3], [-1, -2]], {}),
    ("Pad", 9, 10, [], {"pads": [0, 0, 1, -1, 0, 0, 2, 1], "value": 3.0}),
    ("Pad", 11, NEWEST, [[0, 0, 1, -1, 0, 0, 2, 1]], {"mode": "reflect"}),
    *(("Upsample", 9, 9, [SCALES], {"mode": mode}) for mode in ("nearest", "linear")),
    *(("Resize", 10, 10, [SCALES], {"mode": mode}) for mode in ("nearest", "linear")),
    *(("Resize", 11, NEWEST, [NONE, SCALES], {"mode": m}) for m in ("nearest", "linear", "cubic")),
]


def versions(operator, first, last):
    """An opset for each definition that the operator has had."""
    opsets = range(last, first - 1, -1)
    return {onnx.defs.get_schema(operator, n).since_version: n for n in opsets}.values()


def folded(model, folder):
    graph = load_graph(save_model(model, folder))
    assert not graph.nodes
    return graph.constants["y"]


def test_no_operator_is_left_out():
    assert {operator for operator, *_ in CASES} | {"RoiAlign"} >= set(BY_KERNELS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_folded_against_unfolded_and_onnx_runtime(case, tmp_path):
    operator, first, last, constants, attributes = case
    x = X[0, 0] if operator == "Gemm" else X
    weights = {f"c{n}": constant for n, constant in enumerate(constants)}
    outputs = ["rest", "y"] if operator == "Split" else ["y"]
    nodes = [node(operator, ["x", *weights], outputs, **attributes)]
    with Context(create_device()) as gpu:
        for opset in versions(operator, first, last):
            model = make_model(nodes, {"x": x.shape}, weights=weights, opset=opset)
            result = folded(
                make_model(nodes, {}, weights=weights | {"x": x}, opset=opset), tmp_path
            )
            for other in (run_on(gpu, model, {"x": x}, tmp_path), reference(model, {"x": x})):
                np.testing.assert_allclose(
                    result, other["y"], 1e-5, 1e-5, err_msg=f"opset {opset}", strict=True
                )


@pytest.mark.parametrize(
    ("operator", "first", "inputs", "attributes"),
    [
        ("RoiAlign", 10, [X, np.float32([[0.5, 1, 3, 2.5]]), [1]], {"output_height": 2}),
        ("DequantizeLinear", 10, [np.uint8([0, 9, 255]), np.float32(0.1), np.uint8(3)], {}),
    ],
)
def test_operators_on_other_data_fold(tmp_path, operator, first, inputs, attributes):
    weights = {f"c{n}": constant for n, constant in enumerate(inputs)}
    for opset in versions(operator, first, 19):
        nodes = [node(operator, list(weights), ["y"], **attributes)]
        model = make_model(nodes, {}, weights=weights, opset=opset)
        np.testing.assert_allclose(folded(model, tmp_path), reference(model, {})["y"], 1e-5, 1e-6)


def test_integers_resize_and_keep_their_type(tmp_path):
    nodes = [node("Resize", ["c", "s"], ["r"]), node("Div", ["r", "two"], ["h"])]
    nodes.append(node("Cast", ["h"], ["y"], to=onnx.TensorProto.FLOAT))
    weights = {"c": np.int32([1, 3, 5, 7, 9]), "s": np.float32([1.6]), "two": np.int32(2)}
    model = make_model(nodes, {}, weights=weights, opset=10)
    np.testing.assert_array_equal(folded(model, tmp_path), reference(model, {})["y"])


def test_a_random_mask_is_not_frozen(tmp_path):
    weights = {"c": X, "ratio": np.float32(0.5), "training": True}
    with pytest.raises(RecordingError, match="training mode"):
        folded(make_model([node("Dropout", list(weights), ["y"])], {}, weights=weights), tmp_path)
