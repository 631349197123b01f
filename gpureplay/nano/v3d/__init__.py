"""The constants that family.c needs, from the same tables that the Python replayer reads."""

from gpureplay.families.v3d import page_table
from gpureplay.families.v3d import registers as reg
from gpureplay.families.v3d.interface import V3d
from gpureplay.families.v3d.jobs import JOB_KINDS


def constants(family: V3d) -> dict[str, int]:
    named = ["PM_GRAFX", "MMU_CTL", "MMU_PT_PA_BASE", "MMU_ILLEGAL_ADDR"]
    named += [f"{line.name}_INT_{name}" for line in reg.Line for name in ("STS", "MSK_STS")]
    jobs = {}
    for start, kind in JOB_KINDS.items():
        jobs[f"V3D_{kind.name.upper()}_START"] = start
        jobs[f"V3D_{kind.name.upper()}_POINTER"] = kind.pointer
    return {
        "NANO_SPACES": 1,
        "NANO_SPACE_STRIDE": 0,
        "NANO_RESET_LINE": reg.PM_GRAFX,
        "NANO_HOLD": reg.IN_RESET,
        **{f"V3D_{name}": family.registers.offset(name) for name in named},
        **jobs,
        "V3D_CORE_BASE": reg.CORE_BASE,
        "V3D_POWER_BASE": reg.POWER_BASE,
        "V3D_BRIDGE_BASE": reg.BRIDGE_BASE,
        "V3D_SCRATCH_ENABLE": reg.SCRATCH_ENABLE.mask,
        "V3D_CODE_MASK": reg.CODE_MASK,
        "V3D_IN_RESET": reg.IN_RESET,
        "V3D_OUT_OF_RESET": reg.OUT_OF_RESET,
        "V3D_MMU_GUARDING": reg.MMU_GUARDING,
        "V3D_TABLE_SIZE": page_table.TABLE_SIZE,
        "V3D_VALID": page_table.VALID,
        "V3D_WRITABLE": page_table.WRITABLE,
    }
