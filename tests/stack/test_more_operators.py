"""Types and settings that ONNX's node cases leave out, against ONNX Runtime."""

import numpy as np
import pytest

from support.stack_models import make_model, node, noise, reference, run_on

RANDOM = np.random.default_rng(0)


def whole(dtype, *shape, low=None, high=None):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min if low is None else low, high or limits.max, shape, dtype)


def u8(*shape):
    return whole("uint8", *shape)


def scale(value):
    return np.float32(value)


def case(operator, x, *rest, outputs=1, tolerance=1e-5, **attributes):
    return pytest.param(operator, x, rest, outputs, tolerance, attributes, id=operator)


def microsoft(operator, *inputs, **attributes):
    return case(operator, *inputs, domain="com.microsoft", **attributes)


CODED = scale(0.05), np.uint8(120)
LENGTHS = np.int32([5, 2, 3])
CASES = [
    case("Div", np.float32(np.arange(1, 400) * 7), np.float32(np.arange(1, 400)), tolerance=0),
    case("Div", noise(500), noise(500, seed=1), tolerance=0),
    *(case("Div", whole(t, 40), whole(t, 40, low=-90, high=90) | 1) for t in ("int32", "int64")),
    case("Mod", whole("int64", 40), whole("int64", 40) >> 30),
    case(
        "Mod",
        noise(99) * 10.0 ** np.arange(-49, 50, dtype="f4").clip(-30, 30),
        noise(99, seed=1),
        fmod=1,
        tolerance=0,
    ),
    case("Pow", np.int64([-3, 7, 1, -1, 2]), np.int64([9, 11, 900, 901, 40])),
    *(case("Cast", noise(9, scale=90), to=to) for to in (5, 6, 7, 9, 10)),
    *(case("Cast", whole("int64", 9) >> 20, to=to) for to in (1, 2, 6, 9, 12)),
    case("Max", whole("int64", 9), whole("int64", 2, 9)),
    case("Clip", whole("uint8", 20), np.uint8(30), np.uint8(99)),
    case("ReduceSum", whole("int64", 3, 300) >> 20, [1]),
    case("ReduceMean", whole("int32", 3, 30, low=-99, high=9), [1]),
    case("MatMul", whole("int64", 3, 5) >> 40, whole("int64", 5, 6) >> 40),
    case("CumSum", noise(3, 9, 2), np.array(1), exclusive=1, reverse=1),
    case("CumSum", whole("int64", 2, 5) >> 9, np.array(-1)),
    *(
        case("TopK", np.round(noise(2, 37, 3) * 3), [9], axis=1, largest=n, outputs=2)
        for n in (0, 1)
    ),
    case("Einsum", noise(2, 3, 4, 5), noise(2, 6, 4, 5), equation="bqhd,bkhd->bhqk"),
    case("Einsum", noise(2, 3, 4), noise(4, 5), noise(1, 5, 3), equation="...ij, jk, ...ki"),
    case("Einsum", noise(3, 4, 4), equation="...ii->...i"),
    case("Not", noise(7) > 0),
    case("Det", noise(2, 4, 4)),
    case("Pad", whole("int64", 2, 3), [1, 0, 0, 2], np.array(1 << 40)),
    case("Pad", noise(2, 3).astype("f2"), [1, 0, 0, 2], mode="reflect"),
    case(
        "ConvTranspose",
        noise(2, 4, 3, 5),
        noise(4, 3, 3, 2),
        noise(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 2, 1],
        dilations=[2, 1],
        output_padding=[1, 2],
    ),
    case("ConvTranspose", noise(1, 3, 9), noise(3, 2, 16), strides=[8], pads=[4, 4]),
    case(
        "ConvTranspose", noise(1, 1, 3, 4), noise(1, 2, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"
    ),
    case(
        "MaxPool",
        noise(2, 3, 5, 6),
        kernel_shape=[2, 3],
        strides=[2, 2],
        pads=[1, 1, 0, 1],
        outputs=2,
    ),
    case("GridSample", noise(1, 2, 4, 5), noise(1, 6, 7, 2), mode="cubic", padding_mode="border"),
    case(
        "GridSample",
        noise(1, 2, 4, 5),
        noise(1, 6, 7, 2, scale=3),
        padding_mode="reflection",
        align_corners=1,
    ),
    case(
        "RoiAlign",
        noise(2, 2, 9, 9),
        np.float32([[0.5, 1, 7, 8.5], [-3, 2, 4, 12]]),
        [1, 0],
        output_height=2,
        output_width=3,
    ),
    case("STFT", noise(2, 40, 1), np.array(7), noise(12), np.array(12)),
    case("DFT", noise(2, 6, 3, 2), np.array(8), np.array(1), inverse=1),
    case(
        "RNN",
        noise(5, 3, 2),
        noise(1, 4, 2),
        noise(1, 4, 4),
        noise(1, 8),
        LENGTHS,
        hidden_size=4,
        direction="reverse",
        activations=["LeakyRelu"],
        activation_alpha=[0.3],
        outputs=2,
    ),
    *(
        case(
            "GRU",
            noise(5, 3, 2),
            noise(2, 12, 2),
            noise(2, 12, 4),
            noise(2, 24),
            LENGTHS,
            noise(2, 3, 4),
            hidden_size=4,
            direction="bidirectional",
            linear_before_reset=n,
            outputs=2,
        )
        for n in (0, 1)
    ),
    case(
        "LSTM",
        noise(5, 3, 2),
        noise(2, 16, 2),
        noise(2, 16, 4),
        noise(2, 32),
        LENGTHS,
        noise(2, 3, 4),
        noise(2, 3, 4, seed=1),
        noise(2, 12),
        hidden_size=4,
        direction="bidirectional",
        clip=0.9,
        outputs=3,
    ),
    case("QuantizeLinear", np.float32(np.arange(-300, 300) * 0.35), scale(0.7), np.int8(3)),
    case("DynamicQuantizeLinear", noise(6, 512), outputs=3),
    case(
        "MatMulInteger",
        u8(2, 9, 700),
        whole("int8", 700, 6, low=-60, high=60),
        np.uint8(77),
        whole("int8", 6, low=-3, high=3),
    ),
    case(
        "QLinearConv",
        u8(1, 6, 7, 9),
        *CODED,
        u8(9, 2, 3, 3),
        noise(9) ** 2 / 999,
        np.full(9, 99, "u1"),
        *CODED,
        whole("int32", 9, low=-999, high=999),
        group=3,
        pads=[1, 2, 0, 1],
    ),
    microsoft(
        "QLinearAdd",
        u8(3, 50),
        *CODED,
        u8(50),
        scale(0.031),
        np.uint8(7),
        scale(0.07),
        np.uint8(99),
        tolerance=1,
    ),
    microsoft(
        "QLinearMul", u8(3, 50), *CODED, u8(50), *CODED, scale(0.31), np.uint8(99), tolerance=1
    ),
    *(
        microsoft(name, u8(3, 50), *CODED, scale(1 / 256), np.uint8(0), tolerance=1, **more)
        for name, more in (
            ("QLinearSigmoid", {}),
            ("QLinearLeakyRelu", {"alpha": 0.2}),
            ("QLinearSoftmax", {"opset": 13, "axis": -1}),
        )
    ),
    microsoft(
        "QLinearGlobalAveragePool", u8(2, 3, 4, 5), *CODED, *CODED, channels_last=1, tolerance=1
    ),
    microsoft(
        "QLinearAveragePool", u8(2, 3, 4, 5), *CODED, *CODED, kernel_shape=[2, 2], tolerance=1
    ),
    microsoft(
        "QLinearConcat",
        scale(0.1),
        np.uint8(9),
        u8(2, 3),
        *CODED,
        u8(1, 3),
        scale(0.02),
        np.uint8(3),
        axis=0,
        tolerance=1,
    ),
    microsoft(
        "QLinearWhere",
        noise(9) > 0,
        u8(9),
        *CODED,
        u8(9),
        scale(0.02),
        np.uint8(3),
        *CODED,
        tolerance=1,
    ),
    microsoft(
        "QGemm",
        u8(5, 7),
        *CODED,
        u8(6, 7),
        *CODED,
        whole("int32", 6, low=-999, high=999),
        transB=1,
        alpha=0.5,
    ),
    microsoft("DynamicQuantizeMatMul", noise(5, 7), u8(7, 6), *CODED, noise(6)),
    microsoft(
        "MatMulNBits",
        noise(3, 40),
        u8(5, 3, 8),
        noise(15),
        u8(10),
        K=40,
        N=5,
        bits=4,
        block_size=16,
        tolerance=1e-4,
    ),
    microsoft("FusedMatMul", noise(2, 3, 4), noise(2, 5, 4), transB=1, alpha=0.5),
    *(microsoft(name, noise(3, 4), noise(4)) for name in ("BiasGelu", "FastGelu")),
    microsoft("QuickGelu", noise(9)),
    microsoft(
        "SkipLayerNormalization",
        noise(1, 3, 4),
        noise(1, 3, 4, seed=1),
        noise(4),
        noise(4),
        noise(4, seed=2),
    ),
    microsoft("SkipSimplifiedLayerNormalization", noise(1, 3, 4), noise(1, 3, 4, seed=1), noise(4)),
]


@pytest.mark.parametrize(("operator", "x", "rest", "outputs", "tolerance", "attributes"), CASES)
def test_against_onnx_runtime(gpu, tmp_path, operator, x, rest, outputs, tolerance, attributes):
    """The first operand is an input, and the rest are constants."""
    x, weights = np.asarray(x), {f"c{n}": constant for n, constant in enumerate(rest)}
    names = [f"y{n}" for n in range(outputs)]
    model = make_model(
        [node(operator, ["x", *weights], names, **attributes)],
        {"x": x.shape},
        names,
        weights,
        x=x.dtype,
    )
    results = run_on(gpu, model, {"x": x}, tmp_path)
    for name, expected in reference(model, {"x": x}).items():
        assert (results[name].dtype, results[name].shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(results[name], expected, tolerance, tolerance)
        else:
            assert np.max(abs(results[name].astype(object) - expected.astype(object))) <= tolerance
