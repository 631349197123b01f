"""NumPy references for the public Mali recordings, with seeded weights and inputs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpureplay import Role


def random_weights(recording, seed=0):
    """Scaled so that activations keep their size, and the outputs differ clearly."""
    rng = np.random.default_rng(seed)
    weights = {}
    for buffer in recording.buffers:
        if buffer.role is not Role.WEIGHT or buffer.shape is None:
            continue
        if buffer.name.endswith((".variance", ".gamma")):
            weights[buffer.name] = rng.uniform(0.8, 1.2, buffer.shape).astype(np.float32)
            continue
        values = rng.standard_normal(buffer.shape, np.float32)
        if buffer.name.endswith(".weight"):
            fan_in = 9 if buffer.name.startswith("depthwise") else np.prod(buffer.shape[1:])
            linear = len(recording.jobs) == 23  # mnist has no activations to halve the signal.
            values *= np.float32(np.sqrt((0.7 if linear else 2) / fan_in))
        else:
            values *= np.float32(0.1)
        weights[buffer.name] = values
    return weights


def random_image(recording, seed=1):
    shape = recording.buffer("image").shape
    rng = np.random.default_rng(seed)
    # Whole-image contrast survives global pooling, where noise alone would average out.
    return (rng.standard_normal(shape) * rng.uniform(0.5, 1.5) + rng.normal(0, 0.5)).astype("f4")


def _windows(x, size, stride, before=0, after=0):
    """Height, width, channel, window row, window column."""
    x = np.pad(x, ((before, after), (before, after), (0, 0)))
    return sliding_window_view(x, (size, size), axis=(0, 1))[::stride, ::stride]


def _conv(x, weight, stride=1, before=0, after=0, groups=1):
    parts = zip(np.split(x, groups, axis=2), np.split(weight, groups), strict=True)
    return np.concatenate(
        [
            np.tensordot(_windows(x, w.shape[1], stride, before, after), w, ((3, 4, 2), (1, 2, 3)))
            for x, w in parts
        ],
        axis=2,
    )


def _max_pool(x, size, stride):
    return _windows(x, size, stride).max(axis=(3, 4))


def _softmax(x):
    e = np.exp(x.astype(np.float64) - x.max())
    return e / e.sum()


def mnist(w, image):
    x = image[:, :, :1].astype(np.float64)
    for layer in ("conv1", "conv2", "conv3"):
        x = _conv(x, w[f"{layer}.weight"], before=1, after=1) + w[f"{layer}.bias"]
        if layer != "conv1":
            x = _max_pool(x, 2, 2)
    return _softmax(w["dense.weight"] @ x.ravel() + w["dense.bias"])


def mobilenet(w, image):
    def layer(x, name, stride):
        weight = w[f"{name}.weight"]
        scale = w[f"{name}.gamma"] / np.sqrt(w[f"{name}.variance"] + 0.001)
        padding = (0, 0) if name.startswith("pointwise") else (2 - stride, 1)
        if name.startswith("depthwise"):
            x = np.einsum("hwcij,ijc->hwc", _windows(x, 3, stride, *padding), weight * scale)
        else:  # The recorded stack copies these weights before it folds the scale into them.
            x = _conv(x, weight, stride, *padding)
        return np.clip(x + w[f"{name}.beta"] - w[f"{name}.mean"] * scale, 0, 6)

    x = layer(image.astype(np.float64), "conv0", 2)
    for n in range(1, 14):
        x = layer(x, f"depthwise{n}", 2 if n in (2, 4, 6, 12) else 1)
        x = layer(x, f"pointwise{n}", 1)
    return _softmax(w["dense.weight"] @ x.mean(axis=(0, 1)) + w["dense.bias"])


def alexnet(w, image):
    def conv(x, name, stride=1, padding=0, groups=1):
        x = _conv(x, w[f"{name}.weight"], stride, padding, padding, groups)
        return np.maximum(x + w[f"{name}.bias"], 0)

    def normalise(x):
        squares = sliding_window_view(np.pad(x * x, ((0, 0), (0, 0), (2, 2))), 5, axis=2)
        return x / (1 + 1e-4 / 5 * squares.sum(axis=3)) ** 0.75

    x = _max_pool(normalise(conv(image.astype(np.float64), "conv1", stride=4)), 3, 2)
    x = _max_pool(normalise(conv(x, "conv2", padding=2, groups=2)), 3, 2)
    x = conv(conv(x, "conv3", padding=1), "conv4", padding=1, groups=2)
    x = _max_pool(conv(x, "conv5", padding=1, groups=2), 3, 2)
    x = x.transpose(2, 0, 1).ravel().astype(np.float32)
    for name in ("dense1", "dense2"):
        x = np.maximum(w[f"{name}.weight"] @ x + w[f"{name}.bias"], 0)
    return _softmax(w["dense3.weight"] @ x + w["dense3.bias"])


REFERENCES = {"mnist": mnist, "mobilenet": mobilenet, "alexnet": alexnet}
