import json
from pathlib import Path

import pytest

import gpureplay


@pytest.fixture(params=["interpreter", "compiler"])
def _either_executor(request, monkeypatch):
    monkeypatch.setenv("GPUREPLAY_EXECUTOR", request.param)


@pytest.fixture(scope="session")
def real_v3d(real_folder):
    return real_folder("").parent / "v3d"


@pytest.fixture(scope="session")
def fibonacci(real_v3d):
    return json.loads((real_v3d / "fibonacci-job.json").read_text())


@pytest.fixture(scope="session")
def digits():
    return gpureplay.load(Path(__file__).parents[2] / "sample_recordings" / "digits-v3d.grp")
