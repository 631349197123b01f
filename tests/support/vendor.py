"""Finds the shaders in a recording."""

from contextlib import suppress

from gpureplay_emulator.mali.descriptors import (
    ComputePayload,
    DescriptorError,
    JobHeader,
    ShaderState,
)
from gpureplay_tui.debugger.memory import MemoryView
from gpureplay_tui.debugger.session import Session


def vendor_shaders(recording):
    """The code from the start of each shader on."""
    read = MemoryView(Session(recording, "")).read
    starts = set()
    for job in recording.jobs:
        address = job.address
        with suppress(DescriptorError):
            while address:
                following = JobHeader.read(read, address).next
                starts.add(ShaderState.read(read, ComputePayload.read(read, address).state).shader)
                address = following
    return [read(start, 1 << 16) for start in sorted(starts)]
