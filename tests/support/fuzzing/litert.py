"""The target for LiteRT models: reading, translating and folding, with no GPU."""

from unittest.mock import patch

from gpureplay_emulator.stack.models.loading import load_graph
from support.fuzzing.mutation import Form, mutate_in_place
from support.litert_models import Lite, sparse_product, upsampler
from support.stack_models import noise


def forms(folder):
    def feed(data):
        (folder / "model.tflite").write_bytes(data)
        with patch("gpureplay_emulator.stack.models.operators.call.MAX_ELEMENTS", 1 << 20):
            load_graph(folder / "model.tflite")

    models = [each.pack() for each in (_quantised(), _shuffles(), sparse_product(), upsampler())]
    return [Form("model", feed, models, mutate_in_place), Form("resized", feed, models)]


def _quantised():
    lite, coding = Lite(), {"dtype": "int8", "scale": 0.1}
    weights = lite.constant(noise(2, 1, 1, 2, scale=9).astype("int8"), scale=[0.5, 0.25])
    operands = [
        lite.input((1, 3, 3, 2), **coding),
        weights,
        lite.constant([1, 2], scale=[0.05, 0.025]),
    ]
    x = lite.add("CONV_2D", operands, "Conv2D", [lite.tensor(**coding)], strideW=1, strideH=2)
    x = lite.add("PAD", [x, [[0, 0], [1, 0], [0, 1], [0, 0]]], results=[lite.tensor(**coding)])
    lite.add("MEAN", [lite.add("DEQUANTIZE", [x]), [1, 2]], "Reducer")
    return lite


def _shuffles():
    lite = Lite()
    x = lite.add(
        "RESIZE_NEAREST_NEIGHBOR", [lite.input((1, 2, 2, 4)), [4, 4]], "ResizeNearestNeighbor"
    )
    x = lite.add("SPACE_TO_BATCH_ND", [x, [2, 2], [[0, 0], [1, 1]]])
    x = lite.add("STRIDED_SLICE", [x, [0, 1], [3, 0], [2, -1]], "StridedSlice", endMask=2)
    lite.add("SOFTMAX", [lite.add("RESHAPE", [x, [-1, 4]])], "Softmax", beta=1.0)
    return lite
