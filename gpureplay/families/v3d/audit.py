"""The register values that would let a recording reach memory outside its own mappings."""

from gpureplay.families.family import UnsafeWriteError
from gpureplay.families.v3d import registers as reg
from gpureplay.families.v3d.jobs import JOB_KINDS


class V3dAuditor:
    def __init__(self) -> None:
        self._has_table = self._translating = False

    def set_page_table(self, space: int) -> None:
        if space:
            raise UnsafeWriteError(f"there is no address space {space}")
        self._has_table = True

    def write(self, register: int, value: int) -> None:
        if register == reg.PM_GRAFX:
            self._drive_reset(value)
        elif register == reg.MMU_CTL:
            self._control_mmu(value)
        elif register in JOB_KINDS and not self._translating:
            raise UnsafeWriteError("the job starts while the MMU is off")

    def _drive_reset(self, value: int) -> None:
        if value not in (reg.IN_RESET, reg.OUT_OF_RESET):
            raise UnsafeWriteError(
                f"{value:#x} would do more to the power manager than reset the GPU"
            )
        if value == reg.IN_RESET:
            self._has_table = self._translating = False

    def _control_mmu(self, value: int) -> None:
        if value & reg.MMU_GUARDING != reg.MMU_GUARDING:
            raise UnsafeWriteError("this would let accesses bypass the replayer's page table")
        if not self._has_table:
            raise UnsafeWriteError("the MMU has no page table yet")
        self._translating = True
