"""/dev/gpunano, as a program in the guest finds it."""

import re

import pytest

from gpureplay.replayer.events import Event
from support.guests import booted, outcome, put_client
from support.samples import IMAGE, sample

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def nano(linux):
    with booted(sample("digits"), "kernel") as nano:
        put_client(nano.client.guest, linux, sample("digits"), "linux")
        yield nano


def assert_unharmed(guest):
    assert not re.search("Oops|WARNING|BUG|Call trace", guest.require("dmesg"))


@pytest.mark.parametrize("mode", ["senseless", "ioctls", "signal", "share"])
def test_a_client_gets_errors_yields_and_takes_turns(nano, mode):
    assert nano.client.guest.shell(f"/linux-client {mode}") == (0, "done\n")
    assert_unharmed(nano.client.guest)


def test_a_gpu_that_will_not_reset_keeps_others_out_until_it_does(nano):
    nano.disarm()
    nano.inject("reset-stuck@job=1,hard=1")
    nano.start(IMAGE)
    while nano.step() is not Event.DIVERGED:
        pass
    assert "NANO_FINISHED" in nano.client.guest.require("/linux-client run")
    assert nano.client.guest.require("/linux-client run") == "done\n"
    assert outcome(nano, IMAGE)[1] == 1


@pytest.mark.parametrize("name", ["digits", "digits-v3d"])
def test_it_takes_interrupts_and_unloads_once_nobody_has_it_open(linux, name):
    with booted(sample(name), "kernel") as nano:
        guest = nano.client.guest
        put_client(guest, linux, sample(name), "linux")
        nano.run(IMAGE)
        taken = re.findall(r": +(\d+) .*gpunano", guest.require("cat /proc/interrupts"))
        assert max(map(int, taken)) >= len(sample(name).jobs)
        assert guest.shell("rmmod gpunano")[0]
        nano.client.hang_up()
        assert "gpunano" not in guest.require(
            "rmmod gpunano && cat /proc/interrupts /proc/vmallocinfo /proc/misc"
        )
        assert guest.require("insmod /gpunano.ko && /linux-client run && rmmod gpunano") == "done\n"
        assert_unharmed(guest)
