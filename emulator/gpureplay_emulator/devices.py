"""The chips that can be emulated."""

from gpureplay.families import DEFAULT_CHIP, find_chip
from gpureplay_emulator.mali.gpu import MaliGpu
from gpureplay_emulator.mali.models import MODELS
from gpureplay_emulator.memory import PhysicalMemory


def create_device(gpu: str = DEFAULT_CHIP, *, page_seed: int | None = None) -> MaliGpu:
    """A GPU fresh from power-on. With `page_seed`, it hands out physical pages in random order."""
    return MaliGpu(MODELS[find_chip(gpu).name], PhysicalMemory(page_seed=page_seed))
