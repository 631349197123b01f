"""The structures in memory that describe a compute job."""

import struct
from collections.abc import Callable
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import TypeAlias

from attrs import frozen

from gpureplay.families.registers import Field

HEADER_SIZE = 32
JOB_SIZE = 192
STATE_SIZE = 64
STORAGE_SIZE = 32
ALIGNMENT = 64

Reader: TypeAlias = Callable[[int, int], bytes]
Triple: TypeAlias = tuple[int, int, int]

_HEADER = struct.Struct("<IIQIIQ")
_PAYLOAD = struct.Struct("<III20xI44xQQ48xQ8x")
_STATE = struct.Struct("<Q8xI28xI12x")
_STORAGE = struct.Struct("<IIQQ8x")

_IS_64_BIT, _TYPE, _INDEX = Field("64-bit", 0), Field("type", 1, 7), Field("index", 16, 16)
_SHIFTS = tuple(Field("shift", *at) for at in ((0, 5), (5, 5), (10, 6), (16, 6), (22, 6)))
_GROUP_SPLIT, _TASK_SPLIT = Field("thread group split", 28, 4), Field("task split", 26, 4)
_DRAW_IS_64_BIT = 2
_HAS_BARRIER = Field("contains a barrier", 11)
_PRELOADS, _UNIFORM_COUNT = Field("preloads", 7, 8), Field("uniforms", 15, 7)
_STACK_SHIFT = Field("stack size", 0, 5)
_INSTANCES, _SIZE_BASE = Field("log2(instances)", 0, 5), Field("size base", 5, 2)
_SIZE_SCALE = Field("size scale", 8, 5)
_NO_SHARED_MEMORY = 31


class JobType(IntEnum):
    NULL = 1
    WRITE_VALUE = 2
    CACHE_FLUSH = 3
    COMPUTE = 4
    VERTEX = 5
    GEOMETRY = 6
    TILER = 7
    FUSED = 8
    FRAGMENT = 9
    INDEXED_VERTEX = 10


class DescriptorError(Exception):
    """A descriptor holds a value that the hardware rejects."""


@frozen
class JobHeader:
    type: JobType
    index: int = 1
    next: int = 0
    status: int = 0

    @classmethod
    def read(cls, read: Reader, address: int) -> "JobHeader":
        if address % ALIGNMENT:
            raise DescriptorError(f"it is not aligned to {ALIGNMENT} bytes")
        status, _, _, control, _, following = _HEADER.unpack(read(address, HEADER_SIZE))
        kind = _TYPE.extract(control)
        if kind not in list(JobType) or not _IS_64_BIT.extract(control):
            raise DescriptorError(f"{kind:#x} is no type of job")
        return cls(JobType(kind), _INDEX.extract(control), following, status)

    def pack(self) -> bytes:
        control = _IS_64_BIT.mask | _TYPE.insert(self.type) | _INDEX.insert(self.index)
        return _HEADER.pack(self.status, 0, 0, control, 0, self.next)


@frozen
class ComputePayload:
    local_size: Triple
    group_count: Triple
    uniforms: int
    state: int
    storage: int

    @classmethod
    def read(cls, read: Reader, job: int) -> "ComputePayload":
        counts, shifts, _, _, *pointers = _PAYLOAD.unpack(read(job + HEADER_SIZE, _PAYLOAD.size))
        edges = [0, *(field.extract(shifts) for field in _SHIFTS), 32]
        if edges != sorted(edges):
            raise DescriptorError("the fields of its thread counts overlap")
        x, y, z, *groups = ((counts % (1 << end) >> low) + 1 for low, end in pairwise(edges))
        return cls((x, y, z), (groups[0], groups[1], groups[2]), *pointers)

    def pack(self) -> bytes:
        sizes = (*self.local_size, *self.group_count)
        edges = [0, *accumulate((size - 1).bit_length() for size in sizes)]
        if edges[-1] > 32:
            raise ValueError("the job has too many threads for one descriptor")
        counts = sum(size - 1 << low for size, low in zip(sizes, edges, strict=False))
        shifts = sum(field.insert(low) for field, low in zip(_SHIFTS, edges[1:], strict=False))
        shifts |= _GROUP_SPLIT.insert(edges[3])
        split = _TASK_SPLIT.insert(min(15, sum(size.bit_length() for size in self.local_size)))
        pointers = self.uniforms, self.state, self.storage
        return _PAYLOAD.pack(counts, shifts, split, _DRAW_IS_64_BIT, *pointers)


@frozen
class ShaderState:
    shader: int
    uniform_count: int
    """In 64-bit pairs."""
    preloads: int = 0xFF
    has_barrier: bool = False

    @classmethod
    def read(cls, read: Reader, address: int) -> "ShaderState":
        shader, properties, preload = _STATE.unpack(read(address, STATE_SIZE))
        barrier = bool(_HAS_BARRIER.extract(properties))
        return cls(shader, _UNIFORM_COUNT.extract(preload), _PRELOADS.extract(preload), barrier)

    def pack(self) -> bytes:
        preload = _PRELOADS.insert(self.preloads) | _UNIFORM_COUNT.insert(self.uniform_count)
        return _STATE.pack(self.shader, _HAS_BARRIER.insert(self.has_barrier), preload)


@frozen
class LocalStorage:
    stack_base: int = 0
    stack_size: int = 16
    """For each thread: 16 times a power of two."""
    shared_base: int = 0
    shared_size: int = 0
    """For each workgroup; a power of two when packed."""
    shared_instances: int = 0
    """How many workgroups a core has shared memory for; a power of two."""

    @classmethod
    def read(cls, read: Reader, address: int) -> "LocalStorage":
        stack, shared, stack_base, shared_base = _STORAGE.unpack(read(address, STORAGE_SIZE))
        stack_size = 16 << _STACK_SHIFT.extract(stack)
        if _INSTANCES.extract(shared) == _NO_SHARED_MEMORY:
            return cls(stack_base, stack_size)
        # With a base, the size is assumed: the least that holds what the vendor's shaders touch.
        base, scale = _SIZE_BASE.extract(shared), _SIZE_SCALE.extract(shared)
        size = base + 1 << scale if base else 1 << scale >> 1
        return cls(stack_base, stack_size, shared_base, size, 1 << _INSTANCES.extract(shared))

    def pack(self) -> bytes:
        shared = _NO_SHARED_MEMORY
        if self.shared_instances:
            shared = _INSTANCES.insert(self.shared_instances.bit_length() - 1)
            shared |= _SIZE_SCALE.insert(self.shared_size.bit_length())
        stack = _STACK_SHIFT.insert((self.stack_size // 16).bit_length() - 1)
        return _STORAGE.pack(stack, shared, self.stack_base, self.shared_base)
