"""The caller's data, from which memory can be rebuilt, and the state that runs hand on."""

from collections.abc import Container, Iterator, Mapping
from zlib import crc32

import numpy as np

from gpureplay.families.family import Diagnosis
from gpureplay.recording.actions import CopyIn
from gpureplay.recording.model import Recording, Role
from gpureplay.replayer.arrays import Bound, Inputs, bind
from gpureplay.replayer.events import MismatchError
from gpureplay.replayer.memory import GpuMemory
from gpureplay.snapshot import State
from gpureplay.text import abridge


def describe_missing(recording: Recording, supplied: Container[str]) -> str | None:
    missing = [
        buffer.name
        for buffer in sorted(recording.buffers, key=lambda buffer: buffer.role is not Role.INPUT)
        if buffer.role is not Role.OUTPUT and buffer.default is None and buffer.name not in supplied
    ]
    return f"not supplied, so all zeros: {abridge(missing, 4)}" if missing else None


def describe_stray_indices(
    recording: Recording, supplied: Mapping[str, memoryview]
) -> Iterator[str]:
    """The GPU cannot refuse an index that is out of range. It reads a NaN or a 0 instead."""
    limits = dict(recording.symbols.indices)
    for buffer in (b for b in recording.buffers if b.name in limits and b.name in supplied):
        data, limit = supplied[buffer.name], limits[buffer.name]
        values = np.frombuffer(data, buffer.dtype, len(data) // np.dtype(buffer.dtype).itemsize)
        if (
            buffer.dtype != "bool"
            and (strays := values[(values >= limit) | (values < -limit)]).size
        ):
            yield (
                f"'{buffer.name}' has the index {strays[0]}, and its table has {limit:,} rows, "
                "so the outputs mean nothing"
            )


class CallerBuffers:
    """The inputs, weights and state. State changes only in `commit`, when a run has succeeded."""

    _STATE = State(values="_kept state_sums supplied")

    def __init__(self, recording: Recording, weights: Inputs) -> None:
        self._recording = recording
        self._kept = bind(recording, weights)
        self._read_by_setup = {
            recording.buffers[action.buffer].name
            for action in recording.actions[: recording.run_start]
            if isinstance(action, CopyIn)
        }
        self.state_sums: dict[str, int] = {}
        """The checksums that `check_state` has yet to check."""
        self.supplied: Bound = {}
        """What this run copies in."""

    def supply(self, inputs: Inputs) -> bool:
        """Take a run's arrays. Return whether the setup phase reads any of them."""
        given = bind(self._recording, inputs)
        for name, data in given.items():
            if self._recording.buffer(name).role is not Role.INPUT:
                self._kept[name] = data
        self.supplied = self._kept | given
        return not self._read_by_setup.isdisjoint(given)

    def preview(self, inputs: Inputs) -> Mapping[str, memoryview]:
        """What `supplied` would be after `supply(inputs)`."""
        return self._kept | bind(self._recording, inputs)

    def replace_state(self, state: Mapping[str, bytes]) -> None:
        for name, data in state.items():
            self._kept[name] = self.supplied[name] = memoryview(data)

    def commit(self, copied_out: Mapping[str, bytes], memory: GpuMemory) -> None:
        for name, data in copied_out.items():
            buffer = self._recording.buffer(name)
            if buffer.role is Role.STATE:
                self._kept[name] = memoryview(data)
                if memory.mappings.containing(buffer.address, buffer.size):
                    self.state_sums[name] = crc32(memory.read(buffer.address, buffer.size))

    def check_state(self, memory: GpuMemory) -> None:
        """Raise `MismatchError` if the state in GPU memory has changed since the last run.

        Only the first call after a `commit` checks anything.
        """
        while self.state_sums:
            name, expected = self.state_sums.popitem()
            buffer = self._recording.buffer(name)
            if (actual := crc32(memory.read(buffer.address, buffer.size))) != expected:
                raise MismatchError(
                    f"checksum of '{name}'",
                    f"{expected:#010x}",
                    f"{actual:#010x}",
                    diagnosis=Diagnosis("the state changed between runs", buffer.address, ()),
                )
