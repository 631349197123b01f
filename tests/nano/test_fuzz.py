import re
import shutil
import subprocess
from random import Random

import pytest

from nano import fuzz
from support.fuzzing import mutate


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler with AddressSanitizer")
@pytest.mark.parametrize(("gpu", "cases"), [("mali-g71-mp8", 3000), ("v3d-4.2", 200)])
def test_seeded_mutations_upset_no_sanitizer(tmp_path, gpu, cases):
    harness, seeds = fuzz.build(tmp_path, gpu, "cc", "-DSTANDALONE"), list(fuzz.seeds(gpu))
    for case in range(cases):
        random = Random(case)
        mutant = mutate(random, random.choice(seeds), resize=case % 4 == 0)
        (tmp_path / str(case)).write_bytes(mutant)
    command = [harness, *map(str, range(cases))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    accepted, finished = map(int, re.findall(r"\d+", done.stdout))
    assert cases // 20 < accepted < cases
    assert finished > cases // 20
