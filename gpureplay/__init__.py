"""Record and replay GPU workloads at the interface of registers, memory and interrupts.

The names in `__all__` are the public interface; the modules behind them may change.
"""

from gpureplay.device import Device, DirtyPages
from gpureplay.errors import GpuReplayError, InputError, RecordingError
from gpureplay.importers import import_trace, load
from gpureplay.recording.grp import save
from gpureplay.recording.model import Buffer, Recording, Role
from gpureplay.replayer.events import DivergedError, Divergence, Event, Result
from gpureplay.replayer.replayer import Replayer
from gpureplay.replayer.verifier import verify

__all__ = [
    "Buffer",
    "Device",
    "DirtyPages",
    "DivergedError",
    "Divergence",
    "Event",
    "GpuReplayError",
    "InputError",
    "Recording",
    "RecordingError",
    "Replayer",
    "Result",
    "Role",
    "import_trace",
    "load",
    "save",
    "verify",
]
