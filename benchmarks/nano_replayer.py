"""The C replayer's size in each deployment, and what running it in the emulator costs.

The kernel's rows need `gpureplay setup linux`, and the TEE's `gpureplay setup tee`.
"""

import hashlib
import io
from functools import partial

from common import GPUREPLAY, print_table, real_network, run_process, seconds
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from filelock import FileLock

from gpureplay.families import CHIPS, DEFAULT_CHIP
from gpureplay.nano.export import sources, verified_image
from gpureplay.text import format_size
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.nano import NanoReplayer
from gpureplay_emulator.hosts.nano import build
from gpureplay_emulator.hosts.qemu import tee
from gpureplay_emulator.hosts.qemu.build import replayer_module
from gpureplay_emulator.hosts.qemu.installation import find_folder, find_linux, is_set_up

PIN = hashlib.sha256().hexdigest()


def size(*binaries):
    sections = (s for binary in binaries for s in ELFFile(io.BytesIO(binary)).iter_sections())
    return f"{sum(s['sh_size'] for s in sections if s['sh_flags'] & SH_FLAGS.SHF_ALLOC):,}"


def in_a_process(chip):
    flags = ["-target", "aarch64-linux-gnu", "-Oz", "-Xclang", "-Oz", "-shared", "-fPIC"]
    return build.compile_core(sources(chip, PIN), [*flags, "ports/service.c", "ports/hosted.c"])


def in_the_tee(chip):
    folder = find_folder("tee")
    with FileLock(folder / "lock"):
        tee.build_optee(find_linux(), folder, chip, PIN)
        built = folder / "optee/out"
        ours = [path.read_bytes() for path in built.glob("gpunano/ports/optee/*.o")]
        whole = f"{(built / 'core/tee-pager_v2.bin').stat().st_size:,}"
    return {"tee": size(*ours), "  all of OP-TEE's image with it": whole}


def sizes(chip):
    generated = ("nano_config.h", "parts/tables.c")
    written = [
        t for name, t in sources(chip).items() if not name.startswith(("ports/", *generated))
    ]
    lines = sum(text.count("\n") for text in written)
    core, pinned = (
        build.compile_core(sources(chip, pin), [*build.AARCH64, "-c"]) for pin in (None, PIN)
    )
    rows = {
        "lines of the core": f"{lines:,}",
        "the core": size(core),
        "  with a pin, as are the rest": size(pinned),
        "hosted": size(in_a_process(chip)),
        "baremetal, with its stack": size(build.firmware(chip, PIN)),
    }
    if is_set_up("linux"):
        rows["kernel"] = size(replayer_module(find_linux(), chip, PIN))
    return rows | (in_the_tee(chip) if is_set_up("tee") else {})


def first_result(deployment):
    """Of the sample `digits`, once the deployment has been built."""
    command = [*GPUREPLAY, "replay", "digits", "--nano", deployment]
    return deployment, f"{min(run_process(command)[0] for _ in range(2)):.1f}"


def times(name):
    recording, weights, inputs = real_network(name)
    kinds = [
        EmulatedReplayer,
        *(partial(NanoReplayer, deployment=d) for d in ("hosted", "baremetal")),
    ]
    # The better of two, since the first may have to compile shaders or the replayer.
    taken = [
        min(seconds(lambda k=k: k(recording, weights).run(inputs)) for _ in range(2)) for k in kinds
    ]
    return name, format_size(len(verified_image(recording))), *(f"{t:.2f}" for t in taken)


def main():
    chips = DEFAULT_CHIP, "v3d-4.2"
    columns = [sizes(CHIPS[chip]) for chip in chips]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table("The C replayer for AArch64, in bytes", ["", *chips], rows)
    guests = [name for name, setup in (("kernel", "linux"), ("tee", "tee")) if is_set_up(setup)]
    rows = map(first_result, ["hosted", "baremetal", *guests])
    print_table("gpureplay replay digits, from start to end", ["--nano", "host seconds"], rows)
    header = ["network", "image", "Python", "hosted", "baremetal"]
    print_table("Setup and one run, in host seconds", header, map(times, ("mnist", "mobilenet")))


if __name__ == "__main__":
    main()
