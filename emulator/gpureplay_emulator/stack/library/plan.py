"""A list of tensors and launches, made without a GPU, for one to carry out later, or the CPU."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpureplay.replayer.arrays import Array
from gpureplay_emulator.stack.language.evaluation import evaluate
from gpureplay_emulator.stack.language.kernel import Kernel, specialise
from gpureplay_emulator.stack.tensor import Shape, Tensor

_SPACING = 1 << 48
"""A planned tensor's address is its allocation's number times this, plus an offset."""


class Allocation(NamedTuple):
    tensor: Tensor
    data: Array | None = None
    """Of a constant."""


class Run(NamedTuple):
    function: Callable[..., None]
    grid: int | Sequence[int]
    arguments: tuple[Tensor | float, ...]
    constants: dict[str, Hashable]

    @property
    def tensors(self) -> list[Tensor]:
        return [argument for argument in self.arguments if isinstance(argument, Tensor)]

    @property
    def kernel(self) -> Kernel:
        return specialise(*self)[0]


class Naming(NamedTuple):
    tensor: Tensor
    name: str


Step: TypeAlias = Allocation | Run | Naming


def locate(tensor: Tensor) -> tuple[int, int]:
    """The number of a planned tensor's allocation, and its offset in that."""
    return divmod(tensor.address, _SPACING)


class Plan:
    """A `Launcher` that only takes notes."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.allocations: list[Allocation] = []
        self._uploaded: dict[tuple[int, str], Tensor] = {}

    @property
    def runs(self) -> list[Run]:
        return [step for step in self.steps if isinstance(step, Run)]

    def empty(self, shape: Shape, dtype: str = "float32") -> Tensor:
        return self._allocate(shape, dtype, None)

    def tensor(
        self, array: ArrayLike, *, writable: bool = True, dtype: str | None = None
    ) -> Tensor:
        """A constant. An array that comes twice is kept once."""
        values = np.asarray(array)
        dtype = dtype or ("int32" if values.dtype.kind in "iu" else "float32")
        if (key := (id(values), dtype)) not in self._uploaded:
            self._uploaded[key] = self._allocate(values.shape, dtype, values)
        return self._uploaded[key]

    def name(self, tensor: Tensor, name: str) -> Tensor:
        self.steps.append(Naming(tensor, name))
        return tensor

    def launch(
        self,
        kernel: Callable[..., None],
        grid: int | Sequence[int],
        /,
        *arguments: Tensor | float,
        **constants: Hashable,
    ) -> None:
        if np.all(grid):
            self.steps.append(Run(kernel, grid, arguments, constants))

    def evaluate(self, results: Sequence[Tensor]) -> list[Array]:
        """Run the kernels in NumPy, for results that are needed before there is a GPU."""
        memories = [
            np.zeros(tensor.size, tensor.dtype)
            if data is None
            else np.ascontiguousarray(data, tensor.dtype)
            for tensor, data in self.allocations
        ]

        def bytes_from(tensor: Tensor) -> Array:
            number, offset = locate(tensor)
            return memories[number].reshape(-1).view(np.uint8)[offset:]

        for run in self.runs:
            kernel, words = specialise(*run)
            pairs = zip(run.arguments, words, strict=True)
            evaluate(
                kernel, [bytes_from(a) if isinstance(a, Tensor) else word for a, word in pairs]
            )
        return [bytes_from(t)[: t.nbytes].view(t.dtype).reshape(t.shape) for t in results]

    def _allocate(self, shape: Shape, dtype: str, data: Array | None) -> Tensor:
        allocation = Allocation(Tensor(len(self.allocations) * _SPACING, shape, dtype), data)
        self.allocations.append(allocation)
        self.steps.append(allocation)
        return allocation.tensor
