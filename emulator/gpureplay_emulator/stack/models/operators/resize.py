"""Resize. Shapes are static, so where each new element comes from is a table made beforehand.

Coordinates are float32, in the order of operations that ONNX Runtime uses. Many fall on the border
between two pixels, where the last bit decides which one is nearest.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from gpureplay_emulator.stack.library.padding import pad
from gpureplay_emulator.stack.library.resampling import resample
from gpureplay_emulator.stack.models.operators.call import Call, axes_of, check_size, implements
from gpureplay_emulator.stack.tensor import Tensor

Reals: TypeAlias = NDArray[np.floating[Any]]

_TIE = np.float32(1e-6)
"""This close to halfway between two pixels counts as halfway."""

_ROUNDINGS: dict[str, Callable[[Reals], Reals]] = {
    "round_prefer_floor": lambda x: np.floor(x) + (x - np.floor(x) - 0.5 > _TIE),
    "round_prefer_ceil": lambda x: np.floor(x) + (x - np.floor(x) - 0.5 >= -_TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}
_RADII = {"linear": 1, "cubic": 2}
_CROP = "tf_crop_and_resize"


@frozen
class _Axis:
    old: int
    new: int
    scale: np.float32
    region: tuple[np.float32, np.float32]


@implements("Resize", "Upsample")
def _resize(call: Call) -> Tensor:
    x = call.tensor(0)
    legacy = call.node.opset < 11
    mapping = call.attribute(
        "coordinate_transformation_mode", "asymmetric" if legacy else "half_pixel"
    )
    margins = [(0, 0)] * len(x.shape)
    axes = _axes(call, x)
    if call.attribute("mode", "nearest") == "nearest" and mapping != _CROP:
        # ONNX Runtime copies an axis whose scale is 1, and a tensor whose shape does not change.
        if all(axis.new == axis.old for axis in axes.values()):
            return x
        axes = {number: axis for number, axis in axes.items() if axis.scale != 1}
    for number, axis in axes.items():
        check_size(axis.new * max(x.size // max(axis.old, 1), 1))
        check_size(axis.old, "input")
        centres = _centres(axis, mapping)
        if mapping == _CROP:  # What falls outside the input is filled in afterwards.
            inside = (centres >= 0) & (centres <= axis.old - 1)
            before, centres = int(inside.argmax()), centres[inside]
            margins[number] = before, axis.new - before - len(centres)
        if not np.array_equal(centres, np.arange(axis.old)):
            x = resample(call.gpu, x, number, *_table(call, axis, centres))
    if any(map(any, margins)):
        x = pad(call.gpu, x, margins, call.attribute("extrapolation_value", 0))
    return x


def _axes(call: Call, x: Tensor) -> dict[int, _Axis]:
    axes = axes_of(call.attribute("axes"), len(x.shape))
    old = [x.shape[axis] for axis in axes]
    sizes = call.setting(3)
    given = sizes or call.setting(1 if call.node.opset < 11 else 2, "scales") or []
    if len(given) != len(axes) or min(given) <= 0:
        raise ValueError(f"it needs {len(axes)} positive scales or sizes")
    if not all(value < 1 << 63 for value in given):  # So that no product overflows a float32.
        raise ValueError("a scale is too large, or not a number")
    if sizes:
        scales = [np.float32(new) / np.float32(size) for new, size in zip(sizes, old, strict=True)]
        if (policy := call.attribute("keep_aspect_ratio_policy", "stretch")) != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            sizes = [math.floor(float(scales[0] * np.float32(size)) + 0.5) for size in old]
    else:
        scales = [np.float32(scale) for scale in given]
        # In float32, as the scale is: 10 times the float nearest to 0.7 should make 7.
        sizes = [int(scale * np.float32(n)) for scale, n in zip(scales, old, strict=True)]
    crops = call.attribute("coordinate_transformation_mode") == _CROP
    region = np.array((crops and call.setting(1)) or [0] * len(axes) + [1] * len(axes), np.float32)
    return {
        axis: _Axis(old[n], sizes[n], scales[n], (region[n], region[len(axes) + n]))
        for n, axis in enumerate(axes)
    }


def _centres(axis: _Axis, mapping: str) -> Reals:
    """Where each new element lies among the old ones."""
    index = np.arange(axis.new, dtype=np.float32)
    half_pixel = (index + 0.5) / axis.scale - 0.5
    start, end = axis.region
    match mapping:
        case "half_pixel":
            return half_pixel
        case "half_pixel_symmetric":
            shift = axis.old / 2 * (1 - axis.new / (axis.scale * np.float32(axis.old)))
            exact = shift + (index.astype(np.float64) + 0.5) / axis.scale - 0.5
            return exact.astype(np.float32)
        case "pytorch_half_pixel":
            return half_pixel if axis.new > 1 else index
        case "asymmetric":
            return index / axis.scale
        case "tf_half_pixel_for_nn":
            return (index + 0.5) / axis.scale
        case "align_corners":
            return index * (axis.old - 1) / max(axis.new - 1, 1)
        case "tf_crop_and_resize" if axis.new == 1:
            return index + (start + end) / 2 * (axis.old - 1)
        case "tf_crop_and_resize":
            return index * (end - start) * (axis.old - 1) / (axis.new - 1) + start * (axis.old - 1)
    raise ValueError(f"there is no coordinate transformation '{mapping}'")


def _table(call: Call, axis: _Axis, centres: Reals) -> tuple[NDArray[np.int64], Reals | None]:
    mode = call.attribute("mode", "nearest")
    if mode == "nearest":
        legacy = "floor" if axis.scale >= 1 else "ceil"
        rounding = call.attribute(
            "nearest_mode", legacy if call.node.opset < 11 else "round_prefer_floor"
        )
        if rounding not in _ROUNDINGS:
            raise ValueError(f"there is no nearest_mode '{rounding}'")
        return np.clip(_ROUNDINGS[rounding](centres), 0, axis.old - 1).astype(np.int64), None
    if mode not in _RADII:
        raise ValueError(f"there is no mode '{mode}'")

    # Against aliasing, the filter widens by as much as the picture shrinks.
    squeeze = min(float(axis.scale), 1.0) if call.attribute("antialias") else 1.0
    reach = math.ceil(_RADII[mode] / squeeze)
    check_size(len(centres) * 2 * reach, "table of weights")
    indices = np.floor(centres).astype(np.int64)[:, None] + np.arange(1 - reach, 1 + reach)
    distances = np.abs(indices - centres[:, None]) * squeeze
    if mode == "linear":
        weights = np.maximum(1 - distances, 0)
    else:
        weights = _cubic(distances, call.attribute("cubic_coeff_a", -0.75))
    nearest = np.clip(indices, 0, axis.old - 1)
    if call.attribute("exclude_outside"):
        weights *= nearest == indices
    return nearest, weights / weights.sum(axis=1, keepdims=True)


def _cubic(d: Reals, a: float) -> Reals:
    """Keys' cubic convolution kernel."""
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2
    return np.select([d <= 1, d < 2], [near, far])
