"""A tensor in one line."""

import numpy as np

from gpureplay.replayer.arrays import Array

_LISTED = 8
_TOP = 3


def summarise(array: Array) -> str:
    values = array.ravel().astype(np.float64)
    if values.size <= _LISTED:
        return " ".join(f"{value:.6g}" for value in values)
    finite = values[np.isfinite(values)]
    flaws = f", {values.size - finite.size:,} not finite" if finite.size < values.size else ""
    if not finite.size:
        return flaws.removeprefix(", ")
    if finite.min() == finite.max():
        return f"all {finite[0]:.4g}{flaws}"
    if values.size == max(array.shape) and _are_scores(finite):
        top = np.argsort(-np.nan_to_num(values, nan=-np.inf), kind="stable")[:_TOP]
        return "top classes " + ", ".join(f"{n} ({values[n]:.1%})" for n in top) + flaws
    spread = f"min {finite.min():.4g}, mean {finite.mean():.4g}, max {finite.max():.4g}"
    place = f" at {np.nanargmax(values)}" if values.size == max(array.shape) else ""
    return spread + place + flaws


def _are_scores(values: Array) -> bool:
    return bool(values.min() >= 0 and abs(values.sum() - 1) < 1e-3)
