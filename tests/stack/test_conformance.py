import re
from pathlib import Path

import numpy as np
import pytest

from gpureplay import RecordingError
from gpureplay_emulator.stack.onnx_runtime.operators import SUPPORTED
from support.stack_conformance import check_case, node_cases, operator_of
from support.stack_models import reference, replay_error

REFUSED = "training|_mask|argmax|empty|allowzero|zero_size|start_out_of_bounds"
DISPUTED = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
DOCS = Path(__file__).parents[2] / "docs" / "recording.md"


@pytest.mark.parametrize("operator", sorted(SUPPORTED))
def test_one_case_of_each_operator(operator, tmp_path):
    cases = [(name, case) for name, case in node_cases().items() if operator_of(case) == operator]
    check_case(next(case for name, case in cases if not re.search(REFUSED, name)), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["mali-g71-mp8", "v3d-4.2"])
def test_every_case_passes_or_is_refused_and_documented(chip, tmp_path):
    excluded = [DISPUTED]
    for name, case in node_cases().items():
        try:
            if name != DISPUTED:
                check_case(case, tmp_path, gpu=chip)
        except RecordingError:
            excluded.append(name)
    assert [name for name in excluded if f"`{name}`" not in DOCS.read_text()] == []
    assert len(excluded) <= 0.15 * len(node_cases())


@pytest.mark.slow
def test_where_onnx_runtime_disputes_a_case_we_side_with_it(tmp_path):
    case = node_cases().get(DISPUTED) or pytest.skip("this onnx lacks the case")
    (x,), (expected,) = case.data_sets[0]
    assert np.abs(reference(case.model, {"x": x})["y"] - expected).max() > 0.01
    assert replay_error(case.model, tmp_path) < 1e-5
