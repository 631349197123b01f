"""The user-space half of the Mali stack: loads shaders, and describes launches as jobs."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from attrs import frozen

from gpureplay.device import Bytes, Device
from gpureplay.families import Chip
from gpureplay.families.family import Permission
from gpureplay.families.mali.descriptors import ComputeJob, LocalStorage, RendererState
from gpureplay.families.mali.interface import Mali
from gpureplay_emulator.drivers.mali import MaliDriver
from gpureplay_emulator.stack.backend import Launch
from gpureplay_emulator.stack.bifrost.compiler import compile_program
from gpureplay_emulator.stack.heap import Heap, Scratch
from gpureplay_emulator.stack.language.kernel import Kernel, Triple
from gpureplay_emulator.stack.language.program import KernelError, Origins
from gpureplay_emulator.stack.spilling import fit_registers

MAX_ARGUMENTS = 64

_GROUP_THREADS = 64
_LEAST_STACK, _LEAST_SHARED = 16, 128
_GLOBAL_ID_PRELOADS = 0b1110_0000
_PREFETCHED = 128
"""The GPU may fetch this far past the end of a shader."""


@frozen
class Shader:
    code: bytes
    origins: Origins
    local_size: Triple
    group_count: Triple
    stack_size: int
    shared_size: int


@lru_cache(maxsize=4096)
def compile_kernel(kernel: Kernel) -> Shader:
    if len(kernel.parameters) > MAX_ARGUMENTS:
        raise KernelError(f"it has more than {MAX_ARGUMENTS} arguments")
    x, y, z = kernel.workgroup or _workgroup_for(kernel.grid)
    i, j, k = (-(-size // extent) for size, extent in zip(kernel.grid, (x, y, z), strict=True))
    if sum((size - 1).bit_length() for size in (x, y, z, i, j, k)) >= ComputeJob.invocations.width:
        raise KernelError("its grid has too many threads for one job")
    program, shared_size = kernel.trace((x * i, y * j, z * k))
    (code, origins), stack_size = fit_registers(program, lambda each, _: compile_program(each))
    return Shader(code, origins, (x, y, z), (i, j, k), stack_size, shared_size)


def _workgroup_for(grid: Triple) -> Triple:
    x = _group_extent(grid[0], _GROUP_THREADS)
    y = _group_extent(grid[1], _GROUP_THREADS // x)
    return x, y, _group_extent(grid[2], _GROUP_THREADS // (x * y))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _group_extent(size: int, most: int) -> int:
    """A workgroup's length along an axis of the grid.

    A divisor needs no idle threads, so it is chosen unless it leaves workgroups nearly empty.
    """
    divisor = max(n for n in range(1, most + 1) if size % n == 0)
    return divisor if divisor == size or 4 * divisor >= most else most


class _State(NamedTuple):
    shader: Shader
    renderer_state: int
    local_storage: int


class MaliBackend:
    def __init__(self, device: Device, chip: Chip) -> None:
        self._driver = driver = MaliDriver(device, chip)
        read, write = Permission.READ, Permission.READ | Permission.WRITE
        self._code, self._constants, self._data, self._arguments, self._jobs = (
            Heap(driver, permission)
            for permission in (read | Permission.EXECUTE, read, write, read, write)
        )
        self._no_storage = self._place(self._constants, LocalStorage.of().pack())
        self._stacks, self._shared = Scratch(driver, write), Scratch(driver, write)
        self._states: dict[Kernel, _State] = {}
        assert isinstance(chip.family, Mali)
        self._family = chip.family

    def allocate(self, size: int, *, writable: bool) -> int:
        return (self._data if writable else self._constants).allocate(size)

    def read(self, address: int, size: int) -> bytes:
        return self._driver.read(address, size)

    def write(self, address: int, data: Bytes) -> None:
        self._driver.write(address, data)

    def prepare(self, kernel: Kernel) -> None:
        if kernel not in self._states:
            shader = compile_kernel(kernel)
            code = self._place(self._code, shader.code + bytes(_PREFETCHED))
            state = RendererState.of(
                shader=code,
                uniform_count=len(kernel.parameters),
                preloads=_GLOBAL_ID_PRELOADS,
                has_barrier=kernel.workgroup is not None,
            )
            placed = self._place(self._constants, state.pack())
            self._states[kernel] = _State(shader, placed, self._storage_for(shader))

    def origins(self, launch: Launch) -> Origins:
        return self._states[launch.kernel].shader.origins

    def submit(self, launches: Sequence[Launch]) -> None:
        first = self._jobs.allocate(ComputeJob.SIZE * len(launches))
        chain = bytearray()
        for index, launch in enumerate(launches, 1):
            following = first + ComputeJob.SIZE * index if index < len(launches) else 0
            chain += self._job(launch, index, following).pack()
        self._driver.write(first, chain)
        self._driver.submit(first)

    def wait(self) -> None:
        self._driver.wait()
        self._jobs.clear()
        self._arguments.clear()

    def close(self) -> None:
        self._driver.close()

    def _job(self, launch: Launch, index: int, next_job: int) -> ComputeJob:
        shader, state, storage = self._states[launch.kernel]
        pairs = struct.pack(f"<{len(launch.arguments)}Q", *launch.arguments)
        return ComputeJob.over(
            shader.local_size,
            shader.group_count,
            index=index,
            barrier=index > 1,
            next_job=next_job,
            uniforms=self._place(self._arguments, pairs),
            renderer_state=state,
            local_storage=storage,
        )

    def _storage_for(self, shader: Shader) -> int:
        """Room for as many threads and workgroups as the cores can hold at once."""
        if not shader.stack_size and not shader.shared_size:
            return self._no_storage
        threads, cores = self._family.resident_threads, self._family.cores.bit_count()
        stack = _power_of_two(max(shader.stack_size, _LEAST_STACK))
        shared = _power_of_two(max(shader.shared_size, _LEAST_SHARED))
        instances = _power_of_two(-(-threads // (cores * math.prod(shader.local_size))))
        stacks = self._stacks.at_least(threads * stack) if shader.stack_size else 0
        storage = LocalStorage.of(
            stack_shift=(stack // _LEAST_STACK).bit_length() - 1, stacks=stacks
        )
        if shader.shared_size:
            memory = self._shared.at_least(cores * instances * shared)
            storage = LocalStorage.sized(
                stack, shared, instances, stacks=stacks, workgroup_memory=memory
            )
        return self._place(self._constants, storage.pack())

    def _place(self, heap: Heap, data: bytes) -> int:
        address = heap.allocate(len(data))
        self._driver.write(address, data)
        return address
