"""A program's connection to a GPU: its tensors, and the kernels that it launches on them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpureplay.device import Device
from gpureplay.errors import InputError
from gpureplay.families import DEFAULT_CHIP, Chip, family_entry, find_chip
from gpureplay.text import format_shape
from gpureplay_emulator.stack.backend import Backend, Launch
from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.language.kernel import Workgroups, specialise
from gpureplay_emulator.stack.language.program import KernelError
from gpureplay_emulator.stack.mali.backend import MaliBackend
from gpureplay_emulator.stack.symbols import Notes
from gpureplay_emulator.stack.tensor import Tensor, sizes_of
from gpureplay_emulator.stack.v3d.backend import V3dBackend


@frozen
class _Target:
    create_backend: Callable[[Device, Chip], Backend]
    chains: bool
    """One job can hold several launches."""


_TARGETS = {"mali": _Target(MaliBackend, chains=True), "v3d": _Target(V3dBackend, chains=False)}


@frozen
class Commands:
    name: str
    launches: list[Launch]


class Context:
    """Brings a GPU up. Launches are asynchronous; reading or writing a tensor waits for them.

    Tensors live until the context is closed. `on_job` is told the name of each job submitted.
    """

    def __init__(
        self,
        device: Device,
        gpu: str = DEFAULT_CHIP,
        *,
        on_job: Callable[[str], None] | None = None,
    ) -> None:
        chip = find_chip(gpu)
        target = family_entry(_TARGETS, chip, "the stack")
        self._backend = target.create_backend(device, chip)
        self._chains = target.chains
        self._on_job = on_job
        self._captured: Commands | None = None
        self._notes: Notes | None = None
        """The recorder's, if this is being recorded."""

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = "float32") -> Tensor:
        """A tensor for a kernel or `write` to fill."""
        return self._allocate(sizes_of(shape), dtype, writable=True)

    def tensor(
        self, array: ArrayLike, *, writable: bool = True, dtype: DTypeLike | None = None
    ) -> Tensor:
        """A copy of an array. Without `dtype`, integers become int32, and all else float32."""
        values = np.asarray(array)
        if dtype is None:
            dtype = "int32" if values.dtype.kind in "iu" else "float32"
        tensor = self._allocate(values.shape, dtype, writable=writable)
        self._backend.write(tensor.address, _bytes_for(tensor, values))
        return tensor

    def name(self, tensor: Tensor, name: str) -> Tensor:
        """Say what the debugger is to call a tensor, and return it."""
        if self._notes:
            self._notes.name(tensor, str(name))
        return tensor

    def write(self, tensor: Tensor, array: ArrayLike) -> None:
        data = _bytes_for(tensor, np.asarray(array))
        self.wait()
        self._backend.write(tensor.address, data)

    def read(self, tensor: Tensor) -> NDArray[Any]:
        self.wait()
        data = self._backend.read(tensor.address, tensor.nbytes)
        return np.frombuffer(data, tensor.dtype).reshape(tensor.shape).copy()

    def launch(
        self,
        kernel: Callable[..., None],
        grid: int | Sequence[int] | Workgroups,
        /,
        *arguments: Tensor | float,
        **constants: Hashable,
    ) -> None:
        """Run `kernel(thread, *arguments, **constants)` in each thread of a grid of up to 3 axes.

        A tensor arrives as a `Pointer`, and a number as a `Float` or an `Int`. Constants arrive as
        they are, and the kernel is compiled once for each set of them and each grid.
        """
        special, words = specialise(kernel, grid, arguments, constants)
        if 0 in special.grid:
            return
        try:
            for name, constant in constants.items():
                if not isinstance(constant, Hashable):
                    raise KernelError(f"the constant '{name}' must be hashable, as a tuple is")
            self._backend.prepare(special)
        except KernelError as error:
            raise KernelError(f"kernel '{special.name}': {error}") from error
        homes = self._notes.homes(arguments) if self._notes else ()
        self.submit(Commands(special.name, [Launch(special, words, homes=homes)]))

    @contextmanager
    def capture(self, name: str) -> Iterator[Commands]:
        """Compile and collect the launches inside, for `submit` to run as often as wanted."""
        outer, self._captured = self._captured, Commands(name, [])
        try:
            yield self._captured
        finally:
            self._captured = outer

    def submit(self, commands: Commands) -> None:
        """Run captured launches under their name: as one job, or on a V3D as one for each."""
        if self._captured is not None:
            self._captured.launches.extend(commands.launches)
        elif commands.launches:
            launches = commands.launches
            jobs = [(commands.name, launches)]
            if len(launches) > 1 and not self._chains:
                jobs = [(f"{commands.name}: {each.kernel.name}", [each]) for each in launches]
            for name, job in jobs:
                if self._on_job is not None:
                    self._on_job(name)
                if self._notes:
                    self._notes.submitted((each, self._backend.origins(each)) for each in job)
            self._backend.submit(launches)

    def wait(self) -> None:
        """Return once every launch has finished. Raises `GpuError` if one faulted."""
        if self._captured is not None:
            raise InputError("captured launches have not run yet; read and write outside capture()")
        self._backend.wait()

    def close(self) -> None:
        """Reset the GPU and free every tensor."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reserve(self, size: int) -> int:
        """The address of memory that tensors will take turns in."""
        return self._backend.allocate(size, writable=True)

    def _borrow(self, tensor: Tensor) -> Tensor:
        """Make a tensor in reserved memory. Any that lay there before is dead from now on."""
        if self._notes:
            self._notes.allocated(tensor, borrowed=True)
        return tensor

    def _allocate(self, shape: tuple[int, ...], dtype: DTypeLike, *, writable: bool) -> Tensor:
        blank = Tensor(0, shape, _type_name(dtype))
        tensor = evolve(blank, address=self._backend.allocate(blank.nbytes, writable=writable))
        if self._notes:
            self._notes.allocated(tensor)
        return tensor


def _type_name(dtype: DTypeLike) -> str:
    with suppress(TypeError):
        if (dtype := np.dtype(dtype).name) in ELEMENTS:
            return dtype
    raise InputError(f"a tensor holds one of {', '.join(ELEMENTS)}, not {dtype}")


def _bytes_for(tensor: Tensor, values: NDArray[Any]) -> memoryview:
    if values.size != tensor.size or values.dtype.kind not in "biuf":
        raise InputError(
            f"a {tensor.dtype} tensor of {format_shape(tensor.shape)} cannot take "
            f"{values.dtype} values of {format_shape(values.shape)}"
        )
    return np.ascontiguousarray(values, tensor.dtype).reshape(-1).view(np.uint8).data
