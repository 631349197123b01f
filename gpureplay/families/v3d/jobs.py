"""The kinds of job that a V3D takes. Each starts with the write to one register."""

from typing import NamedTuple

from gpureplay.families.v3d.registers import REGISTERS, Line


class JobKind(NamedTuple):
    name: str
    pointer: int
    """The register that says where its shader, its control list or its input lies."""
    line: Line


JOB_KINDS = {
    REGISTERS.offset(start): JobKind(name, REGISTERS.offset(pointer), line)
    for name, start, pointer, line in (
        ("compute", "CSD_QUEUED_CFG0", "CSD_QUEUED_CFG5", Line.CORE),
        ("binning", "CLE_CT0QEA", "CLE_CT0QBA", Line.CORE),
        ("render", "CLE_CT1QEA", "CLE_CT1QBA", Line.CORE),
        ("TFU", "TFU_ICFG", "TFU_IIA", Line.HUB),
    )
}
"""By the register that starts them."""
