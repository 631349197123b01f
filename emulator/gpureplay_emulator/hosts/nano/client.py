"""What an application does around the C replayer: it provides the memory, and loads an image."""

import ctypes
from collections.abc import Mapping

from gpureplay.errors import RecordingError
from gpureplay.nano.image import HEADER
from gpureplay.recording.model import Recording, Role
from gpureplay_emulator.hosts.nano.mailbox import NOWHERE, REGION_SIZE, VERDICTS, Buffer, Report
from gpureplay_emulator.hosts.nano.target import Target


def require_accepted(verdict: str, report: Report) -> None:
    if verdict != "ACCEPTED":
        what = "the recording" if report.position == NOWHERE else f"action {report.position}"
        raise RecordingError(f"the C replayer refuses {what}: {VERDICTS[verdict]} (NANO_{verdict})")


class Client:
    def __init__(self, target: Target, recording: Recording, image: bytes, max_memory: int) -> None:
        """Raises `RecordingError` if the C verifier refuses the image."""
        self._target = target
        self.call = target.call
        self.report: Report = target.mailbox.report
        self._recording = recording
        self._sources: dict[str, int] = {}
        setup, array = target.mailbox.setup, Buffer * len(recording.buffers)
        setup.buffer_capacity = len(recording.buffers)
        setup.buffers = target.reserve(ctypes.sizeof(array))
        setup.region_capacity = HEADER.unpack_from(image)[2]
        setup.regions = target.reserve(setup.region_capacity * REGION_SIZE)
        setup.max_memory = max_memory
        target.mailbox.image = target.place(image)
        require_accepted(target.call("LOAD", len(image)), self.report)
        slots = array.from_buffer(target.view(setup.buffers, ctypes.sizeof(array)))
        self.buffers: dict[str, Buffer] = {}
        for buffer, slot in zip(recording.buffers, slots, strict=True):
            self.buffers[buffer.name] = slot
            if buffer.role in (Role.OUTPUT, Role.STATE):
                slot.out, slot.out_size = target.reserve(buffer.size), buffer.size
            if buffer.role is Role.STATE:
                slot.spare = target.reserve(buffer.size)

    def supply(self, given: Mapping[str, memoryview]) -> None:
        """Copy in a run's data. Weights and state that are not given stay; inputs are cleared."""
        for buffer in self._recording.buffers:
            slot = self.buffers[buffer.name]
            if (data := given.get(buffer.name)) is not None:
                if buffer.name not in self._sources:
                    self._sources[buffer.name] = self._target.reserve(buffer.size)
                slot.source, slot.source_size = self._sources[buffer.name], len(data)
                self._target.view(slot.source, len(data))[:] = data
            elif buffer.role is Role.INPUT:
                slot.source = slot.source_size = 0

    def read(self, name: str) -> bytes:
        """The bytes of an output or state buffer, after a run that finished."""
        buffer, slot = self._recording.buffer(name), self.buffers[name]
        address = slot.source if buffer.role is Role.STATE else slot.out
        return bytes(self._target.view(address, buffer.size))
