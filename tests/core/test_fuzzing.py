from random import Random

import pytest

from gpureplay import GpuReplayError
from support.fuzzing import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_a_slice_of_fuzzing_raises_only_our_own_errors(target, tmp_path):
    accepted = 0
    for case in range(150):
        try:
            TARGETS[target](Random(case), tmp_path)
        except GpuReplayError:
            continue
        accepted += 1
    assert accepted >= 5, "the mutants no longer get past the first check"
