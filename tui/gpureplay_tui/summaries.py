"""A tensor in one line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureplay.recording.symbols import class_count
from gpureplay.replayer.arrays import Array

_LISTED = 8
_TOP, _TOP_IN_JSON = 3, 5


def describe(array: Array, labels: Sequence[str] = ()) -> dict[str, Any]:
    """For JSON."""
    facts = {"dtype": str(array.dtype), "shape": array.shape, "summary": summarise(array, labels)}
    if _has_classes(array, labels) and array.size == len(labels):
        values = array.ravel().astype(np.float64)
        top = _largest(values, _TOP_IN_JSON).tolist()
        facts["top"] = [{"index": n, "label": labels[n], "value": values[n]} for n in top]
    return facts


def _has_classes(array: Array, labels: Sequence[str]) -> bool:
    """Not if a flaw, or a tie of them all, would pass for an answer."""
    fits = len(labels) == class_count(array.shape)
    return fits and bool(np.isfinite(array).all() and array.min() < array.max())


def _top_labels(array: Array, labels: Sequence[str]) -> str:
    def name(index: int) -> str:
        return labels[index].partition(", ")[0]  # ImageNet's have synonyms.

    rows = array.reshape(-1, len(labels))
    if len(rows) > 1:
        names = [name(index) for index in rows[:_LISTED].argmax(axis=1)]
        return f"top label of each row: {', '.join(names)}{' ...' if len(rows) > _LISTED else ''}"
    values, style = rows[0].astype(np.float64), ".1%" if _are_probabilities(rows) else ".4g"
    return ", ".join(f"{name(n)} ({values[n]:{style}})" for n in _largest(values))


def summarise(array: Array, labels: Sequence[str] = ()) -> str:
    if _has_classes(array, labels):
        return _top_labels(array, labels)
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


def _largest(values: Array, count: int = _TOP) -> Array:
    return np.argsort(-values, kind="stable")[:count]  # NaNs sort last.


def _are_probabilities(rows: Array) -> bool:
    """And not all equal, so that some class is on top."""
    if rows.dtype.kind != "f" or not 0 <= rows.min() < rows.max():
        return False
    return bool(np.all(abs(rows.sum(axis=-1, dtype=np.float64) - 1) < 1e-3))
