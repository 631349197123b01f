"""Reads a compute job out of GPU memory, ready to run."""

import math
from contextlib import suppress

import numpy as np

from gpureplay_emulator.mali.bifrost.lifter import Shader, lift_shader
from gpureplay_emulator.mali.bifrost.quadwords import QUADWORD
from gpureplay_emulator.mali.descriptors import (
    ComputePayload,
    DescriptorError,
    LocalStorage,
    ShaderState,
)
from gpureplay_emulator.mali.models import Model
from gpureplay_emulator.shader.ir import Program
from gpureplay_emulator.shader.launch import Launch, Scratch
from gpureplay_emulator.shader.translation import AccessError, Use, VirtualMemory

_CACHED_SHADERS = 1024
_CACHED_CODE_SIZE = 1 << 20

_lifted: dict[tuple[int, int], tuple[Shader, bytes]] = {}
"""By address and preloads. An entry counts only while memory still holds the same code."""


def read_launch(memory: VirtualMemory, job: int, model: Model) -> tuple[Launch, int]:
    """The launch, and its shader's address. Raises `DescriptorError` or `AccessError`."""
    payload = ComputePayload.read(memory.read, job)
    state = ShaderState.read(memory.read, payload.state)
    storage = LocalStorage.read(memory.read, payload.storage)
    group_size = math.prod(payload.local_size)
    if group_size > model.identity["THREAD_MAX_WORKGROUP_SIZE"] or state.shader % QUADWORD:
        raise DescriptorError("its workgroups are too large, or its shader is misaligned")
    batch_groups = model.cores * model.threads_per_core // group_size
    if storage.shared_instances:
        batch_groups = min(batch_groups, model.cores * storage.shared_instances)
    launch = Launch(
        program=_program(memory, state),
        local_size=payload.local_size,
        group_count=payload.group_count,
        uniforms=np.frombuffer(memory.read(payload.uniforms, 8 * state.uniform_count), np.uint32),
        stack=Scratch(storage.stack_base, storage.stack_size),
        shared=Scratch(storage.shared_base, storage.shared_size),
        batch_groups=batch_groups,
    )
    return launch, state.shader


def _program(memory: VirtualMemory, state: ShaderState) -> Program:
    def fetch(offset: int, size: int = QUADWORD) -> bytes:
        return memory.read(state.shader + offset, size, Use.EXECUTE)

    def code_of(shader: Shader) -> bytes | None:
        start, end = shader.extent
        with suppress(AccessError):
            return fetch(start, end - start) if end - start <= _CACHED_CODE_SIZE else None
        return None

    key = state.shader, state.preloads
    if (cached := _lifted.get(key)) and code_of(cached[0]) == cached[1]:
        return cached[0].program
    shader = lift_shader(fetch, state.preloads)
    if (code := code_of(shader)) is not None:
        if len(_lifted) >= _CACHED_SHADERS:
            _lifted.clear()
        _lifted[key] = shader, code
    return shader.program
