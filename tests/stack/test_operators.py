"""Shapes and settings that the ONNX node cases leave out, against ONNX Runtime."""

import random

import numpy as np
import pytest

from gpureplay_emulator.stack.library import access
from gpureplay_emulator.stack.models.loading import load_graph
from gpureplay_emulator.stack.models.session import Schedule, Session
from support.stack_models import make_model, node, noise, reference, save_model


@pytest.fixture
def check(gpu, tmp_path):
    def compare(nodes, inputs, weights=None, opset=20):
        model = make_model(nodes, inputs, weights=weights, opset=opset)
        arrays = {name: noise(*shape, seed=n) for n, (name, shape) in enumerate(inputs.items())}
        graph = load_graph(save_model(model, tmp_path))
        result, expected = Session(gpu, Schedule(graph)).run(arrays), reference(model, arrays)
        np.testing.assert_allclose(result["y"], expected["y"], 1e-4, 1e-4, strict=True)
        return graph

    return compare


@pytest.fixture(params=[0, access.ENOUGH_THREADS], ids=["4x4", "fitted"])
def _tile_sizes(request, monkeypatch):
    """Shapes as small as these would otherwise never get the largest tiles."""
    monkeypatch.setattr(access, "ENOUGH_THREADS", request.param)


def seeds(quick, slow):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, slow))]


def window(choose, longest):
    rank = choose.choice([1, 2, 2, 2, 3])
    taps = [choose.choice([1, 1, 2, 3, 3, choose.randint(1, longest)]) for _ in range(rank)]
    settings = {
        "kernel_shape": taps,
        "strides": [choose.choice([1, 1, 2, 3, 4]) for _ in taps],
        "dilations": [choose.choice([1, 1, 2, 3]) for _ in taps],
        "pads": [choose.randrange(min(n, 3)) for n in taps * 2],
    }
    sizes = [
        (n - 1) * d + choose.randint(1, 14)
        for n, d in zip(taps, settings["dilations"], strict=True)
    ]
    return settings, sizes


@pytest.mark.usefixtures("_tile_sizes")
@pytest.mark.parametrize("seed", seeds(24, 300))
def test_random_convolutions(check, seed):
    choose = random.Random(seed)
    settings, sizes = window(choose, longest=14)
    groups, channels, filters = (
        choose.choice([1, 1, 2, 5]),
        choose.randint(1, 5),
        choose.randint(1, 9),
    )
    inputs = {"x": (choose.randint(1, 2), groups * channels, *sizes)}
    weights = {"w": noise(groups * filters, channels, *settings["kernel_shape"])}
    weights |= {"b": noise(groups * filters)} if seed % 2 else {}
    conv = node("Conv", ["x", *weights], ["y"], group=groups, **settings)
    if seed % 3 == 0:
        inputs["w"] = weights.pop("w").shape
    check([conv], inputs, weights)


@pytest.mark.parametrize("seed", seeds(16, 150))
def test_random_pools(check, seed):
    choose = random.Random(seed)
    settings, sizes = window(choose, longest=7)
    settings["ceil_mode"] = choose.randrange(2)
    if seed % 2:
        settings["count_include_pad"] = choose.randrange(2)
    pool = node("AveragePool" if seed % 2 else "MaxPool", ["x"], ["y"], **settings)
    check([pool], {"x": (2, 3, *sizes)}, opset=22)


@pytest.mark.usefixtures("_tile_sizes")
@pytest.mark.parametrize("seed", seeds(12, 100))
def test_random_matrix_products(check, seed):
    choose = random.Random(seed)
    rows, depth, columns = (choose.randint(1, 19) for _ in range(3))
    a, b = [rows, depth], [depth, columns]
    c = choose.choice([(), (columns,), (rows, 1), (rows, columns)])
    flips = {"transA": seed % 2, "transB": seed // 2 % 2}
    inputs = {
        "a": a[:: -1 if flips["transA"] else 1],
        "b": b[:: -1 if flips["transB"] else 1],
        "c": c,
    }
    check([node("Gemm", list(inputs), ["y"], alpha=0.5, beta=-2.0, **flips)], inputs)


@pytest.mark.parametrize(
    ("operator", "shape", "constants", "attributes", "opset"),
    [
        ("Softmax", (2, 3, 5), [], {"axis": 1}, 11),
        ("Softmax", (3, 1001), [], {}, 13),
        ("Clip", (9,), [], {"min": -0.5}, 9),
        ("Pad", (2, 3, 4), [], {"pads": [0, 1, 2, 0, 0, 1], "value": 7.0}, 9),
        ("Pad", (2, 3), [np.zeros(4, int)], {}, 13),
        ("Slice", (5, 9), [], {"starts": [1, -7], "ends": [4, 100]}, 9),
        ("Slice", (5, 9), [[-100], [-(2**63)], [1], [-1]], {}, 13),
        ("Slice", (5, 19), [[-1], [-(2**63)], [1], [-3]], {}, 13),
        ("Slice", (5, 9), [[2], [2**40], [0], [2**40]], {}, 13),
        ("Squeeze", (1, 3, 1), [], {}, 11),
        ("Unsqueeze", (3,), [], {"axes": [0, 2]}, 11),
        ("ReduceMean", (3, 4, 5, 6), [], {"axes": [0, 2], "keepdims": 0}, 13),
        ("Resize", (1, 2, 3, 5), [np.float32([1, 1, 2, 3])], {}, 10),
        ("Resize", (1, 2, 7, 10), [np.float32([1, 1, 0.6, 0.7])], {}, 10),
        ("Resize", (1, 2, 3, 5), [np.float32([1, 1, 2, 1.5])], {"mode": "linear"}, 10),
        ("Pow", (7,), [np.float32(3)], {}, 13),
        ("Pow", (7,), [np.float32(-2)], {}, 13),
        ("Pow", (2, 3), [[1, 2, 3]], {}, 13),
        ("Mul", (), [np.float32(3)], {}, 13),
        ("Sum", (2, 5), [noise(5, seed=n) for n in range(20)], {}, 13),
        ("LRN", (2, 13, 3, 3), [], {"size": 11, "alpha": 0.1}, 13),
        (
            "Conv",
            (1, 2, 7, 6),
            [noise(3, 2, 4, 3)],
            {"auto_pad": "SAME_LOWER", "strides": [2, 1]},
            11,
        ),
    ],
)
def test_older_opsets_and_corners(check, operator, shape, constants, attributes, opset):
    weights = {f"c{n}": constant for n, constant in enumerate(constants)}
    check([node(operator, ["x", *weights], ["y"], **attributes)], {"x": shape}, weights, opset)


def test_batch_norm_and_clip_join_the_convolution(check):
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"]),
        node("BatchNormalization", ["c", "b", "b", "b", "variance"], ["n"]),
        node("Clip", ["n", "", "top"], ["y"]),
    ]
    weights = {"w": noise(5, 2, 3), "b": noise(5), "variance": noise(5) ** 2, "top": np.float32(1)}
    assert len(check(nodes, {"x": (1, 2, 9)}, weights).nodes) == 1


@pytest.mark.parametrize(("last", "jobs"), [("Sub", 1), ("MatMul", 3)])
def test_a_result_that_is_needed_twice_is_fused_only_with_both_users(check, last, jobs):
    nodes = [
        node("MatMul", ["x", "x"], ["product"]),
        node("Relu", ["product"], ["positive"]),
        node(last, ["positive", "product"], ["y"]),
    ]
    assert len(check(nodes, {"x": (6, 6)}).nodes) == jobs


@pytest.mark.parametrize(
    ("shape", "jobs"), [((5, 1, 1), 1), ((1, 5, 6, 6), 1), ((6,), 2), ((2, 1, 1, 1), 2)]
)
def test_a_convolution_takes_on_the_nodes_whose_operands_it_can_step_through(check, shape, jobs):
    nodes = [
        node("Sigmoid", ["other"], ["gate"]),
        node("Conv", ["x", "w"], ["sum"], pads=[1] * 4, group=5),
        node("Mul", ["gate", "sum"], ["gated"]),
        node("Sub", ["gated", "sum"], ["y"]),
    ]
    assert len(check(nodes, {"x": (1, 5, 6, 6), "w": (5, 1, 3, 3), "other": shape}).nodes) == jobs


def test_a_sum_and_a_clip_follow_a_node_but_lead_none(check):
    nodes = [
        node("Clip", ["x", "low", "high"], ["clipped"]),
        node("Exp", ["clipped"], ["grown"]),
        node("Sum", ["x", "grown"], ["both"]),
        node("Clip", ["both", "low", "high"], ["y"]),
    ]
    graph = check(nodes, {"x": (64,)}, weights={"low": np.float32(-0.5), "high": np.float32(1)})
    assert [each.operator for each in graph.nodes] == ["Clip", "Exp"]


def test_a_product_is_rounded_before_the_node_that_is_fused_with_it(check):
    nodes = [
        node("Mul", ["x", "x"], ["square"]),
        node("Mul", ["x", "x"], ["again"]),
        node("Sub", ["square", "again"], ["nothing"]),
        node("Sign", ["nothing"], ["y"]),
    ]
    assert len(check(nodes, {"x": (64,)}).nodes) == 1
