"""What the stack needs from a GPU family: memory, and a way to run kernels."""

from collections.abc import Sequence
from typing import Any, Protocol

from attrs import frozen

from gpureplay.device import Bytes
from gpureplay_emulator.stack.language.kernel import Kernel
from gpureplay_emulator.stack.language.program import Origins


@frozen
class Launch:
    kernel: Kernel
    arguments: tuple[int, ...]
    """A pointer's address, or a scalar's bits."""
    node: tuple[int, str] | None = None
    """The model's node that it computes: its number, from 1, and its name."""
    homes: tuple[Any, ...] = ()
    """While recording: the note of the tensor that each argument pointed into."""


class Backend(Protocol):
    def allocate(self, size: int, *, writable: bool) -> int:
        """The GPU address of new memory, which the CPU can always write."""
        ...

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: Bytes) -> None: ...

    def prepare(self, kernel: Kernel) -> None:
        """Compile a kernel and load its code, unless that has been done."""
        ...

    def origins(self, launch: Launch) -> Origins: ...

    def submit(self, launches: Sequence[Launch]) -> None:
        """Queue prepared kernels, to run one after the other."""
        ...

    def wait(self) -> None:
        """Return once the GPU is idle, or raise `GpuError`."""
        ...

    def close(self) -> None: ...
