"""Compares the outputs of the passes of a redundant run."""

from collections.abc import Mapping

import numpy as np

from gpureplay.families.family import Diagnosis
from gpureplay.recording.model import Recording
from gpureplay.replayer.events import MismatchError

MOST_PASSES = 3


class Ballot:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._passes: list[Mapping[str, bytes]] = []
        self.hopeless = False
        """Three passes gave three answers."""

    def __len__(self) -> int:
        return len(self._passes)

    def agrees(self, outputs: Mapping[str, bytes]) -> bool:
        """Whether an earlier pass gave the same. Raises `MismatchError` if all gave otherwise."""
        earlier, self._passes = self._passes, [*self._passes, dict(outputs)]
        if not earlier or outputs in earlier:
            return bool(earlier)
        self.hopeless = len(self) == MOST_PASSES
        name = next(name for name in outputs if outputs[name] != earlier[0][name])
        buffer = self._recording.buffer(name)
        before, now = (np.frombuffer(made[name], np.uint8) for made in (earlier[0], outputs))
        offset = int(np.argmax(before != now))
        cause = "all three passes disagree" if self.hopeless else "the two passes disagree"
        raise MismatchError(
            f"byte {offset:,} of '{name}'",
            f"{before[offset]:#04x}",
            f"{now[offset]:#04x}",
            diagnosis=Diagnosis(cause, buffer.address + offset, ()),
        )
