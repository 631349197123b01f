"""The target for ONNX models: loading, checking and folding, with no GPU."""

import contextlib
from unittest.mock import patch

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from gpureplay_emulator.stack.models.loading import load_graph
from gpureplay_emulator.stack.models.operators.call import OPERATORS
from support.fuzzing.mutation import Form, mutate
from support.stack_models import make_model, node, noise

_INTEGERS = [-(1 << 63), -9, -2, -1, 0, 1, 2, 3, 4, 7, 1 << 16, 1 << 31, (1 << 63) - 1]
_WINDOW = {"kernel_shape": [2, 2], "strides": [1, 2], "pads": [0, 1, 1, 0], "dilations": [1, 1]}
# An operator, its operands after the first, and its attributes.
_CALLS = [
    ("Conv", [noise(2, 2, 2, 2), noise(2)], {**_WINDOW, "group": 1}),
    ("MaxPool", [], {**_WINDOW, "ceil_mode": 1}),
    ("AveragePool", [], {"kernel_shape": [2, 2], "auto_pad": "SAME_UPPER"}),
    ("BatchNormalization", [np.ones(2, np.float32)] * 4, {"epsilon": 0.1}),
    ("MatMul", [noise(4, 2)], {}),
    ("Add", [noise(4)], {}),
    ("Clip", [np.float32(0), np.float32(6)], {}),
    ("Softmax", [], {"axis": 1}),
    ("Reshape", [[0, -1]], {}),
    ("Transpose", [], {"perm": [0, 2, 3, 1]}),
    ("Concat", [noise(1, 1, 3, 4)], {"axis": 1}),
    ("Slice", [[0], [3], [3], [2]], {}),
    ("Pad", [[0, 0, 1, 1, 0, 0, 1, 1]], {"mode": "constant"}),
    ("ReduceMean", [[2, 3]], {"keepdims": 0}),
    ("Resize", [noise(0), np.float32([1, 1, 2, 2])], {"mode": "linear"}),
    ("ConvTranspose", [noise(2, 1, 2, 2)], {**_WINDOW, "output_padding": [0, 1]}),
    ("GatherND", [[[0, 1]]], {"batch_dims": 0}),
    ("ScatterElements", [[[[[1]]]], noise(1, 1, 1, 1)], {"axis": 2}),
    ("TopK", [[2]], {"axis": 3}),
    ("Tile", [[1, 2, 1, 1]], {}),
    ("Einsum", [noise(4, 2)], {"equation": "...ij,jk"}),
    ("QuantizeLinear", [np.float32([1, 2]), np.int8([0, 1])], {"axis": 1}),
    ("Celu", [], {"alpha": 2.0}),
]


def forms(folder):
    def feed(data):
        (folder / "model.onnx").write_bytes(data)
        # A short model may fold to gigabytes within the true limit, which would count as a hang.
        with patch("gpureplay_emulator.stack.models.operators.call.MAX_ELEMENTS", 1 << 20):
            load_graph(folder / "model.onnx")

    models = [_model(first, *call).SerializeToString() for call in _CALLS for first in "xc"]
    return [Form("model", feed, models, _mutate_model)]


def _model(first, operator, operands, attributes):
    """With the constant `c` first, the node is folded."""
    weights = {f"w{n}": operand for n, operand in enumerate(operands)}
    nodes = [
        node(operator, [first, *weights], ["t", "u"][: 1 + (operator == "TopK")], **attributes),
        node("Relu", ["t"], ["y"]),
    ]
    shape = 1, 2, 3, 4
    return make_model(nodes, {"x": shape}, weights=weights | {"c": noise(*shape)})


def _mutate_model(random, data):
    """Changes one field, so that the lengths around it stay right."""
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        return mutate(random, data)
    if not (fields := list(_scalar_fields(model))):
        return mutate(random, data)
    message, field, value = random.choice(fields)
    if random.random() < 0.1:
        message.ClearField(field.name)
    elif isinstance(value, int | float | str | bytes):
        _try(setattr, message, field.name, _other(random, field.name, value))
    else:
        at = random.randrange(len(value))
        _try(value.__setitem__, at, _other(random, field.name, value[at]))
    return model.SerializeToString()


def _scalar_fields(message):
    for field, value in message.ListFields():
        if field.message_type is None:
            yield message, field, value
        else:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _scalar_fields(child)


def _other(random, name, value):
    match value:
        case str():
            return random.choice(list(OPERATORS) if name == "op_type" else ["", *"xcty", "w0"])
        case bytes():
            return mutate(random, value, resize=name != "raw_data")
        case float():
            return random.choice([0.0, -1.0, 1e38, np.nan, np.inf])
    return random.choice([*_INTEGERS, *range(24)])


def _try(assign, *arguments):
    """Protobuf refuses a number that its field cannot hold."""
    with contextlib.suppress(ValueError):
        assign(*arguments)
