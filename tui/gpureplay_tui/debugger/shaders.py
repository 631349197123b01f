"""What a job's descriptors say, and its shaders as text."""

from functools import lru_cache

from attrs import frozen

from gpureplay.text import count, format_shape
from gpureplay_emulator.mali.bifrost.disassembler import disassemble
from gpureplay_emulator.mali.descriptors import (
    ComputePayload,
    DescriptorError,
    JobHeader,
    JobType,
    ShaderState,
)
from gpureplay_tui.debugger.memory import MemoryView

_LONGEST_SHADER = 1 << 18
_LONGEST_CHAIN = 64


@frozen
class Listing:
    lines: tuple[str, ...]
    shader: int | None
    """The address of the job's first shader."""


def list_job(memory: MemoryView, address: int) -> Listing:
    """The disassembly of each shader in a job's chain, under comments from its descriptor."""

    def read(at: int, size: int) -> bytes:
        return memory.read(at, size).ljust(size, b"\0")

    lines: list[str] = []
    shaders = []
    for _ in range(_LONGEST_CHAIN):
        try:
            header = JobHeader.read(read, address)
            lines.append(f"; {header.type.name.lower()} descriptor at {address:#x}")
            if header.type is JobType.COMPUTE:
                payload = ComputePayload.read(read, address)
                state = ShaderState.read(read, payload.state)
                groups, threads = (
                    format_shape(payload.group_count),
                    format_shape(payload.local_size),
                )
                lines.append(f"; {groups} workgroups of {threads} threads")
                lines.append(
                    f"; shader at {state.shader:#x}, {count(state.uniform_count, 'uniform')}"
                )
                lines += _disassembly(memory.read(state.shader, _LONGEST_SHADER))
                shaders.append(state.shader)
        except (DescriptorError, LookupError) as error:
            lines.append(f"; the descriptor at {address:#x} is invalid: {error}")
            break
        if not (address := header.next):
            break
        lines.append("")
    return Listing(tuple(lines), shaders[0] if shaders else None)


@lru_cache(maxsize=32)
def _disassembly(code: bytes) -> list[str]:
    return [line.text for line in disassemble(code)]
