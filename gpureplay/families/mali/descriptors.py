"""The structures in memory that describe a Mali job. Each member is (byte, lowest bit, width)."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple, Self, TypeAlias

from gpureplay.families.structures import Member, Reader, Structure

JOB_ALIGNMENT = 64
FIRST_PRELOAD = 55
"""The register that the lowest bit of `RendererState.preloads` stands for."""

_LONGEST_CHAIN = 4096
_STACK_UNIT = 16
_NO_WORKGROUP_MEMORY = 31

Triple: TypeAlias = tuple[int, int, int]


class JobType(IntEnum):
    NOT_STARTED = 0
    """An indirect dispatch: an earlier job's shader will fill in its type and its grid."""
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


_STARTED_TYPES = frozenset(JobType) - {JobType.NOT_STARTED}


class WrittenValue(IntEnum):
    CYCLE_COUNT = 1
    TIMESTAMP = 2
    ZERO = 3
    IMMEDIATE_8 = 4
    IMMEDIATE_16 = 5
    IMMEDIATE_32 = 6
    IMMEDIATE_64 = 7


class DescriptorError(Exception):
    """A descriptor holds a value that the hardware rejects."""


class Grid(NamedTuple):
    local_size: Triple
    group_count: Triple


class JobResult(Structure):
    """The start of a job's header, which the GPU writes when the job ends."""

    SIZE = 16
    status = Member(0, 0, 32)
    first_incomplete_task = Member(4, 0, 32)
    fault_pointer = Member(8, 0, 64)


class JobHeader(JobResult):
    """The start of a job of any type."""

    SIZE = 32
    is_64_bit = Member(16, 0, 1, default=1)
    type = Member(16, 1, 7)
    barrier = Member(16, 8, 1)
    """The job waits for those before it in the chain."""
    index = Member(18, 0, 16, default=1)
    dependency_1 = Member(20, 0, 16)
    dependency_2 = Member(22, 0, 16)
    """The indices of earlier jobs of the chain that it waits for, or 0."""
    next_job = Member(24, 0, 64)

    @property
    def is_pending(self) -> bool:
        """Whether it has no type yet, and waits for a job that can give it one."""
        return self.type == JobType.NOT_STARTED and bool(self.dependency_1 or self.dependency_2)

    @property
    def may_compute(self) -> bool:
        return self.type == JobType.COMPUTE or self.is_pending

    @classmethod
    def read_checked(cls, read: Reader, address: int) -> Self:
        """Raises `DescriptorError` if it is no job, and is not about to become one."""
        if address % JOB_ALIGNMENT:
            raise DescriptorError(f"it is not aligned to {JOB_ALIGNMENT} bytes")
        header = cls.read(read, address)
        if not (header.type in _STARTED_TYPES or header.is_pending) or not header.is_64_bit:
            raise DescriptorError(f"{header.type:#x} is no type of job")
        return header


def read_chain(read: Reader, address: int) -> Iterator[tuple[int, JobHeader]]:
    """The address and the checked header of each job of a chain. One that loops is read once."""
    seen: set[int] = set()
    while address not in seen and len(seen) < _LONGEST_CHAIN:
        seen.add(address)
        yield address, (header := JobHeader.read_checked(read, address))
        if not (address := header.next_job):
            return


class WriteValueJob(JobHeader):
    SIZE = 56
    address = Member(32, 0, 64)
    value = Member(40, 0, 32)
    """A `WrittenValue`."""
    immediate = Member(48, 0, 64)

    @property
    def size(self) -> int:
        """How many bytes it writes. Raises `DescriptorError` if its `value` is invalid."""
        if self.value not in list(WrittenValue):
            raise DescriptorError(f"{self.value:#x} is no value that a job can write")
        narrow = self.value >= WrittenValue.IMMEDIATE_8
        return 1 << self.value - WrittenValue.IMMEDIATE_8 if narrow else 8


class ComputeJob(JobHeader):
    SIZE = 192
    invocations = Member(32, 0, 32)
    """The grid's six sizes, each less one. The shifts say where all but the first begin."""
    size_y_shift = Member(36, 0, 5)
    size_z_shift = Member(36, 5, 5)
    groups_x_shift = Member(36, 10, 6)
    groups_y_shift = Member(36, 16, 6)
    groups_z_shift = Member(36, 22, 6)
    thread_group_split = Member(36, 28, 4)
    task_split = Member(40, 26, 4)
    draw_is_64_bit = Member(64, 1, 1, default=1)
    uniform_buffers = Member(88, 0, 64)
    """A table of `UniformBuffer`s."""
    uniforms = Member(112, 0, 64)
    renderer_state = Member(120, 0, 64)
    local_storage = Member(176, 0, 64)

    @classmethod
    def over(cls, local_size: Triple, group_count: Triple, **values: int) -> Self:
        """A job that runs this grid. `values` are its other members."""
        sizes = (*local_size, *group_count)
        *shifts, end = accumulate(((size - 1).bit_length() for size in sizes), initial=0)
        if end > cls.invocations.width:
            raise ValueError("the job has too many threads for one descriptor")
        return cls.of(
            type=JobType.COMPUTE,
            invocations=sum(size - 1 << shift for size, shift in zip(sizes, shifts, strict=True)),
            size_y_shift=shifts[1],
            size_z_shift=shifts[2],
            groups_x_shift=shifts[3],
            groups_y_shift=shifts[4],
            groups_z_shift=shifts[5],
            thread_group_split=shifts[3],
            task_split=min(15, sum(size.bit_length() for size in local_size)),
            **values,
        )

    def grid(self) -> Grid:
        """Raises `DescriptorError` if the shifts are out of order."""
        local = 0, self.size_y_shift, self.size_z_shift
        groups = self.groups_x_shift, self.groups_y_shift, self.groups_z_shift
        edges = [*local, *groups, ComputeJob.invocations.width]
        if edges != sorted(edges):
            raise DescriptorError("the fields of its thread counts overlap")
        sizes = self.invocations
        x, y, z, i, j, k = ((sizes % (1 << end) >> low) + 1 for low, end in pairwise(edges))
        return Grid((x, y, z), (i, j, k))


class RendererState(Structure):
    """A shader, and what it needs when it starts."""

    SIZE = 64
    shader = Member(0, 0, 64)
    uniform_buffer_count = Member(16, 0, 8)
    has_barrier = Member(16, 11, 1)
    preloads = Member(48, 7, 8)
    """A bit for each register that starts with one of the thread's IDs."""
    uniform_count = Member(48, 15, 7)
    """In 64-bit pairs."""


class UniformBuffer(Structure):
    """Memory that a shader loads from by index and offset. Both members count entries."""

    SIZE = 8
    ENTRY_SIZE = 16
    last_entry = Member(0, 0, 12)
    start = Member(0, 12, 52)


class LocalStorage(Structure):
    """Where the threads' stacks and the workgroups' memory lie. Each core has a share of both."""

    SIZE = 32
    stack_shift = Member(0, 0, 5)
    log2_instances = Member(4, 0, 5, default=_NO_WORKGROUP_MEMORY)
    size_base = Member(4, 5, 2)
    size_scale = Member(4, 8, 5)
    stacks = Member(8, 0, 64)
    workgroup_memory = Member(16, 0, 64)

    @classmethod
    def sized(cls, stack_size: int, workgroup_size: int, instances: int, **values: int) -> Self:
        """One whose properties of these names have these values, which must be powers of two."""
        return cls.of(
            stack_shift=(stack_size // _STACK_UNIT).bit_length() - 1,
            log2_instances=instances.bit_length() - 1,
            size_scale=workgroup_size.bit_length(),
            **values,
        )

    @property
    def stack_size(self) -> int:
        """Bytes for each thread."""
        return _STACK_UNIT << self.stack_shift

    @property
    def instances(self) -> int:
        """How many workgroups a core has memory for."""
        return 0 if self.log2_instances == _NO_WORKGROUP_MEMORY else 1 << self.log2_instances

    @property
    def workgroup_size(self) -> int:
        """Bytes for each workgroup, if there are `instances`."""
        # With a base, the size is assumed: the least that holds what the vendor's shaders touch.
        base, scale = self.size_base, self.size_scale
        return base + 1 << scale if base else 1 << scale >> 1
