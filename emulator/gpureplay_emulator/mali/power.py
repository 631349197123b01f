"""The power domains of the shader cores, the tiler and the L2 cache."""

from gpureplay.families.mali import registers as reg
from gpureplay.snapshot import State
from gpureplay_emulator.clock import Callback, Clock
from gpureplay_emulator.mali import timing
from gpureplay_emulator.mali.interrupts import InterruptLine
from gpureplay_emulator.mali.models import Model


class PowerDomain:
    _STATE = State(values="ready _wanted")

    def __init__(
        self, name: str, present: int, clock: Clock, on_change: Callback, on_power_up: Callback
    ) -> None:
        self.present = present
        self.ready = self._wanted = 0
        self._delay = timing.POWER_CHANGE[name]
        self._clock = clock
        self._on_change = on_change
        self._on_power_up = on_power_up

    @property
    def changing(self) -> int:
        return self.ready ^ self._wanted

    def reset(self) -> None:
        self.ready = self._wanted = 0

    def read(self, name: str) -> int:
        """No GPU here has more than 32 units, so the high words are zero."""
        match name:
            case "READY_LO":
                return self.ready
            case "PWRTRANS_LO":
                return self.changing
        return self.present if name == "PRESENT_LO" else 0

    def write(self, name: str, value: int) -> None:
        if name == "PWRON_LO" and value:
            self.switch(value, on=True)
            self._on_power_up()
        elif name == "PWROFF_LO" and value:
            self.switch(value, on=False)

    def switch(self, units: int, *, on: bool) -> None:
        self._wanted = self._wanted | units & self.present if on else self._wanted & ~units
        self._clock.call_in(self._delay, self._settle)

    def cut(self, units: int) -> None:
        """Lose power at once, without having been asked to."""
        self.ready &= ~units
        self._wanted &= ~units

    def _settle(self) -> None:
        self.ready = self._wanted
        self._on_change()


class PowerController:
    _STATE = State(parts="domains")

    def __init__(
        self, model: Model, clock: Clock, line: InterruptLine, on_change: Callback
    ) -> None:
        self._line = line
        self._on_change = on_change
        self.domains = {
            name: PowerDomain(
                name,
                model.identity[f"{name}_PRESENT_LO"],
                clock,
                self._changed,
                self._power_up_cache,
            )
            for name in reg.POWER_DOMAINS
        }
        self.shaders = self.domains["SHADER"]

    @property
    def usable_cores(self) -> int:
        return self.shaders.ready if self.domains["L2"].ready else 0

    def _power_up_cache(self) -> None:
        """Everything sits behind the L2 cache, which comes up with the first of them."""
        cache = self.domains["L2"]
        if not cache.ready:
            cache.switch(cache.present, on=True)

    def _changed(self) -> None:
        self._line.signal(reg.POWER_CHANGED_SINGLE.mask)
        if not any(domain.changing for domain in self.domains.values()):
            self._line.signal(reg.POWER_CHANGED_ALL.mask)
        self._on_change()
