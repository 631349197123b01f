"""What the command line needs of the emulator, beyond its public interface. It is not public.

A debugger uses `inspection`, which takes longer to import.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from gpureplay.families import Chip, find_chip
from gpureplay.recording.model import Recording
from gpureplay.replayer.arrays import Inputs
from gpureplay_emulator.faults.catalogue import COMMON_OPTIONS, KINDS, TRIGGERS
from gpureplay_emulator.harness.chain import Chain, ChainedReplayer, final_names, output_names
from gpureplay_emulator.harness.replay import EmulatedReplayer
from gpureplay_emulator.shader.cache import ShaderCache, compile_watcher

if TYPE_CHECKING:
    from gpureplay_emulator.hosts.setup.tool import Reporter
    from gpureplay_emulator.internals.code import Listing

__all__ = [
    "COMMON_OPTIONS",
    "KINDS",
    "TRIGGERS",
    "Chain",
    "ChainedReplayer",
    "ReplayerFactory",
    "create_nano_replayer",
    "final_names",
    "list_shaders",
    "output_names",
    "set_up_linux",
    "set_up_mesa",
    "set_up_tee",
    "watching_compiler",
]


class ReplayerFactory:
    """Makes replayers of one recording that share their compiled shaders. Run one at a time."""

    def __init__(self, recording: Recording, *, gpu: str | None, redundant: bool) -> None:
        self._recording, self._gpu, self._redundant = recording, gpu, redundant
        self._shaders = ShaderCache()

    def start(
        self,
        inputs: Inputs,
        faults: Iterable[str],
        *,
        executor: str | None = None,
        threads: int | None = None,
    ) -> EmulatedReplayer:
        """A replayer on a GPU fresh from power-on, just before its first action."""
        replayer = EmulatedReplayer(
            self._recording,
            gpu=self._gpu,
            faults=faults,
            redundant=self._redundant,
            executor=executor,
            threads=threads,
            shaders=self._shaders,
        )
        replayer.start(inputs)
        return replayer


def create_nano_replayer(
    recording: Recording, weights: Inputs, *, deployment: str, gpu: str | None
) -> ChainedReplayer:
    """The C replayer, in a `Deployment`. Its hosts are slow to import, so that waits."""
    from gpureplay_emulator.harness.nano import Deployment, NanoReplayer

    return NanoReplayer(recording, weights, deployment=cast("Deployment", deployment), gpu=gpu)


def list_shaders(path: Path, chip: Chip) -> Iterator["Listing"]:
    from gpureplay_emulator.harness import disassemble

    return disassemble.list_shaders(path, chip)


def set_up_mesa(add: Iterable[str], pip: Iterable[str], reporter: "Reporter") -> str:
    from gpureplay_emulator.hosts.mesa.setup import set_up

    return set_up(add, pip, reporter)


def set_up_linux(reporter: "Reporter") -> str:
    from gpureplay_emulator.hosts.qemu.setup import set_up

    return set_up(reporter)


def set_up_tee(source: Path | None, reporter: "Reporter") -> str:
    from gpureplay_emulator.hosts.qemu.setup_tee import set_up

    return set_up(source, reporter)


@contextmanager
def watching_compiler(watcher: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """Meanwhile, this thread compiles each shader inside the context that `watcher()` gives."""
    token = compile_watcher.set(watcher)
    try:
        yield
    finally:
        compile_watcher.reset(token)


def run_and_capture(
    command: Sequence[str], gpu: str, driver: str, report: Callable[[str], None]
) -> tuple[int, Recording | None]:
    """A program's status, as `run_program` gives it, and a capture of its jobs if it ran any."""
    from gpureplay.recorder.programs.assembly import assemble
    from gpureplay_emulator.harness.program_trials import Trials

    chip = find_chip(gpu)
    trial = (trials := Trials(command, chip.name, driver, (), (), report)).run(None, None)
    return trials.status, assemble(chip, trial, []) if trial.steps else None
