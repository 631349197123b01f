"""A tensor in one line."""

import numpy as np

from gpureplay.replayer.arrays import Array

_LISTED = 8
_TOP = 3


def summarise(array: Array) -> str:
    values = array.ravel().astype(np.float64)
    is_vector = values.size in array.shape
    if is_vector and values.size >= _TOP and _are_probabilities(array.ravel()):
        return "top classes " + ", ".join(f"{n} ({values[n]:.1%})" for n in _largest(values))
    if values.size <= _LISTED:
        return _list(array.ravel())
    finite = values[np.isfinite(values)]
    flaws = f", {values.size - finite.size:,} not finite" if finite.size < values.size else ""
    if not finite.size:
        return flaws.removeprefix(", ")
    if finite.min() == finite.max():
        return f"all {finite[0]:.4g}{flaws}"
    if array.ndim == 2 and _are_probabilities(array):
        return f"top class of each row: {_list(array.argmax(axis=1))}"
    spread = f"min {finite.min():.4g}, mean {finite.mean():.4g}, max {finite.max():.4g}"
    if array.ndim == 1:
        return f"{spread} at {np.nanargmax(values)}{flaws}; values {_list(array)}"
    if is_vector:  # One row of a batch, as a classifier without a softmax gives.
        top = ", ".join(f"{n} ({values[n]:.4g})" for n in _largest(values))
        return f"largest at {top}; {spread}{flaws}"
    return spread + flaws


def _list(values: Array) -> str:
    style = ".6g" if values.dtype.kind == "f" else "d"
    first = " ".join(format(value, style) for value in values[:_LISTED].tolist())
    return f"{first} ..." if values.size > _LISTED else first


def _largest(values: Array) -> Array:
    return np.argsort(-values, kind="stable")[:_TOP]  # NaNs sort last.


def _are_probabilities(rows: Array) -> bool:
    """And not all equal, so that some class is on top."""
    if rows.dtype.kind != "f" or not 0 <= rows.min() < rows.max():
        return False
    return bool(np.all(abs(rows.sum(axis=-1, dtype=np.float64) - 1) < 1e-3))
