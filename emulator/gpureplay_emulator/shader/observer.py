"""How a debugger or a benchmark watches shaders run."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from gpureplay_emulator.shader.arithmetic import Lanes
from gpureplay_emulator.shader.batch import Batch, Work
from gpureplay_emulator.shader.ir import Block

if TYPE_CHECKING:
    from gpureplay_emulator.shader.dispatch import Dispatch


class Visit(NamedTuple):
    """Some threads have just run a block."""

    address: int
    block: Block
    threads: Lanes
    """Their indices in the job."""
    values: Sequence[Any]
    """For each of the block's instructions: a value for each thread, or one that they share."""


Probe: TypeAlias = Callable[[Visit], None]


class Observer:
    """Watches nothing, for subclasses to override."""

    def dispatch_begins(self, dispatch: "Dispatch") -> None:
        pass

    def probe_for(self, dispatch: "Dispatch", batch: Batch) -> Probe | None:
        """A probe sees every block of the coming round, which is therefore interpreted."""
        return None

    def round_ends(self, dispatch: "Dispatch", work: Work) -> None:
        pass
