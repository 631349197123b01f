"""The kinds of fault. Each strikes a job that has just been started."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from attrs import field, frozen

from gpureplay.errors import InputError
from gpureplay.families.mali import page_table
from gpureplay_emulator.mali.descriptors import ComputePayload, DescriptorError, ShaderState
from gpureplay_emulator.mali.gpu import MaliGpu
from gpureplay_emulator.mali.job_slot import JobSlot
from gpureplay_emulator.shader.translation import AccessError


@frozen
class FaultKind:
    name: str
    summary: str
    strike: Callable[..., str]
    """Takes the GPU, the job's slot and the options, and says what it did."""
    options: Mapping[str, str] = field(factory=dict)


def _take_core_offline(gpu: MaliGpu, slot: JobSlot, core: int | None = None) -> str:
    core = slot.cores.bit_length() - 1 if core is None else core
    if core >= gpu.model.cores:
        raise InputError(f"the GPU has no core {core}; they go up to {gpu.model.cores - 1}")
    gpu.power.shaders.cut(1 << core)
    gpu.check_power()
    return f"shader core {core} lost power"


def _corrupt_page_entry(gpu: MaliGpu, slot: JobSlot, address: int | None = None) -> str:
    memory = slot.space.memory
    if address is None:
        address = slot.head
        with suppress(AccessError, DescriptorError):
            payload = ComputePayload.read(memory.read, slot.head)
            address = ShaderState.read(memory.read, payload.state).shader
    try:
        leaf = slot.space.walker.leaf(address)
    except AccessError:
        raise InputError(f"pte-corrupt: nothing is mapped at {address:#x}") from None
    if leaf.slot is not None:
        entry = leaf.entry & ~page_table.TYPE_MASK | page_table.INVALID
        gpu.ram.write(leaf.slot, entry.to_bytes(8, "little"))
        memory.forget(address, 1)
    return f"the page-table entry for {address:#x} became invalid"


def _hang_job(_: MaliGpu, slot: JobSlot) -> str:
    slot.stall()
    return "the job stopped making progress"


KINDS = {
    kind.name: kind
    for kind in (
        FaultKind(
            "core-offline",
            "A shader core loses power under the job.",
            _take_core_offline,
            {"core": "which core; by default the job's highest"},
        ),
        FaultKind(
            "pte-corrupt",
            "A page-table entry that the job needs turns invalid.",
            _corrupt_page_entry,
            {"address": "an address in the page; by default the job's shader"},
        ),
        FaultKind("job-hang", "The job never finishes, and raises no interrupt.", _hang_job),
    )
}
