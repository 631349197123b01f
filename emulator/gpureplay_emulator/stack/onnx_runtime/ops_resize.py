"""Resize. Shapes are static, so where each new element comes from is a table made beforehand."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from gpureplay_emulator.stack.library.padding import pad
from gpureplay_emulator.stack.library.resampling import resample
from gpureplay_emulator.stack.onnx_runtime.call import Call, axes_of, implements
from gpureplay_emulator.stack.tensor import Tensor

Reals: TypeAlias = NDArray[np.float64]

_ROUNDINGS: dict[str, Callable[[Reals], Reals]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_RADII = {"linear": 1, "cubic": 2}
_CROP = "tf_crop_and_resize"


@frozen
class _Axis:
    old: int
    new: int
    scale: float
    region: tuple[float, float]


@implements("Resize")
def _resize(call: Call) -> Tensor:
    x = call.tensor(0)
    legacy = call.node.opset < 11
    mapping = call.attribute(
        "coordinate_transformation_mode", "asymmetric" if legacy else "half_pixel"
    )
    margins = [(0, 0)] * len(x.shape)
    for number, axis in _axes(call, x).items():
        centres = _centres(axis, mapping)
        if mapping == _CROP:  # What falls outside the input is filled in afterwards.
            inside = (centres >= 0) & (centres <= axis.old - 1)
            before, centres = int(inside.argmax()), centres[inside]
            margins[number] = before, axis.new - before - len(centres)
        if not np.array_equal(centres, np.arange(axis.old)):
            x = resample(call.gpu, x, number, *_table(call, axis, centres))
    if any(map(any, margins)):
        x = pad(call.gpu, x, margins, call.attribute("extrapolation_value", 0.0))
    return x


def _axes(call: Call, x: Tensor) -> dict[int, _Axis]:
    axes = axes_of(call.attribute("axes"), len(x.shape))
    old = [x.shape[axis] for axis in axes]
    scales, sizes = call.setting(1 if call.node.opset < 11 else 2), call.setting(3)
    given = sizes or scales or []
    if len(given) != len(axes) or min(given) <= 0:
        raise ValueError(f"it needs {len(axes)} positive scales or sizes")
    if sizes:
        scales = [new / size for new, size in zip(sizes, old, strict=True)]
        if (policy := call.attribute("keep_aspect_ratio_policy", "stretch")) != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            sizes = [math.floor(scales[0] * size + 0.5) for size in old]
    else:
        scales = given
        # In float32, as the scale is: 10 times the float nearest to 0.7 should make 7.
        sizes = [
            int(np.float32(scale) * np.float32(n)) for scale, n in zip(scales, old, strict=True)
        ]
    crops = call.attribute("coordinate_transformation_mode") == _CROP
    region = (crops and call.setting(1)) or [0.0] * len(axes) + [1.0] * len(axes)
    return {
        axis: _Axis(old[n], sizes[n], scales[n], (region[n], region[len(axes) + n]))
        for n, axis in enumerate(axes)
    }


def _centres(axis: _Axis, mapping: str) -> Reals:
    """Where each new element lies among the old ones."""
    index = np.arange(axis.new, dtype=np.float64)
    half_pixel = (index + 0.5) / axis.scale - 0.5
    start, end = axis.region
    match mapping:
        case "half_pixel":
            return half_pixel
        case "half_pixel_symmetric":
            return half_pixel + (axis.old - axis.new / axis.scale) / 2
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
    squeeze = min(axis.scale, 1.0) if call.attribute("antialias") else 1.0
    reach = math.ceil(_RADII[mode] / squeeze)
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
