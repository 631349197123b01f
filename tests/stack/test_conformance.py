import re
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

from gpureplay import RecordingError
from gpureplay_emulator.stack.models.operators.call import OPERATORS
from gpureplay_tui import Debugger
from support.stack_conformance import check_case, node_cases
from support.stack_models import make_model, node, reference, replay_error

STANDARD = sorted(name for name in OPERATORS if "." not in name and "Simplified" not in name)
UNLIKELY = (
    "training|empty|allowzero|zero_size|out_of_bounds|^not_|^dft$|_cast|^cast_(?!FLOAT_to_FLOAT16)"
)
ABSENT_TYPES = {TensorProto.DOUBLE, TensorProto.BFLOAT16, TensorProto.STRING}
DISPUTED = "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
DOCS = Path(__file__).parents[2] / "docs" / "models.md"
REASONS = {
    "type": "the GPU has no",
    "data-dependent shape": "depends on its input|give --constant",
    "empty": "it is empty",
    "random": "training mode|random numbers",
}


def first_case_of(operator):
    def suits(name, case):
        types = {value.type.tensor_type.elem_type for value in case.model.graph.input}
        operators = [node.op_type for node in case.model.graph.node]
        return (
            operators == [operator]
            and types.isdisjoint(ABSENT_TYPES)
            and not re.search(UNLIKELY, name)
        )

    return next((case for name, case in node_cases().items() if suits(name, case)), None)


@pytest.mark.parametrize("part", range(4))
def test_one_case_of_each_operator(part, tmp_path):
    """In parts, since each process takes seconds to collect the cases."""
    cases = {operator: first_case_of(operator) for operator in STANDARD[part::4]}
    assert {operator for operator, case in cases.items() if not case} <= {"Einsum", "Not"}
    for case in filter(None, cases.values()):
        check_case(case, tmp_path, gpu="v3d-4.2" if part % 2 else "mali-g71-mp8")


@pytest.mark.parametrize(
    "name", ["attention_3d_causal", "celu", "if", "scan9_sum", "castlike_FLOAT_to_FLOAT16"]
)
def test_functions_and_control_flow(name, tmp_path):
    check_case(node_cases()[name], tmp_path)


def test_unpooling_counts_its_indices_in_the_shape_that_it_is_given(tmp_path):
    check_case(node_cases()["maxunpool_export_with_output_shape"], tmp_path)


def test_a_constant_sequence_folds_but_is_no_output(tmp_path):
    nodes = [
        node("SequenceConstruct", ["a", "b"], ["both"]),
        node("SequenceInsert", ["both", "a"], ["three"]),
        node("ConcatFromSequence", ["three"], ["row"], axis=0),
        node("Add", ["x", "row"], ["y"]),
    ]
    weights = {"a": np.float32([1, 2]), "b": np.float32([3])}
    assert replay_error(make_model(nodes, {"x": (5,)}, weights=weights), tmp_path) == 0
    with pytest.raises(RecordingError, match="no text or sequence values"):
        check_case(node_cases()["if_opt"], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["mali-g71-mp8", "v3d-4.2"])
def test_every_case_passes_or_is_refused_or_is_documented(chip, tmp_path):
    verdicts, wrong = Counter(), []
    for name, case in node_cases().items():
        try:
            check_case(case, tmp_path, gpu=chip)
            verdicts["passed"] += 1
        except RecordingError as refusal:
            reasons = (why for why, words in REASONS.items() if re.search(words, str(refusal)))
            verdicts[f"refused: {next(reasons, 'operator or opset')}"] += 1
        except AssertionError:
            wrong.append(name)
    print(chip, len(node_cases()), dict(verdicts), "wrong:", wrong)
    documented = re.findall(
        r"`([a-z_0-9]+[\w*]*)`", DOCS.read_text().partition("## Conformance")[2]
    )
    assert [name for name in wrong if not any(fnmatchcase(name, p) for p in documented)] == []
    assert verdicts["passed"] >= 1400


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["mali-g71-mp8", "v3d-4.2"])
def test_check_finds_nothing_in_any_operator(chip, tmp_path):
    for operator in STANDARD:
        if case := first_case_of(operator):
            recording, inputs = check_case(case, tmp_path, gpu=chip)
            assert Debugger(recording, inputs).check() == {"findings": [], "incomplete": None}


@pytest.mark.slow
def test_where_onnx_runtime_disputes_a_case_we_side_with_it(tmp_path):
    case = node_cases().get(DISPUTED) or pytest.skip("this onnx lacks the case")
    (x,), (expected,) = case.data_sets[0]
    assert np.abs(reference(case.model, {"x": x})["y"] - expected).max() > 0.01
    assert replay_error(case.model, tmp_path) < 1e-5
