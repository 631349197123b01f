"""Decodes the AArch64 loads and stores with which a driver reaches a 32-bit register."""

from collections.abc import Sequence
from typing import NamedTuple

ZERO_REGISTER = 31

_ADDRESS_MASK = (1 << 64) - 1
_IMMEDIATE, _UNSCALED, _INDEXED = 0xB900_0000, 0xB800_0000, 0xB820_0800
_POST_INDEX, _PRE_INDEX = 1, 3
_SIGN_EXTENDED_WORD = 6


class Access(NamedTuple):
    address: int
    is_load: bool
    register: int
    """It takes or gives the word."""
    new_base: tuple[int, int] | None = None
    """The register that the address came from and its next value, if the instruction changes it."""


def decode(word: int, registers: Sequence[int]) -> Access | None:
    """None unless it is an `LDR` or a `STR` of one W register."""
    is_load, register, base = bool(word >> 22 & 1), word & 31, word >> 5 & 31
    new_base = None
    if word & 0xFF80_0000 == _IMMEDIATE:
        offset = 4 * (word >> 10 & 0xFFF)
    elif word & 0xFFA0_0C00 == _INDEXED:
        number, extension = word >> 16 & 31, word >> 13 & 7
        index = 0 if number == ZERO_REGISTER else registers[number]
        if not extension & 1:
            index = _signed(index, 32) if extension == _SIGN_EXTENDED_WORD else index & 0xFFFF_FFFF
        offset = index << 2 * (word >> 12 & 1)
    elif word & 0xFFA0_0000 == _UNSCALED:
        offset, mode = _signed(word >> 12, 9), word >> 10 & 3
        if mode in (_POST_INDEX, _PRE_INDEX):
            new_base = base, registers[base] + offset & _ADDRESS_MASK
        offset = 0 if mode == _POST_INDEX else offset
    else:
        return None
    return Access(registers[base] + offset & _ADDRESS_MASK, is_load, register, new_base)


def _signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
