"""What the normal world can and cannot do around a secure replay."""

import pytest

from gpureplay import RecordingError
from gpureplay.nano.export import verified_image
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.hosts.qemu import build
from gpureplay_emulator.hosts.qemu.initramfs import debian_modules
from gpureplay_emulator.hosts.qemu.ram import GPU_POOL, GPU_POOL_SIZE, PRIVATE_POOL, PRIVATE_SIZE
from support.guests import booted, outcome, put, put_client
from support.samples import IMAGE, clean_digits, output, sample

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tee")]

NORMAL_FLASH = 0x0400_0000


def pause_in_job(nano, job):
    nano.start(IMAGE)
    while nano.position <= nano.recording.jobs[job].start:
        nano.step()


@pytest.mark.parametrize("name", ["digits", "digits-v3d"])
def test_linux_reaches_neither_pages_nor_registers_until_it_gets_the_gpu_back_wiped(linux, name):
    recording = sample(name)
    with booted(recording, "tee") as nano:
        guest = nano.client.guest
        put_client(guest, linux, recording, "linux")
        put(guest, {"/gpunano.ko": build.replayer_module(linux, recording.chip)})
        assert guest.require("insmod /gpunano.ko && /linux-client run") == "done\n"

        pause_in_job(nano, 2)
        pools = {
            GPU_POOL: guest.ram.view(GPU_POOL, GPU_POOL_SIZE),
            PRIVATE_POOL: guest.ram.view(PRIVATE_POOL, PRIVATE_SIZE),
        }
        assert guest.shell(f"devmem {NORMAL_FLASH}")[0] == 0
        for start, pool in pools.items():
            secret = start + bytes(pool).index(IMAGE["image"].tobytes())
            assert guest.shell(f"devmem {secret}") == (135, "Bus error\n")
        assert guest.require("/linux-client no-gpu") == "done\n"
        assert guest.bus.refused
        assert (output(nano), nano.attempt) == outcome(EmulatedReplayer(recording), IMAGE)

        nano.client.hang_up()
        assert not any(bytes(pool).strip(b"\0") for pool in pools.values())
        pools[GPU_POOL][:6] = b"secret"
        assert nano.gpu.read_memory(GPU_POOL, 6) == bytes(6)
        assert guest.require("/linux-client run") == "done\n"


def test_panfrost_cannot_disturb_a_secure_replay_and_finds_the_gpu_after_a_yield(linux):
    with booted(sample("digits"), "tee") as nano:
        guest = nano.client.guest
        put(guest, {f"/{n}": data for n, data in debian_modules(linux, ["panfrost"]).items()})
        pause_in_job(nano, 2)
        guest.load_modules(debian_modules(linux, ["panfrost"]))
        assert "mali-g71" not in guest.require("dmesg")
        assert (output(nano), nano.attempt) == (clean_digits(), 1)
        nano.preempt()
        assert "mali-g71 id 0x60a0" in guest.require("rmmod panfrost; insmod /panfrost.ko; dmesg")


def test_a_changed_image_a_second_session_and_senseless_calls_are_refused(linux):
    with booted(sample("digits"), "tee") as nano:
        image, guest = verified_image(sample("digits")), nano.client.guest
        for offset in (8, 15, 100, len(image) // 2, len(image) - 1):
            changed = bytearray(image)
            changed[offset] ^= 1
            with pytest.raises(RecordingError, match="NANO_NOT_PINNED"):
                nano.client.load(changed)
            assert nano.client.call("RUN") == "BAD_CALL"
        nano.client.load(image)
        assert outcome(nano, IMAGE) == (clean_digits(), 1)
        put_client(guest, linux, sample("digits"), "optee")
        assert guest.require("/optee-client busy") == "done\n"
        nano.client.hang_up()
        assert guest.require("/optee-client senseless") == "done\n"
