"""Nearest Resize must pick the very pixel that ONNX Runtime does."""

import random

import numpy as np
import pytest

from gpureplay_emulator.stack.models.loading import load_graph
from support.stack_models import make_model, node, reference, run_on, save_model

MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
MAPPINGS += ["align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def random_resize(seed):
    """A node, its constants and its opset, with a picture in which every pixel differs."""
    choose = random.Random(seed)
    shape = choose.randint(5, 60), choose.choice([5, 10, 20, 30, 100])
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    scales = np.float32([choose.choice([1, choose.randint(3, 33) / 10]) for _ in shape])
    if seed % 8 == 0:
        return node("Resize", ["x", "scales"], ["y"]), {"scales": scales}, 10, x
    if seed % 8 == 1:
        return node("Upsample", ["x", "scales"], ["y"]), {"scales": scales + 1}, 9, x
    mapping = choose.choice(MAPPINGS)
    attributes = {
        "coordinate_transformation_mode": mapping,
        "nearest_mode": choose.choice(ROUNDINGS),
    }
    sizes = np.array([choose.randint(1, 70) for _ in shape])
    weights = {"sizes": sizes} if seed % 2 else {"scales": scales}
    if mapping == "tf_crop_and_resize":
        region = [choose.randint(*tenths) / 10 for tenths in [(-1, 4)] * 2 + [(6, 12)] * 2]
        weights = {"roi": np.float32(region), "sizes": sizes + (sizes == shape)}
    elif seed % 8 == 3:
        attributes["keep_aspect_ratio_policy"] = choose.choice(["not_larger", "not_smaller"])
        sizes += 20
    inputs = [name if name in weights else "" for name in ("roi", "scales", "sizes")]
    return node("Resize", ["x", *inputs], ["y"], **attributes), weights, 19, x


def test_on_the_gpu(gpu, tmp_path):
    for seed in range(12):
        resize, weights, opset, x = random_resize(seed)
        model = make_model([resize], {"x": x.shape}, weights=weights, opset=opset)
        result, expected = run_on(gpu, model, {"x": x}, tmp_path), reference(model, {"x": x})
        np.testing.assert_array_equal(result["y"], expected["y"], f"seed {seed}", strict=True)


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 1000), marks=pytest.mark.slow)], ids=str
)
def test_folded_which_uses_the_same_tables(tmp_path, seeds):
    for seed in seeds:
        resize, weights, opset, x = random_resize(seed)
        model = make_model([resize], {}, weights=weights | {"x": x}, opset=opset)
        result = load_graph(save_model(model, tmp_path)).constants["y"]
        np.testing.assert_array_equal(
            result, reference(model, {})["y"], f"seed {seed}", strict=True
        )
