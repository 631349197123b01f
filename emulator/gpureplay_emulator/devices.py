"""The chips that can be emulated. The V3D is imported on demand, for a quick start."""

from gpureplay.families import DEFAULT_CHIP, find_chip
from gpureplay_emulator.board import EmulatedGpu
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
) -> EmulatedGpu:
    """A GPU fresh from power-on.

    With `page_seed`, it hands out physical pages in a random order. `executor` ("auto",
    "interpreter" or "compiler") and the number of host `threads` change only its speed.
    """
    name, ram = find_chip(gpu).name, PhysicalMemory(page_seed=page_seed)
    if name in MODELS:
        return MaliGpu(MODELS[name], ram, Engine(executor, threads))
    from gpureplay_emulator.v3d.gpu import V3dGpu

    return V3dGpu(ram, Engine(executor, threads))


def create_saboteur(gpu: EmulatedGpu) -> Saboteur:
    if isinstance(gpu, MaliGpu):
        return MaliSaboteur(gpu)
    from gpureplay_emulator.faults.v3d import V3dSaboteur
    from gpureplay_emulator.v3d.gpu import V3dGpu

    assert isinstance(gpu, V3dGpu)
    return V3dSaboteur(gpu)
