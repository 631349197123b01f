"""MobileNet v1 as an ONNX graph, with the weights and the arithmetic of the real recording."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def mobilenet(weights):
    """Takes `image` as 1x3x224x224. Batch norm is folded in, as the recording's setup does."""
    nodes, constants = [], {"zero": np.float32(0), "six": np.float32(6)}

    def layer(source, name, stride):
        weight = weights[f"{name}.weight"]
        scale = weights[f"{name}.gamma"] / np.sqrt(weights[f"{name}.variance"] + 0.001)
        depthwise = name.startswith("depthwise")
        kernel = (weight * scale)[None].transpose(3, 0, 1, 2) if depthwise else None
        constants[f"{name}.w"] = weight.transpose(0, 3, 1, 2) if kernel is None else kernel
        constants[f"{name}.b"] = weights[f"{name}.beta"] - weights[f"{name}.mean"] * scale
        before, after = (0, 0) if name.startswith("pointwise") else (2 - stride, 1)
        settings = {
            "strides": [stride, stride],
            "pads": [before, before, after, after],
            "group": len(scale) if depthwise else 1,
        }
        operands = [source, f"{name}.w", f"{name}.b"]
        nodes.append(helper.make_node("Conv", operands, [f"{name}.sum"], **settings))
        nodes.append(helper.make_node("Clip", [f"{name}.sum", "zero", "six"], [name]))
        return name

    x = layer("image", "conv0", 2)
    for n in range(1, 14):
        x = layer(x, f"depthwise{n}", 2 if n in (2, 4, 6, 12) else 1)
        x = layer(x, f"pointwise{n}", 1)
    constants |= {name: weights[name] for name in ("dense.weight", "dense.bias")}
    nodes += [
        helper.make_node("GlobalAveragePool", [x], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("Gemm", ["flat", "dense.weight", "dense.bias"], ["logits"], transB=1),
        helper.make_node("Softmax", ["logits"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "mobilenet",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 1001])],
        [numpy_helper.from_array(np.asarray(v, np.float32), k) for k, v in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
