"""The `gpureplay` command and the `gpureplay-tui` debugger.

`Debugger` is the public interface; the modules behind it may change.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpureplay_tui.debugger.api import Debugger

__all__ = ["Debugger"]


def __getattr__(name: str) -> Any:
    if name != "Debugger":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from gpureplay_tui.debugger.api import Debugger  # Most commands start without the emulator.

    return Debugger
