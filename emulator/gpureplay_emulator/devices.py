"""The chips that can be emulated."""

from gpureplay.families import DEFAULT_CHIP, find_chip
from gpureplay_emulator.faults.mali import MaliSaboteur
from gpureplay_emulator.faults.saboteur import Saboteur
from gpureplay_emulator.mali.gpu import MaliGpu
from gpureplay_emulator.mali.models import MODELS
from gpureplay_emulator.memory import PhysicalMemory
from gpureplay_emulator.shader.engine import Engine


def create_device(
    gpu: str = DEFAULT_CHIP,
    *,
    page_seed: int | None = None,
    executor: str | None = None,
    threads: int | None = None,
) -> MaliGpu:
    """A GPU fresh from power-on.

    With `page_seed`, it hands out physical pages in a random order. `executor` ("auto",
    "interpreter" or "compiler") and the number of host `threads` change only its speed.
    """
    ram = PhysicalMemory(page_seed=page_seed)
    return MaliGpu(MODELS[find_chip(gpu).name], ram, Engine(executor, threads))


def create_saboteur(gpu: MaliGpu) -> Saboteur:
    return MaliSaboteur(gpu)
