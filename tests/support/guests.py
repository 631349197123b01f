"""The C replayer in a guest, and files and programs beside it."""

from contextlib import contextmanager
from pathlib import Path

from gpureplay.nano.export import verified_image
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.nano import NanoReplayer
from gpureplay_emulator.hosts.qemu import build
from gpureplay_emulator.hosts.qemu.channels import Name, Queues
from support.samples import IMAGE

CLIENT = Path(__file__).parents[1] / "guest/programs/client.c"


@contextmanager
def booted(recording, deployment, weights=None, **options):
    replayer = NanoReplayer(recording, weights, deployment=deployment, **options)
    with replayer.client.guest:
        yield replayer


def put(guest, files):
    for path, data in files.items():
        guest.channels[Name.ERRORS] = pipe = Queues()
        pipe.to_guest += data
        pipe.has_ended = True
        guest.require(f"cat /dev/board-errors >{path} && chmod +x {path}")


def put_client(guest, linux, recording, port):
    """As /PORT-client, with the files that it reads, for a recording of `digits`."""
    assert [buffer.name for buffer in recording.buffers] == ["image", "probabilities"]
    files = {
        f"/{port}-client": build.client_program(linux, recording.chip, port, CLIENT.read_text()),
        "/image": verified_image(recording),
        "/input": IMAGE["image"].tobytes(),
        "/expected": EmulatedReplayer(recording).run(IMAGE)["probabilities"].tobytes(),
    }
    put(guest, files)


def outcome(replayer, inputs, *faults):
    """The outputs, or None, and the attempts of a run from a GPU that has just been handed over."""
    replayer.disarm()
    replayer.preempt()
    for fault in faults:
        replayer.inject(fault)
    replayer.start(inputs)
    while not replayer.done:
        replayer.step()
    if replayer.stage.name != "FINISHED":
        return None, replayer.attempt
    return {name: array.tobytes() for name, array in replayer.result().items()}, replayer.attempt
