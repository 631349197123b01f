"""The user-space half of the V3D stack: loads shaders, and describes launches as compute jobs."""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache

from attrs import evolve, frozen

from gpureplay.device import Bytes, Device
from gpureplay.families import Chip
from gpureplay.families.v3d.config import ComputeConfig
from gpureplay.families.v3d.page_table import READ_ONLY, READ_WRITE
from gpureplay_emulator.drivers.v3d import V3dDriver
from gpureplay_emulator.isa.qpu.syntax import LANES
from gpureplay_emulator.stack.backend import Launch
from gpureplay_emulator.stack.heap import Heap, Scratch
from gpureplay_emulator.stack.language.kernel import Kernel
from gpureplay_emulator.stack.language.program import KernelError, Origins
from gpureplay_emulator.stack.qpu.compiler import compile_program
from gpureplay_emulator.stack.qpu.machine import ROW_BITS, Layout, Uniform
from gpureplay_emulator.stack.spilling import fit_registers

PREFETCHED = 128
"""The GPU may fetch this far past the end of a shader, or of its uniforms."""

_VECTOR_SIZE = 16
_ROW = 1 << ROW_BITS


@frozen
class Shader:
    code: bytes
    stream: tuple[Uniform, ...]
    origins: Origins
    groups: int
    layout: Layout


@lru_cache(maxsize=4096)
def compile_kernel(kernel: Kernel, aligned: frozenset[int]) -> Shader:
    """The kernel's shader. It accesses vectors only through the arguments that are `aligned`."""
    size = -(-math.prod(kernel.workgroup or ()) // LANES) * LANES
    groups = math.prod(kernel.groups) if kernel.workgroup else -(-math.prod(kernel.grid) // LANES)
    if groups * size >= 1 << 31:
        raise KernelError("its grid has too many threads for one job")
    program, shared_size = (
        kernel.trace_in_rows(size) if kernel.workgroup else kernel.trace_in_a_row(groups * size)
    )
    layout = Layout(aligned, groups > _ROW, size, len(kernel.parameters), shared_size)
    compiled, stack_size = fit_registers(
        program, lambda each, stack: compile_program(each, evolve(layout, stack_size=stack))
    )
    return Shader(*compiled, groups, evolve(layout, stack_size=stack_size))


def _pointers(kernel: Kernel) -> frozenset[int]:
    return frozenset(n for n, parameter in enumerate(kernel.parameters) if parameter.is_pointer)


def _shader_for(launch: Launch) -> Shader:
    aligned = (n for n in _pointers(launch.kernel) if launch.arguments[n] % _VECTOR_SIZE == 0)
    return compile_kernel(launch.kernel, frozenset(aligned))


class V3dBackend:
    def __init__(self, device: Device, chip: Chip) -> None:
        self._driver = driver = V3dDriver(device, chip)
        self._code, self._constants, self._data, self._streams = (
            Heap(driver, permission) for permission in (READ_ONLY, READ_ONLY, READ_WRITE, READ_ONLY)
        )
        self._shared, self._stacks = Scratch(driver, READ_WRITE), Scratch(driver, READ_WRITE)
        self._loaded: dict[bytes, int] = {}

    def allocate(self, size: int, *, writable: bool) -> int:
        return (self._data if writable else self._constants).allocate(size)

    def read(self, address: int, size: int) -> bytes:
        return self._driver.read(address, size)

    def write(self, address: int, data: Bytes) -> None:
        self._driver.write(address, data)

    def prepare(self, kernel: Kernel) -> None:
        """Load the shader for whole tensors.

        A view that starts inside one may need another later.
        """
        self._load(shader := compile_kernel(kernel, _pointers(kernel)))
        self._scratch_for(shader)

    def origins(self, launch: Launch) -> Origins:
        return _shader_for(launch).origins

    def submit(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            self._driver.submit(self._describe(launch).pack())

    def wait(self) -> None:
        self._driver.wait()
        self._streams.clear()

    def close(self) -> None:
        self._driver.close()

    def _describe(self, launch: Launch) -> ComputeConfig:
        shader = _shader_for(launch)
        arguments = *launch.arguments, *self._scratch_for(shader)
        words = [u.bits if u.argument is None else arguments[u.argument] for u in shader.stream]
        groups, size = shader.groups, shader.layout.group_size
        config = ComputeConfig(
            code=self._load(shader),
            uniforms=self._place(self._streams, struct.pack(f"<{len(words)}I", *words)),
            batches=groups * size // LANES,
            group_count=(min(groups, _ROW), -(-groups // _ROW), 1),
            group_size=size,
        )
        if launch.kernel.workgroup:  # A barrier spans a supergroup.
            return evolve(config, groups_per_supergroup=1, batches_per_supergroup=size // LANES)
        return config

    def _scratch_for(self, shader: Shader) -> tuple[int, int]:
        layout = shader.layout
        return (
            self._shared.at_least(shader.groups * layout.shared_size),
            self._stacks.at_least(shader.groups * layout.group_size * layout.stack_size),
        )

    def _load(self, shader: Shader) -> int:
        if shader.code not in self._loaded:
            self._loaded[shader.code] = self._place(self._code, shader.code)
        return self._loaded[shader.code]

    def _place(self, heap: Heap, data: bytes) -> int:
        address = heap.allocate(len(data) + PREFETCHED)
        self._driver.write(address, data)
        return address
