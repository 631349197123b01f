"""Fourier transforms, as products with a table of sines and cosines."""

import math

import numpy as np
from attrs import evolve

from gpureplay_emulator.stack.library import formulas
from gpureplay_emulator.stack.library.access import View, constant
from gpureplay_emulator.stack.library.matmul import matmul
from gpureplay_emulator.stack.models.operators.call import Call, axis_of, check_size, implements
from gpureplay_emulator.stack.tensor import Tensor


def _transform(call: Call, x: View, length: int, *, inverse: bool, onesided: bool) -> Tensor:
    """Along the last axis but one. The last has the real part, and perhaps the imaginary one."""
    *outer, given, parts = x.shape
    if parts not in (1, 2) or length < 1:
        raise ValueError("it needs a positive length, and one or two parts to each number")
    half = length // 2 + 1
    used = min(given, half if inverse and onesided else length)
    count = half if onesided and not inverse else length
    check_size(8 * used * count, "table of weights")
    turns = np.outer(np.arange(used), np.arange(count)) % length / length
    table = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
    by_part = np.stack([table, 1j * table][:parts], axis=1)
    if inverse and onesided:  # Each of the missing frequencies mirrors one that is given.
        mirrored = 2 * np.arange(used) % length != 0
        weights = (by_part.real * (1 + mirrored)[:, None, None])[..., None]
    else:
        weights = np.stack([by_part.real, by_part.imag], axis=-1)
    weights[abs(weights) < 1e-15] = 0
    rows = call.packed(x.slice(len(outer), range(used))).reshape(math.prod(outer), used * parts)
    product = matmul(
        call.gpu, rows, constant(call.gpu, weights.reshape(used * parts, -1), "float32")
    )
    return product.reshape(*outer, *weights.shape[2:])


@implements("DFT")
def _fourier(call: Call) -> Tensor:
    x = call.tensor(0)
    rank, (named,) = len(x.shape), call.setting(2, "axis") or [1 if call.node.opset < 20 else -2]
    axis = axis_of(axis_of(named, rank), rank - 1)
    order = [*(n for n in range(rank - 1) if n != axis), axis, rank - 1]
    inverse, onesided = (bool(call.attribute(name)) for name in ("inverse", "onesided"))
    (length,) = call.setting(1) or [
        2 * x.shape[axis] - 2 if inverse and onesided else x.shape[axis]
    ]
    result = _transform(
        call, View.of(x).transpose(order), length, inverse=inverse, onesided=onesided
    )
    return call.run("Transpose", result, perm=np.argsort(order).tolist())


@implements("STFT")
def _short_time_fourier(call: Call) -> Tensor:
    signal, (step,), window = call.tensor(0), call.setting(1) or [], call.optional_tensor(2)
    (length,) = call.setting(3) or ([window.size] if window else signal.shape[1:2])
    batch, samples, parts = (*signal.shape, 1)[:3]
    if not 1 <= length <= samples or step < 1:
        raise ValueError(f"frames of {length} at steps of {step} do not fit {samples} samples")
    shape = batch, (samples - length) // step + 1, length, parts
    frames = evolve(View.of(signal), shape=shape, strides=(samples * parts, step * parts, parts, 1))
    if window:
        frames = View.of(call.apply(formulas.product, frames, window.reshape(length, 1)))
    return _transform(
        call, frames, length, inverse=False, onesided=bool(call.attribute("onesided", 1))
    )
