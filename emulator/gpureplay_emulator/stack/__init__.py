"""A small GPU stack to record: a kernel language, its compilers and an ONNX runtime.

The names in `__all__` are the public interface; the modules behind them may change.
"""

from gpureplay_emulator.drivers.driver import GpuError
from gpureplay_emulator.stack.context import Commands, Context
from gpureplay_emulator.stack.language.kernel import Workgroups
from gpureplay_emulator.stack.language.pointer import Pointer
from gpureplay_emulator.stack.language.program import KernelError
from gpureplay_emulator.stack.language.thread import Thread
from gpureplay_emulator.stack.language.values import Bool, Float, Int, Variable
from gpureplay_emulator.stack.language.wide import Long, ULong
from gpureplay_emulator.stack.tensor import Tensor

__all__ = [
    "Bool",
    "Commands",
    "Context",
    "Float",
    "GpuError",
    "Int",
    "KernelError",
    "Long",
    "Pointer",
    "Tensor",
    "Thread",
    "ULong",
    "Variable",
    "Workgroups",
]
