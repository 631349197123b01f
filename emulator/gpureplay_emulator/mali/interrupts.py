"""One interrupt line, with its four registers."""

from gpureplay.snapshot import State


class InterruptLine:
    _STATE = State(values="events mask cut")

    def __init__(self) -> None:
        self.events = 0
        self.mask = 0
        self.cut = False
        """A fault: the registers work, but the CPU hears nothing."""

    @property
    def raised(self) -> bool:
        return bool(self.events & self.mask) and not self.cut

    def signal(self, events: int) -> None:
        self.events |= events

    def reset(self) -> None:
        self.events = self.mask = 0
        self.cut = False

    def read(self, name: str) -> int:
        if name == "STATUS":
            return self.events & self.mask
        return self.mask if name == "MASK" else self.events

    def flip(self, name: str, bit: int) -> None:
        self.mask ^= 1 << bit

    def write(self, name: str, value: int) -> None:
        match name:
            case "RAWSTAT":
                self.signal(value)
            case "CLEAR":
                self.events &= ~value
            case "MASK":
                self.mask = value
