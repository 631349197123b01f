"""The chips that recordings can name, each with its family's interface."""

from attrs import frozen

from gpureplay.errors import InputError
from gpureplay.families.family import Family
from gpureplay.families.mali.interface import Mali
from gpureplay.text import suggest


@frozen
class Chip:
    name: str
    title: str
    family: Family
    identity: tuple[int, int]
    """A register, and the value that this chip shows in it."""


DEFAULT_CHIP = "mali-g71-mp8"
CHIPS = {
    chip.name: chip for chip in [Chip("mali-g71-mp8", "Mali-G71 MP8", Mali(), (0x0, 0x60A0_0002))]
}


def find_chip(name: str) -> Chip:
    try:
        return CHIPS[name.lower()]
    except KeyError:
        raise InputError(f"unknown GPU '{name}'; {suggest(name, CHIPS)}") from None
