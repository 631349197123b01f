"""A replayer on an emulated GPU of its own, with faults armed around it."""

from collections.abc import Iterable

from gpureplay.device import PAGE_SIZE
from gpureplay.errors import InputError
from gpureplay.families import Chip, find_chip
from gpureplay.recording.actions import Map
from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.recording.model import Recording
from gpureplay.replayer.arrays import Inputs
from gpureplay.replayer.events import Event
from gpureplay.replayer.replayer import MAX_ATTEMPTS, Replayer
from gpureplay.snapshot import State
from gpureplay_emulator.board import EmulatedGpu
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_emulator.harness.armed_faults import ArmedFaults, Strike
from gpureplay_emulator.harness.devices import create_device_on
from gpureplay_emulator.memory import RAM_SIZE, PhysicalMemory, affordable
from gpureplay_emulator.shader.cache import ShaderCache
from gpureplay_emulator.shader.engine import Engine

_SPARE_RAM = 16 << 20


def _ram_needed(recording: Recording) -> int:
    """Enough for all its mappings at once, each with page tables of its own at every level."""
    sizes = (action.size for action in recording.actions if type(action) is Map)
    return _SPARE_RAM + sum(size + size // 256 + 6 * PAGE_SIZE for size in sizes)


def chip_for(recording: Recording, gpu: str | None) -> Chip:
    """The recording's chip. Raises `InputError` if `gpu` names another."""
    chip = find_chip(gpu or recording.gpu)
    if chip is not recording.chip:
        raise InputError(recording.chip.describe_mismatch(chip))
    return chip


def create_gpu_for(
    recording: Recording, gpu: str | None, engine: Engine, page_seed: int | None
) -> EmulatedGpu:
    """The chip of `chip_for`, with RAM enough for the recording."""
    chip = chip_for(recording, gpu)
    ram = PhysicalMemory(affordable(RAM_SIZE, _ram_needed(recording)), page_seed)
    return create_device_on(ram, chip.name, engine)


class EmulatedReplayer(Replayer):
    """The faults act on the hardware alone: the replayer underneath is never told of them."""

    _STATE = State(parts="gpu _faults")

    def __init__(
        self,
        recording: Recording,
        weights: Inputs | None = None,
        *,
        gpu: str | None = None,
        faults: Iterable[str] = (),
        redundant: bool = False,
        checkpoint_every: int | None = None,
        max_attempts: int = MAX_ATTEMPTS,
        max_memory: int = MAX_MEMORY,
        executor: str | None = None,
        threads: int | None = None,
        page_seed: int | None = None,
        shaders: ShaderCache | None = None,
    ) -> None:
        self.gpu = create_gpu_for(recording, gpu, Engine(executor, threads, shaders), page_seed)
        super().__init__(
            recording,
            self.gpu,
            weights,
            redundant=redundant,
            checkpoint_every=checkpoint_every,
            max_attempts=max_attempts,
            max_memory=max_memory,
        )
        self._gpu_is_fresh = True
        self._faults = ArmedFaults(self, self.gpu)
        for text in faults:
            self.inject(text)

    @property
    def cycles(self) -> int:
        """The GPU's cycles since power-on."""
        return self.gpu.cycles

    @property
    def strikes(self) -> list[Strike]:
        """The faults that have happened, in order."""
        return self._faults.strikes

    @strikes.setter
    def strikes(self, strikes: list[Strike]) -> None:
        self._faults.strikes = strikes

    @property
    def armed(self) -> tuple[FaultSpec, ...]:
        return self._faults.armed

    @property
    def fault_kinds(self) -> tuple[str, ...]:
        """The kinds of fault that this GPU can suffer."""
        return self._faults.kinds

    def inject(self, fault: str) -> FaultSpec:
        """Arm a fault, such as "job-hang@job=3". If its moment is now, it strikes at once."""
        return self._faults.inject(fault)

    def disarm(self) -> None:
        """Drop the faults that have yet to strike, and the persistent ones."""
        self._faults.disarm()

    def start(self, inputs: Inputs | None = None) -> None:
        super().start(inputs)
        self._faults.run_started()

    def step(self, budget_ns: int | None = None) -> Event:
        if self._faults.is_quiet:
            return Replayer.step(self, budget_ns)
        return self._faults.step(super().step, budget_ns)
