"""Runs recordings in turn, each on a C replayer."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from gpureplay.recording.model import Recording
from gpureplay.replayer.arrays import Inputs
from gpureplay_emulator.harness.chain import Chain
from gpureplay_emulator.harness.nano.replayer import Deployment, NanoReplayer
from gpureplay_emulator.harness.replay import EmulatedReplayer


class NanoChain(Chain):
    def __init__(
        self,
        recordings: Sequence[Recording],
        supplied: Inputs,
        *,
        deployment: Deployment,
        gpu: str | None = None,
        faults: Iterable[str] = (),
    ) -> None:
        create: Callable[..., EmulatedReplayer] = NanoReplayer
        self._create_in_c = partial(create, deployment=deployment, gpu=gpu)
        super().__init__(recordings, supplied, faults=faults)

    def _append(self, recording: Recording, supplied: Inputs, made: dict[str, Recording]) -> None:
        self._create = self._create_in_c
        super()._append(recording, supplied, made)
