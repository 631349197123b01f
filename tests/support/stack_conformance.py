"""The ONNX package's own node test cases, through record, save, load and replay."""

import re
import warnings
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper

import gpureplay
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.record import record_model


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@cache
def node_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return {case.name.removeprefix("test_"): case for case in collect_testcases(None)}


def record_as_advised(path, inputs, **options):
    """Inputs are pinned only where a refusal says to: they are shapes, axes or the like."""
    constants = {}
    while True:
        try:
            return record_model(path, constants=constants, **options), constants
        except gpureplay.RecordingError as refusal:
            advised = set(re.findall(r"--constant (\S+)=", str(refusal))) - constants.keys()
            if not advised:
                raise
            constants |= {name: inputs[name] for name in advised}


def check_case(case, folder, **options):
    """Raises `RecordingError` if it is refused, and `AssertionError` if it is wrong."""
    graph = case.model.graph
    given, expected = ([_array(value) for value in values] for values in case.data_sets[0])
    inputs = {declared.name: array for declared, array in zip(graph.input, given, strict=False)}
    shapes = {n: a.shape for n, a in inputs.items() if isinstance(a, np.ndarray) and a.size}
    onnx.save(case.model, folder / "case.onnx")
    recording, pinned = record_as_advised(folder / "case.onnx", inputs, shapes=shapes, **options)
    gpureplay.save(recording, folder / "case.grp")
    supplied = {name: array for name, array in inputs.items() if name not in pinned}
    result = EmulatedReplayer(gpureplay.load(folder / "case.grp")).run(supplied)
    for declared, array in zip(graph.output, expected, strict=True):
        ours = result[declared.name]
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, array, case.rtol, case.atol, strict=True)
        else:
            np.testing.assert_array_equal(ours, array, strict=True)
    return recording, supplied
