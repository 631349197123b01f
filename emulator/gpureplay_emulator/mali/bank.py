"""Plain storage for a hardware block's registers."""

from gpureplay.families.registers import WORD_MASK


class RegisterBank(dict[str, int]):
    """Values by name. A register that was never written holds zero."""

    def __missing__(self, name: str) -> int:
        return 0

    def pair(self, name: str) -> int:
        return self[f"{name}_HI"] << 32 | self[f"{name}_LO"]

    def set_pair(self, name: str, value: int) -> None:
        self[f"{name}_LO"], self[f"{name}_HI"] = value & WORD_MASK, value >> 32
