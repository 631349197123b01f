"""The constants that family.c needs, from the same tables that the Python replayer reads."""

from gpureplay.families.family import Permission
from gpureplay.families.mali import audit, page_table
from gpureplay.families.mali import registers as reg
from gpureplay.families.mali.codes import AddressMode, GpuCommand, JobCommand, MmuCommand
from gpureplay.families.mali.interface import Mali

_NAMED_REGISTERS = (
    "GPU_COMMAND",
    *(f"GPU_IRQ_{name}" for name in ("RAWSTAT", "CLEAR", "MASK", "STATUS")),
    *(f"JS0_{name}" for name in ("HEAD_LO", "HEAD_NEXT_LO", "HEAD_NEXT_HI")),
    *(f"JS0_{name}" for name in ("CONFIG_NEXT", "COMMAND_NEXT")),
    *(f"AS0_{name}" for name in ("TRANSTAB_LO", "TRANSTAB_HI", "TRANSCFG_LO", "TRANSCFG_HI")),
    *("AS0_COMMAND", "JOB_IRQ_STATUS", "MMU_IRQ_STATUS"),
)


def constants(family: Mali) -> dict[str, int]:
    form, at = family.table_format, family.registers.offset
    executable = Permission.READ | Permission.EXECUTE
    return {
        "NANO_SPACES": reg.ADDRESS_SPACES,
        "NANO_SPACE_STRIDE": at("AS1_COMMAND") - at("AS0_COMMAND"),
        "MALI_JOB_SLOTS": reg.JOB_SLOTS,
        "MALI_SLOT_STRIDE": at("JS1_COMMAND") - at("JS0_COMMAND"),
        **{f"MALI_{name}": at(name) for name in _NAMED_REGISTERS},
        "MALI_SAFE_COMMANDS": sum(1 << command for command in audit.SAFE_COMMANDS),
        "MALI_SOFT_RESET": GpuCommand.SOFT_RESET,
        "MALI_HARD_RESET": GpuCommand.HARD_RESET,
        "MALI_RESET_COMPLETED": reg.RESET_COMPLETED.mask,
        "MALI_JOB_NOP": JobCommand.NOP,
        "MALI_JOB_START": JobCommand.START,
        "MALI_JOB_SPACE_MASK": reg.JOB_ADDRESS_SPACE.mask,
        "MALI_MMU_UPDATE": MmuCommand.UPDATE,
        "MALI_LAST_MMU_COMMAND": max(MmuCommand),
        "MALI_ADDRESS_MODE_MASK": reg.ADDRESS_MODE.mask,
        "MALI_WALK_POLICY_MASK": sum(field.mask for field in reg.WALK_POLICY),
        "MALI_UNMAPPED_MODE": AddressMode.UNMAPPED,
        "MALI_TABLE_MODE": form.mode,
        "MALI_ROOT_FLAGS": form.root_flags,
        "MALI_TABLE_ENTRY": form.accessed | page_table.TABLE_OR_PAGE,
        "MALI_INVALID_ENTRY": page_table.INVALID,
        "MALI_READ_ONLY_PAGE": form.entry_flags(executable, 0),
        "MALI_WRITABLE_PAGE": form.entry_flags(executable | Permission.WRITE, 0),
        "MALI_NO_EXECUTE": page_table.NO_EXECUTE,
    }
