import re
import shutil
import subprocess
from random import Random

import pytest

from nano import fuzz
from support.fuzzing import mutate


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler with AddressSanitizer")
def test_seeded_mutations_upset_no_sanitizer(tmp_path):
    harness, seeds = fuzz.build(tmp_path, "cc", "-DSTANDALONE"), list(fuzz.seeds())
    for case in range(3000):
        random = Random(case)
        (tmp_path / str(case)).write_bytes(
            mutate(random, random.choice(seeds), resize=case % 4 == 0)
        )
    done = subprocess.run(
        [harness, *map(str, range(3000))], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    accepted, finished = map(int, re.findall(r"\d+", done.stdout))
    assert (300 < accepted < 2700, finished > 300) == (True, True)
