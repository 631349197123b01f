"""`.tflite` files against LiteRT's own interpreter, and damaged ones."""

import flatbuffers
import numpy as np
import pytest

import gpureplay
from gpureplay import RecordingError
from gpureplay_emulator import EmulatedReplayer, create_device
from gpureplay_emulator.harness.record import record_model
from gpureplay_emulator.stack import Context
from gpureplay_emulator.stack.models.litert.operators import TRANSLATIONS
from gpureplay_emulator.stack.models.loading import load_graph
from gpureplay_emulator.stack.models.session import Schedule, Session
from support.litert_models import Lite, classifier, schema, sparse_product, upsampler
from support.model_runtimes import Litert
from support.stack_models import noise


def saved(lite, folder):
    (folder / "model.tflite").write_bytes(lite if isinstance(lite, bytes) else lite.pack())
    return folder / "model.tflite"


@pytest.mark.parametrize(
    ("precision", "chip", "tolerance", "largest_part"),
    [
        ("float32", "mali-g71-mp8", 1e-5, 1),
        ("float16", "v3d-4.2", 1e-5, 0.51),
        ("int8", "mali-g71-mp8", 1, 0.26),
        ("uint8", "v3d-4.2", 1, 0.26),
        ("weights", "mali-g71-mp8", 0.03, 0.26),  # LiteRT quantises the activations too.
    ],
)
def test_a_classifier_in_each_precision(tmp_path, precision, chip, tolerance, largest_part):
    path = saved(classifier(precision), tmp_path)
    recording = record_model(path, gpu=chip)
    (buffer,) = (each for each in recording.buffers if each.role is gpureplay.Role.INPUT)
    x = noise(*buffer.shape, seed=7, scale=20 if "int" in precision else 1)
    inputs = {buffer.name: (x + 128 * (precision == "uint8")).astype(buffer.dtype)}
    ((name, expected),) = Litert(path).run(inputs).items()
    result = EmulatedReplayer(recording).run(inputs)[name]
    assert result.dtype == expected.dtype
    assert len(np.unique(expected)) > 20
    np.testing.assert_allclose(result.astype(float), expected, 0, tolerance)
    weights = sum(dump.size for dump in recording.dumps if dump.size > 60_000)
    assert 60_000 < weights <= largest_part * 4 * 68_000


X = (2, 4, 6, 3)
POSITIVE, TRUTH = {"positive": True}, {"dtype": "bool"}
WINDOW = {"strideW": 2, "strideH": 3, "filterWidth": 3, "filterHeight": 2}
UNARY = "NEG ABS SIGN EXP SIN COS FLOOR CEIL ROUND RELU ELU LOGISTIC TANH HARD_SWISH RELU6"
UNARY += " RELU_0_TO_1 RELU_N1_TO_1 SQUARE ZEROS_LIKE LOG_SOFTMAX"
BINARY = "MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_MOD"
TESTS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
MARGINS = [[0, 0], [1, 2], [2, 0], [0, 1]]

# An operator, its inputs, its options table, and the fields. "x" is a picture with channels first.
CASES = [
    *((kind, ["x"], "", {}) for kind in UNARY.split()),
    *((kind, ["x"], "", POSITIVE) for kind in ("SQRT", "RSQRT", "LOG")),
    *((kind, ["x", noise(6, 1)], "", {}) for kind in BINARY.split()),
    *((kind, ["x", noise(3)], "", {"result": "bool"}) for kind in TESTS.split()),
    *(
        (kind, ["x", noise(3)], kind.title(), {"fusedActivationFunction": 2})
        for kind in ("ADD", "SUB", "MUL", "DIV")
    ),
    *((kind, ["x", [2, 1]], "Reducer", {}) for kind in ("MEAN", "SUM", "REDUCE_PROD")),
    *(
        (kind, ["x", [-2]], "Reducer", {"keepDims": keep})
        for kind, keep in (("REDUCE_MAX", True), ("REDUCE_MIN", False))
    ),
    *((kind, ["x", [3]], "Reducer", TRUTH) for kind in ("REDUCE_ANY", "REDUCE_ALL")),
    *((kind, ["x", noise(6, 1) > 0], "", TRUTH) for kind in ("LOGICAL_AND", "LOGICAL_OR")),
    ("LOGICAL_NOT", ["x"], "", TRUTH),
    ("POW", ["x", noise(3)], "", POSITIVE),
    ("PRELU", ["x", noise(1, 1, 3)], "", {}),
    ("ADD_N", ["x", noise(*X), "x"], "", {}),
    ("LEAKY_RELU", ["x"], "LeakyRelu", {"alpha": 0.3}),
    ("GELU", ["x"], "Gelu", {"approximate": True}),
    ("SOFTMAX", ["x"], "Softmax", {"beta": 0.5}),
    ("L2_NORMALIZATION", ["x"], "L2Norm", {}),
    ("CAST", ["x"], "", {"result": "int32"}),
    ("SELECT", [np.array([True, False]), "x", noise(*X)], "", {}),
    ("SELECT_V2", [noise(6, 1) > 0, "x", noise(3)], "", {}),
    (
        "CONV_2D",
        ["x", noise(5, 2, 3, 3), noise(5)],
        "Conv2D",
        {"strideW": 2, "strideH": 1, "dilationHFactor": 2},
    ),
    (
        "DEPTHWISE_CONV_2D",
        ["x", noise(1, 2, 3, 6), noise(6)],
        "DepthwiseConv2D",
        {"padding": 1, "strideW": 1, "strideH": 2, "depthMultiplier": 2},
    ),
    (
        "TRANSPOSE_CONV",
        [[2, 8, 11, 5], noise(5, 3, 4, 3), "x"],
        "TransposeConv",
        {"strideW": 2, "strideH": 2},
    ),
    (
        "TRANSPOSE_CONV",
        [[2, 10, 14, 5], noise(5, 3, 4, 3), "x"],
        "TransposeConv",
        {"padding": 1, "strideW": 2, "strideH": 2},
    ),
    *((kind, ["x"], "Pool2D", WINDOW) for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D")),
    ("FULLY_CONNECTED", ["x", noise(5, 3), noise(5)], "FullyConnected", {"keepNumDims": True}),
    ("BATCH_MATMUL", ["x", noise(4, 5, 6)], "BatchMatMul", {"adjX": True, "adjY": True}),
    *(
        (kind, ["x", np.int32(2)], name, {"outputType": 2, "result": "int32"})
        for kind, name in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"))
    ),
    ("TOPK_V2", ["x", np.int32(2)], "", {"results": ["float32", "int32"]}),
    ("CUMSUM", ["x", np.int32(1)], "Cumsum", {"exclusive": True, "reverse": True}),
    *(
        (kind, ["x", [7, 9]], name, way)
        for kind, name in (
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        )
        for way in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ),
    ("RESHAPE", ["x"], "Reshape", {"newShape": [8, -1]}),
    ("EXPAND_DIMS", ["x", [-1]], "", {}),
    ("SQUEEZE", ["x"], "Squeeze", {}),
    ("TRANSPOSE", ["x", [2, 0, 3, 1]], "", {}),
    ("TILE", ["x", [1, 2, 1, 3]], "", {}),
    ("BROADCAST_TO", ["x", [2, *X]], "", {}),
    ("SHAPE", ["x"], "Shape", {"outType": 2, "result": "int32"}),
    ("FILL", [[2, 3], np.float32(7)], "", {}),
    ("RANGE", [np.float32(1), np.float32(7), np.float32(2)], "", {}),
    ("GATHER", ["x", [[5, 0], [1, 1]]], "Gather", {"axis": 2}),
    ("GATHER_ND", ["x", [[1, 3], [0, 2]]], "", {}),
    ("EMBEDDING_LOOKUP", [[1, 0, 1], "x"], "", {}),
    ("ONE_HOT", [[2, -1, 0], np.int32(3), np.float32(5), np.float32(1)], "OneHot", {"axis": 0}),
    ("SLICE", ["x", [1, 0, 2, 0], [1, -1, 3, 2]], "", {}),
    (
        "STRIDED_SLICE",
        ["x", [0, -1, 9], [1, 0, 0], [1, 1, -2]],
        "StridedSlice",
        {"endMask": 4, "shrinkAxisMask": 2},
    ),
    (
        "STRIDED_SLICE",
        ["x", [0, 0, 1], [0, 0, 3], [1, 1, 1]],
        "StridedSlice",
        {"ellipsisMask": 1, "newAxisMask": 2},
    ),
    ("REVERSE_V2", ["x", [2]], "", {}),
    ("CONCATENATION", ["x", noise(2, 4, 6, 1), "x"], "Concatenation", {"axis": -1}),
    ("PACK", ["x", noise(*X)], "Pack", {"valuesCount": 2, "axis": 2}),
    ("UNPACK", ["x"], "Unpack", {"num": 3, "axis": 3, "results": ["float32"] * 3}),
    ("SPLIT", [np.int32(2), "x"], "Split", {"numSplits": 2, "results": ["float32"] * 2}),
    (
        "SPLIT_V",
        ["x", [-1, 4], np.int32(2)],
        "SplitV",
        {"numSplits": 2, "results": ["float32"] * 2},
    ),
    ("PAD", ["x", MARGINS], "", {}),
    ("PADV2", ["x", MARGINS, np.float32(3)], "", {}),
    *(("MIRROR_PAD", ["x", MARGINS], "MirrorPad", {"mode": mode}) for mode in (0, 1)),
    ("SPACE_TO_DEPTH", ["x"], "SpaceToDepth", {"blockSize": 2}),
    ("DEPTH_TO_SPACE", [noise(1, 2, 3, 8)], "DepthToSpace", {"blockSize": 2}),
    ("SPACE_TO_BATCH_ND", ["x", [2, 4], [[0, 0], [1, 1]]], "", {}),
    ("BATCH_TO_SPACE_ND", ["x", [1, 2], [[1, 0], [1, 2]]], "", {}),
]


@pytest.fixture(scope="module")
def mali():
    with Context(create_device()) as context:
        yield context


def assert_matches(context, lite, folder, transform=lambda x: x):
    graph = load_graph(path := saved(lite, folder))
    inputs = {name: transform(noise(*graph.tensors[name].shape, scale=2)) for name in graph.inputs}
    results, expected = Session(context, Schedule(graph)).run(inputs), Litert(path).run(inputs)
    assert results.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(results[name], array, 2e-5, 2e-5, strict=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_each_operator(mali, case, tmp_path):
    kind, inputs, options, given = case
    fields, lite = dict(given), Lite()
    transform, dtype = np.abs if fields.pop("positive", 0) else np.array, fields.pop("dtype", "f4")
    unit = {"strideW": 1, "strideH": 1, "filterWidth": 1, "filterHeight": 1}
    x = lite.add("AVERAGE_POOL_2D", [lite.input(X)], "Pool2D", [lite.tensor(X)], **unit)
    if dtype == "bool":
        x = lite.add("GREATER", [x, noise(1)], results=[lite.tensor(X, "bool")])
    results = [
        lite.tensor((), each) for each in fields.pop("results", [fields.pop("result", dtype)])
    ]
    lite.add(
        kind, [x if isinstance(each, str) else each for each in inputs], options, results, **fields
    )
    assert_matches(mali, lite, tmp_path, transform)


@pytest.mark.parametrize("build", [upsampler, sparse_product])
def test_what_mediapipes_models_use(mali, build, tmp_path):
    assert_matches(mali, build(), tmp_path)


def test_integers_between_floats(mali, tmp_path):
    lite, coding = Lite(), {"shape": X, "dtype": "int8", "scale": 0.125, "zero": 9}
    x = lite.add("QUANTIZE", [lite.input(X)], results=[lite.tensor(**coding)])
    x = lite.add("RESHAPE", [x, [8, 18]], results=[lite.tensor(**coding | {"shape": (8, 18)})])
    lite.add("DEQUANTIZE", [x], results=[lite.tensor((8, 18))])
    assert_matches(mali, lite, tmp_path)


def test_no_operator_is_left_out():
    elsewhere = {"QUANTIZE", "DEQUANTIZE", "DENSIFY", "Convolution2DTransposeBias"}
    assert {case[0] for case in CASES} | elsewhere == set(TRANSLATIONS)


def many_tensors_with_one_long_name(lite):
    builder = flatbuffers.Builder()
    shape = builder.CreateNumpyVector(np.ones(30, np.int32))
    name = builder.CreateString("n" * 50_000)
    schema.TensorStart(builder)
    schema.TensorAddShape(builder, shape)
    schema.TensorAddName(builder, name)
    tensor = schema.TensorEnd(builder)
    schema.SubGraphStartTensorsVector(builder, 50_000)
    for _ in range(50_000):
        builder.PrependUOffsetTRelative(tensor)
    tensors = builder.EndVector()
    schema.SubGraphStart(builder)
    schema.SubGraphAddTensors(builder, tensors)
    graph = schema.SubGraphEnd(builder)
    schema.ModelStartSubgraphsVector(builder, 1)
    builder.PrependUOffsetTRelative(graph)
    graphs = builder.EndVector()
    schema.ModelStart(builder)
    schema.ModelAddSubgraphs(builder, graphs)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    return bytes(builder.Output())


def changed(part, **values):
    def change(lite):
        for name, value in values.items():
            setattr(part(lite.graph), name, value)
        return lite.pack()

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lite: b"", "lacks the mark TFL3"),
        (lambda lite: b"<html>Not found</html>", "lacks the mark TFL3"),
        (lambda lite: lite.pack()[:-700], "damaged or truncated"),
        (lambda lite: b"\xff\xff\xff\x7fTFL3", "damaged or truncated"),
        (many_tensors_with_one_long_name, "repeat each other's contents"),
        (changed(lambda g: g.operators[0], inputs=[0, 999, 2]), "names tensor 999"),
        (changed(lambda g: g.operators[0], opcodeIndex=99), "has no code"),
        (changed(lambda g: g.operators[0], outputs=[0]), "has a value already"),
        (changed(lambda g: g.operators[0], inputs=[7, 1, 2]), "nothing computes 't7'"),
        (changed(lambda g: g.operators[0].builtinOptions, strideW=0), "positive sizes and strides"),
        (changed(lambda g: g.tensors[1], buffer=99), "names no buffer"),
        (changed(lambda g: g.tensors[1], shape=[64, 3, 3, 4]), "its shape needs 9,216"),
        (changed(lambda g: g.tensors[1], shape=[-1]), "no sound shape"),
        (changed(lambda g: g.tensors[1].quantization, scale=[np.nan] * 64), "no sound scale"),
        (changed(lambda g: g.tensors[0], shape=[1, 1 << 30, 1 << 30, 3]), "larger than 2 GB"),
        (
            changed(lambda g: g.tensors[0], type=5, name="\x1b[2J"),
            r"'\\x1b\[2J': the GPU has no string",
        ),
    ],
)
def test_a_damaged_file_is_refused_with_its_flaw(tmp_path, damage, message):
    with pytest.raises(RecordingError, match=message):
        record_model(saved(damage(classifier("int8")), tmp_path))


def test_an_unknown_operator_is_named_once_and_the_rest_is_not_blamed(tmp_path):
    lite = Lite()
    x = lite.add("Landmarks", [lite.add("Landmarks", [lite.input((2,))], custom=b"1")], custom=b"1")
    lite.add("TANH", [x])
    with pytest.raises(
        RecordingError, match=r"1 reason:\n.*\(Landmarks\) and 1 more: the operator"
    ):
        record_model(saved(lite, tmp_path))
