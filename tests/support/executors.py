"""What the tests share that hold compiled code against the interpreter."""

from functools import cache

import pytest

from gpureplay_emulator.shader.cache import ShaderCache
from gpureplay_emulator.shader.compiler.target import runnable_levels
from gpureplay_emulator.shader.tiers import Tier

CPUS = ["host", *runnable_levels()]
LEVELS = ["host", "draft", *CPUS[1:]]


@cache
def _cache_for(level):
    shaders = ShaderCache("host" if level == "draft" else level)
    shaders._highest = Tier.DRAFT if level == "draft" else Tier.GANGS
    return shaders


def compiled_on(level):
    """Arguments for a device or an engine."""
    return {"executor": "compiler", "shaders": _cache_for(level)}


def seeds(quick, thorough):
    return [range(quick), pytest.param(range(quick, thorough), marks=pytest.mark.slow)]
