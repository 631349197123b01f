"""Builds ONNX models for tests and benchmarks, and runs them on ONNX Runtime and by replay."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import gpureplay
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_model
from gpureplay_emulator.stack.models.loading import load_graph
from gpureplay_emulator.stack.models.session import Schedule, Session

node = helper.make_node


def noise(*shape, seed=0, scale=1.0):
    return np.asarray(np.random.default_rng(seed).normal(0, scale, shape), np.float32)


def make_model(nodes, inputs, outputs=("y",), weights=None, opset=20, **types):
    """`inputs` gives shapes by name, and `weights` arrays. Inputs are float32, but for `types`."""
    numbers = {n: helper.np_dtype_to_tensor_dtype(np.dtype(types.get(n, "f4"))) for n in inputs}
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(n, numbers[n], shape) for n, shape in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (weights or {}).items()],
    )
    domains = {"": opset} | {each.domain: 1 for each in nodes if each.domain == "com.microsoft"}
    imports = [helper.make_opsetid(*item) for item in domains.items()]
    return helper.make_model(graph, ir_version=9, opset_imports=imports)


def save_model(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def run_on(gpu, model, inputs, folder):
    """On a `Context`, without recording."""
    return Session(gpu, Schedule(load_graph(save_model(model, folder)))).run(inputs)


def random_inputs(recording, seed=1):
    inputs = [buffer for buffer in recording.buffers if buffer.role is gpureplay.Role.INPUT]
    return {b.name: noise(*b.shape, seed=seed + n) for n, b in enumerate(inputs)}


def replay_error(model, folder, **options):
    """Record, save, load and replay on unseen inputs. The largest difference from ONNX Runtime."""
    gpureplay.save(record_model(save_model(model, folder), **options), folder / "model.grp")
    recording = gpureplay.load(folder / "model.grp")
    inputs = random_inputs(recording)
    result, expected = EmulatedReplayer(recording).run(inputs), reference(model, inputs)
    assert {n: a.shape for n, a in result.items()} == {n: a.shape for n, a in expected.items()}
    return float(np.max([np.abs(result[name] - expected[name]).max() for name in expected]))


def light_model(name):
    """An architecture from the ONNX package, with random weights. Its logits are an output too."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: array.shape for name, array in stored.items() if array.dtype == np.float32}
    shapes |= {
        n.output[0]: stored[n.input[0]] for n in graph.node if n.op_type == "ConstantOfShape"
    }
    nodes = [n for n in graph.node if n.op_type != "ConstantOfShape"]
    random = np.random.default_rng(0)
    weights = {}
    for user in nodes:
        for position, name in enumerate(user.input):
            if name in shapes:
                weights[name] = _random_weight(random, user.op_type, position, tuple(shapes[name]))
            elif name in stored:
                weights[name] = stored[name]
    inputs = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in graph.input
        if value.name not in stored
    }
    return make_model(nodes, inputs, (graph.output[0].name, nodes[-1].input[0]), weights, opset=9)


def _random_weight(random, operator, position, shape):
    """Scaled so that activations neither die out nor blow up."""
    if operator == "BatchNormalization" and position in (1, 4):
        values = random.uniform(0.5, 1.0, shape) * (2 if position == 4 else 1)
    else:
        values = random.standard_normal(shape, np.float32)
        values *= (2 / np.prod(shape[1:])) ** 0.5 if position == 1 else 0.1
    return values.astype(np.float32)


def small_cnn():
    """A residual block and a classifier."""
    nodes = [
        node("Conv", ["image", "w1"], ["c1"], "stem", pads=[1, 1, 1, 1]),
        node("BatchNormalization", ["c1", "scale", "shift", "mean", "variance"], ["n1"]),
        node("Relu", ["n1"], ["h1"]),
        node("Conv", ["h1", "w2"], ["c2"], "depthwise", pads=[1, 1, 1, 1], group=8),
        node("Add", ["c2", "h1"], ["h2"], "skip"),
        node("MaxPool", ["h2"], ["pooled"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["pooled"], ["features"]),
        node("Gemm", ["features", "w3"], ["logits"], "dense", transB=1),
        node("Softmax", ["logits"], ["y"], "softmax"),
    ]
    weights = {
        "w1": noise(8, 3, 3, 3, scale=0.3),
        "w2": noise(8, 1, 3, 3, scale=0.3),
        "w3": noise(5, 128, scale=0.05),
        "shift": noise(8, seed=1),
        "mean": noise(8, seed=2),
        "scale": np.abs(noise(8, seed=3)),
        "variance": np.abs(noise(8, seed=4)) + 1,
    }
    return make_model(nodes, {"image": (1, 3, 8, 8)}, weights=weights)


def transformer_block(batch="batch", tokens="tokens", width=32, heads=4):
    """Attention and a feed-forward layer as exporters write them. A name is a dynamic size."""
    weights = {
        "first_two": np.array([0, 1]),
        "by_head": np.array([heads, -1]),
        "root": np.float32((width // heads) ** 0.5),
    }

    def dense(source, name, inputs, outputs):
        weights[f"{name}.w"] = noise(inputs, outputs, seed=len(weights), scale=inputs**-0.5)
        weights[f"{name}.b"] = noise(outputs, seed=len(weights), scale=0.1)
        yield node("MatMul", [source, f"{name}.w"], [f"{name}.product"])
        yield node("Add", [f"{name}.product", f"{name}.b"], [name])

    def norm(source, name):
        weights[f"{name}.w"] = 1 + noise(width, seed=len(weights), scale=0.1)
        weights[f"{name}.b"] = noise(width, seed=len(weights), scale=0.1)
        return node("LayerNormalization", [source, f"{name}.w", f"{name}.b"], [name])

    def to_heads(name, order):
        yield node("Reshape", [name, "head_shape"], [f"{name}.split"])
        yield node("Transpose", [f"{name}.split"], [f"{name}.heads"], perm=order)

    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "first_two"], ["leading"]),
        node("Concat", ["leading", "by_head"], ["head_shape"], axis=0),
        norm("x", "norm1"),
        *dense("norm1", "qkv", width, 3 * width),
        node("Split", ["qkv"], ["q", "k", "v"], axis=-1, num_outputs=3),
        *to_heads("q", [0, 2, 1, 3]),
        *to_heads("k", [0, 2, 3, 1]),
        *to_heads("v", [0, 2, 1, 3]),
        node("MatMul", ["q.heads", "k.heads"], ["scores"]),
        node("Div", ["scores", "root"], ["scaled"]),
        node("Softmax", ["scaled"], ["attention"]),
        node("MatMul", ["attention", "v.heads"], ["mixed"]),
        node("Transpose", ["mixed"], ["by_token"], perm=[0, 2, 1, 3]),
        node("Reshape", ["by_token", "shape"], ["merged"]),
        *dense("merged", "projected", width, width),
        node("Add", ["x", "projected"], ["middle"]),
        norm("middle", "norm2"),
        *dense("norm2", "wide", width, 4 * width),
        node("Gelu", ["wide"], ["active"]),
        *dense("active", "narrow", 4 * width, width),
        node("Add", ["middle", "narrow"], ["y"]),
    ]
    return make_model(nodes, {"x": (batch, tokens, width)}, weights=weights)
