"""Turns Mali status registers into a sentence."""

from collections.abc import Callable

from gpureplay.families.family import Diagnosis
from gpureplay.families.mali import registers as reg
from gpureplay.families.mali.codes import AccessType, Status

_MEANINGS: dict[int, str] = {
    Status.STOPPED: "the job was stopped",
    Status.TERMINATED: "the job was killed",
    Status.ACTIVE: "the job is still running",
    Status.JOB_CONFIG_FAULT: "the job's settings are invalid",
    Status.JOB_POWER_FAULT: "a core that the job needs has no power",
    Status.JOB_READ_FAULT: "a descriptor could not be read",
    Status.JOB_WRITE_FAULT: "a descriptor could not be written back",
    Status.JOB_AFFINITY_FAULT: "the job's affinity names no core",
    Status.JOB_BUS_FAULT: "an access went to physical memory that does not exist",
    Status.INSTR_INVALID_PC: "the shader jumped to an invalid address",
    Status.INSTR_INVALID_ENC: "the shader holds an invalid instruction",
    Status.INSTR_TLS_FAULT: "the shader overran its stack",
    Status.INSTR_BARRIER_FAULT: "the shader's threads did not meet at a barrier",
    Status.DATA_INVALID_FAULT: "the descriptor holds an invalid value",
    Status.TRANSLATION_FAULT: "the page is not mapped",
    Status.PERMISSION_FAULT: "the page forbids that access",
    Status.TRANSTAB_BUS_FAULT: "the page table lies in memory that does not exist",
    Status.ACCESS_FLAG_FAULT: "the page's access flag is clear",
    Status.ADDRESS_SIZE_FAULT: "the address is too wide",
}
_VERBS = {
    AccessType.ATOMIC: "updating",
    AccessType.EXECUTE: "fetching code at",
    AccessType.READ: "reading",
    AccessType.WRITE: "writing",
}


def describe_status(code: int) -> str:
    """For example, "the page is not mapped (TRANSLATION_FAULT, level 3)"."""
    level = ""
    if code >= Status.TRANSLATION_FAULT:
        code, level = code & ~7, f", level {code & 7}"
    name = reg.FAULT_CODE.describe(code) + level
    return f"{_MEANINGS[code]} ({name})" if code in _MEANINGS else f"status {name}"


def describe_page_fault(status: int, address: int) -> str:
    verb = _VERBS[AccessType(reg.FAULT_ACCESS.extract(status))]
    return f"page fault {verb} {address:#x}: {describe_status(reg.FAULT_CODE.extract(status))}"


def diagnose(read_register: Callable[[int], int]) -> Diagnosis | None:
    seen: dict[str, int] = {}

    def read(name: str) -> int:
        return read_register(reg.REGISTERS.offset(name))

    def note(name: str) -> int:
        seen[name] = read(name)
        return seen[name]

    def note_address(name: str) -> int:
        seen[name] = read(f"{name}_HI") << 32 | read(f"{name}_LO")
        return seen[name]

    faults = read("MMU_IRQ_RAWSTAT")
    for space in range(reg.ADDRESS_SPACES):
        if (faults | faults >> 16) & 1 << space:
            status = note(f"AS{space}_FAULTSTATUS")
            address = note_address(f"AS{space}_FAULTADDRESS")
            return Diagnosis(describe_page_fault(status, address), address, tuple(seen.items()))
    for slot in range(reg.JOB_SLOTS):
        if read(f"JS{slot}_STATUS") > Status.DONE:
            status = note(f"JS{slot}_STATUS")
            address = note_address(f"JS{slot}_HEAD")
            if status == Status.JOB_POWER_FAULT:
                note(f"JS{slot}_AFFINITY_LO")
                note("SHADER_READY_LO")
            cause = f"{describe_status(status)}, descriptor {address:#x}"
            return Diagnosis(cause, address, tuple(seen.items()))
    if reg.GPU_FAULT.extract(read("GPU_IRQ_RAWSTAT")):
        status = reg.FAULT_CODE.extract(note("GPU_FAULTSTATUS"))
        address = note_address("GPU_FAULTADDRESS")
        cause = f"GPU fault at {address:#x}: {describe_status(status)}"
        return Diagnosis(cause, address, tuple(seen.items()))
    return None
