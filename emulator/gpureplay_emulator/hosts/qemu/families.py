"""The table of GPU families, as a guest finds them: at a real board's addresses."""

from collections.abc import Mapping
from typing import NamedTuple

from gpureplay.families import Chip, family_entry
from gpureplay_emulator.hosts.nano.boards import HIKEY_960, RASPBERRY_PI_4, Board

BUSY_INTERRUPT = 112
"""The board's own. Like the GPU's, which follow it, it counts among the GIC's shared ones."""


class Soc(NamedTuple):
    board: Board
    interrupts: tuple[int, ...]
    """By line."""
    nodes: str
    """For the device tree."""
    driver: str
    """Linux's module."""
    constants: Mapping[int, int] = {}
    """Registers of the SoC that only Linux reads, by address."""


_MALI_NODES = """\
gpu@e82c0000 {
    compatible = "arm,mali-bifrost";
    reg = <0 0xe82c0000 0 0x4000>;
    clocks = <&clock>;
    interrupts = <0 113 4>, <0 114 4>, <0 115 4>;
    interrupt-names = "gpu", "job", "mmu";
};
"""
# Linux's own bcm2835-power resets the GPU. Its clock manager is left out, and so the clock runs on.
_V3D_NODES = """\
pm: watchdog@fe100000 {
    compatible = "brcm,bcm2711-pm";
    reg = <0 0xfe100000 0 0x114>, <0 0xfe00a000 0 0x24>, <0 0xfec11000 0 0x20>;
    reg-names = "pm", "asb", "rpivid_asb";
    #power-domain-cells = <1>;
    #reset-cells = <1>;
};
cprman@fe101000 {
    compatible = "brcm,bcm2711-cprman";
    reg = <0 0xfe101000 0 0x1000>;
    status = "disabled";
};
gpu@fec00000 {
    compatible = "brcm,2711-v3d";
    reg = <0 0xfec00000 0 0x4000>, <0 0xfec04000 0 0x4000>;
    reg-names = "hub", "core0";
    power-domains = <&pm 1>;
    resets = <&pm 0>;
    interrupts = <0 113 4>;
};
"""
_BRIDGE_IDS = dict.fromkeys((0xFE00_A020, 0xFEC1_1020), int.from_bytes(b"brdg"))

_FAMILIES = {
    "mali": Soc(HIKEY_960, (113, 114, 115), _MALI_NODES, "panfrost"),
    "v3d": Soc(RASPBERRY_PI_4, (113, 113), _V3D_NODES, "v3d", _BRIDGE_IDS),
}


def soc_of(chip: Chip) -> Soc:
    return family_entry(_FAMILIES, chip, "the QEMU board")
