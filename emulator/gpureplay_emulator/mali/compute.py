"""Reads a compute job out of GPU memory, ready to run."""

import math
import struct
from contextlib import suppress
from functools import partial

import numpy as np

from gpureplay.device import PAGE_SIZE
from gpureplay.families.mali.descriptors import (
    ComputeJob,
    DescriptorError,
    LocalStorage,
    RendererState,
)
from gpureplay.families.registers import WORD_MASK
from gpureplay_emulator.isa import bifrost
from gpureplay_emulator.mali import lifter
from gpureplay_emulator.mali.lifter.settings import Setting
from gpureplay_emulator.mali.models import Model
from gpureplay_emulator.shader.engine import Engine
from gpureplay_emulator.shader.ir import Program
from gpureplay_emulator.shader.launch import Launch, Scratch
from gpureplay_emulator.shader.patches import Patches
from gpureplay_emulator.shader.source import Origin
from gpureplay_emulator.shader.translation import AccessError, Use, VirtualMemory

BATCH_THREADS = 16_384

_QUADWORD = 16
_LONGEST_CODE = 1 << 18
_EMPTY_SHADER = bytes.fromhex("490000004418cb809365070000000000")
"""One clause of NOPs. Mesa gives an empty shader the address 0, where any thread ends."""
_PAIR = struct.Struct("=Q")
_TIMESTAMP_AT, _CYCLE_COUNT_AT = 4 * Setting.TIMESTAMP, 4 * Setting.CYCLE_COUNT
_ORIGIN = Origin("bifrost", (lifter, bifrost))


def read_launch(
    memory: VirtualMemory, address: int, model: Model, engine: Engine
) -> tuple[Launch, int]:
    """The launch that the job at `address` describes, and its shader's address.

    Raises `DescriptorError` or `AccessError`.
    """
    job = ComputeJob.read(memory.read, address)
    local_size, group_count = job.grid()
    state = RendererState.read(memory.read, job.renderer_state)
    storage = LocalStorage.read(memory.read, job.local_storage)
    group_size = math.prod(local_size)
    if group_size > (most := model.identity["THREAD_MAX_WORKGROUP_SIZE"]):
        raise DescriptorError(f"its workgroups have {group_size} threads, and {most} is the most")
    if state.shader % _QUADWORD:
        raise DescriptorError("its shader is misaligned")
    code = _code_at(memory, state.shader) if state.shader else _EMPTY_SHADER
    identity = bytes([model.version, model.warp, state.preloads]) + code
    lift = partial(_lift, memory, state, code, model)
    shader, patches = engine.shader_for(_ORIGIN, identity, lift)
    # Scratch memory has room only for the threads that can be resident at once.
    threads = model.cores * model.threads_per_core if storage.stacks else BATCH_THREADS
    batch_groups = threads // shader.machine.padded(group_size)
    shared = Scratch(0, 0)
    if storage.instances:
        shared = Scratch(storage.workgroup_memory, storage.workgroup_size)
        batch_groups = min(batch_groups, model.cores * storage.instances)
    launch = Launch(
        shader=shader,
        local_size=local_size,
        group_count=group_count,
        uniforms=np.frombuffer(memory.read(job.uniforms, 8 * state.uniform_count), np.uint32),
        stack=Scratch(storage.stacks, storage.stack_size),
        shared=shared,
        batch_groups=batch_groups,
        patches=patches,
    )
    launch.settings[Setting.CODE] = state.shader & WORD_MASK
    launch.settings[Setting.UNIFORM_BUFFER_COUNT] = state.uniform_buffer_count
    _PAIR.pack_into(launch.settings.data, 4 * Setting.UNIFORM_BUFFERS, job.uniform_buffers)
    return launch, state.shader


def set_clocks(launch: Launch, timestamp: int, cycle_count: int) -> None:
    _PAIR.pack_into(launch.settings.data, _TIMESTAMP_AT, timestamp)
    _PAIR.pack_into(launch.settings.data, _CYCLE_COUNT_AT, cycle_count)


def _code_at(memory: VirtualMemory, address: int) -> bytes:
    """A shader's bytes. They end at the first quadword whose tag is zero, which is padding."""
    code = b""
    with suppress(AccessError):
        while len(code) < _LONGEST_CODE:
            at = address + len(code)
            page = memory.read(at, PAGE_SIZE - at % PAGE_SIZE, Use.EXECUTE)
            if (end := page[::_QUADWORD].find(0)) >= 0:
                return code + page[: end * _QUADWORD]
            code += page
    return code


def _lift(
    memory: VirtualMemory, state: RendererState, code: bytes, model: Model, patches: Patches
) -> tuple[Program, bool]:
    """The shader in the IR, and whether it lies wholly within `code`."""
    # Deferred, since a replay whose shaders are all cached has no use for the decoder.
    from gpureplay_emulator.mali.lifter.clauses import lift_shader

    outside = []

    def fetch(offset: int) -> bytes:
        if 0 <= offset < len(code):
            return code[offset : offset + _QUADWORD]
        outside.append(offset)
        return memory.read(state.shader + offset, _QUADWORD, Use.EXECUTE)

    return lift_shader(fetch, state.preloads, model.version, model.warp, patches), not outside
