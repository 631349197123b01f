"""The C replayer on an emulated GPU of its own, with faults armed around it."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from gpureplay.errors import InputError
from gpureplay.nano import image
from gpureplay.recording.actions import CopyOut
from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.recording.model import Recording
from gpureplay.replayer.arrays import Inputs, bind, to_array
from gpureplay.replayer.buffers import CallerBuffers
from gpureplay.replayer.events import DivergedError, Divergence, Event, Result
from gpureplay.replayer.replayer import Stage
from gpureplay.replayer.verifier import verify
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_emulator.harness.armed_faults import ArmedFaults, Strike
from gpureplay_emulator.harness.devices import create_device_on, emulation_of
from gpureplay_emulator.harness.replay import chip_for, create_gpu_for
from gpureplay_emulator.hosts.nano import build
from gpureplay_emulator.hosts.nano.client import Client
from gpureplay_emulator.hosts.nano.hosted import Hosted
from gpureplay_emulator.hosts.nano.mailbox import FOREVER, STAGES
from gpureplay_emulator.hosts.nano.symptoms import latest_divergence
from gpureplay_emulator.hosts.nano.target import Target
from gpureplay_emulator.hosts.qemu import replayer as in_guest
from gpureplay_emulator.shader.engine import Engine

Deployment: TypeAlias = Literal["hosted", "baremetal", "kernel", "tee"]


class NanoReplayer:
    """Drives the C replayer, which takes every decision. Members mean what they do in `Replayer`.

    It has no checkpoints and no redundant runs. With `pin`, it is built for that SHA-256. A guest
    ends when this is garbage-collected.
    """

    passes = 0

    def __init__(
        self,
        recording: Recording,
        weights: Inputs | None = None,
        *,
        deployment: Deployment,
        gpu: str | None = None,
        faults: Iterable[str] = (),
        pin: str | None = None,
        max_memory: int = MAX_MEMORY,
        page_seed: int | None = None,
    ) -> None:
        self.recording = recording
        chip = chip_for(recording, gpu)
        mapped = verify(recording, max_memory=max_memory)
        flat = image.encode(recording, image.regions_needed(recording))
        ram, secure = None, deployment == "tee"
        if deployment in ("kernel", "tee"):
            ram = in_guest.ram_for(recording, flat, mapped, secure=secure)
            self.gpu = create_device_on(ram.memory, chip.name, Engine())
        else:
            build.require("ziglang", *(["unicorn"] if deployment == "baremetal" else []))
            self.gpu = create_gpu_for(recording, gpu, Engine(), page_seed)
        self.stage, self.position, self.attempt = Stage.IDLE, 0, 1
        self.divergences: tuple[Divergence, ...] = ()
        self._buffers = CallerBuffers(recording, weights or {})
        self._faults = ArmedFaults(self, self.gpu)
        for text in faults:
            self.inject(text)
        self.client: Client | in_guest.GuestClient
        if ram:
            guest = in_guest.boot(recording, flat, self.gpu, ram, pin, secure=secure)
            self.client = in_guest.GuestClient(guest, recording)
            self.client.load(flat)
        else:
            self.target = self._deploy(deployment, pin)
            self.target.mailbox.setup.gpu_is_fresh = True
            self.client = Client(self.target, recording, flat, max_memory)
        self.client.supply(bind(recording, weights or {}))

    @property
    def done(self) -> bool:
        return self.stage in (Stage.FINISHED, Stage.GAVE_UP)

    @property
    def cycles(self) -> int:
        return self.gpu.cycles

    @property
    def strikes(self) -> list[Strike]:
        return self._faults.strikes

    @property
    def armed(self) -> tuple[FaultSpec, ...]:
        return self._faults.armed

    def inject(self, fault: str) -> FaultSpec:
        return self._faults.inject(fault)

    def disarm(self) -> None:
        self._faults.disarm()

    def run(self, inputs: Inputs | None = None) -> Result:
        self.start(inputs)
        while not self.done:
            self.step()
        return self.result()

    def start(self, inputs: Inputs | None = None) -> None:
        new_weights = self._buffers.supply(inputs or {})
        self.client.supply(bind(self.recording, inputs or {}))
        self.divergences = ()
        self._call("START", new_weights)
        self._faults.run_started()

    def step(self, budget_ns: int | None = None) -> Event:
        return self._faults.step(self._take_step, budget_ns)

    def preempt(self) -> Event:
        return Event[self._call("YIELD")]

    def result(self) -> Result:
        if self.stage is Stage.GAVE_UP:
            raise DivergedError(self.divergences)
        if self.stage is not Stage.FINISHED:
            raise InputError("the run has not finished")
        recording = self.recording
        copied = (recording.buffers[a.buffer] for a in recording.actions if isinstance(a, CopyOut))
        outputs = {
            buffer.name: to_array(buffer, self.client.read(buffer.name)) for buffer in copied
        }
        return Result(recording, outputs, self.divergences, self.attempt)

    def _deploy(self, deployment: Deployment, pin: str | None) -> Target:
        chip = self.recording.chip
        if deployment == "hosted":
            return Hosted(chip, self.gpu, pin)
        from gpureplay_emulator.hosts.nano.baremetal import BareMetal

        return BareMetal(
            build.firmware(chip, pin), emulation_of(chip).board, self.gpu, self.gpu.ram
        )

    def _take_step(self, budget_ns: int | None) -> Event:
        return Event[self._call("STEP", FOREVER if budget_ns is None else budget_ns)]

    def _call(self, request: str, argument: int = 0) -> str:
        """Make a request, copy the C replayer's report, and return the name of its event."""
        event, report = self.client.call(request, argument), self.client.report
        resetting = self.stage is Stage.RESET or request == "YIELD"
        self.stage = Stage[STAGES[report.stage]]
        self.position, self.attempt = report.position, report.attempt
        if event == "BAD_CALL":
            raise InputError("no run is under way; call start() first")
        if event == "WRONG_GPU":
            raise InputError(f"the GPU is no {self.recording.chip.title}")
        if event == "OUT_OF_MEMORY":
            raise MemoryError("the C replayer was refused the pages that it asked for")
        if report.divergences > len(self.divergences):
            reset = ("soft" if event == "RESET_FAILED" else "hard") if resetting else None
            self.divergences += (latest_divergence(report, self.recording, self.gpu, reset),)
        return event
