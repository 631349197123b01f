"""One interrupt line, with its four registers."""


class InterruptLine:
    def __init__(self) -> None:
        self.events = 0
        self.mask = 0

    @property
    def raised(self) -> bool:
        return bool(self.events & self.mask)

    def signal(self, events: int) -> None:
        self.events |= events

    def reset(self) -> None:
        self.events = self.mask = 0

    def read(self, name: str) -> int:
        return {"RAWSTAT": self.events, "MASK": self.mask, "STATUS": self.events & self.mask}[name]

    def write(self, name: str, value: int) -> None:
        match name:
            case "RAWSTAT":
                self.signal(value)
            case "CLEAR":
                self.events &= ~value
            case "MASK":
                self.mask = value
