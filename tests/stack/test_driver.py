import numpy as np
import pytest

from gpureplay import InputError
from gpureplay.families.mali.registers import REGISTERS
from gpureplay.recording.actions import Write
from gpureplay_emulator import create_device
from gpureplay_emulator.stack import Context, GpuError, KernelError


def step(thread, x, amount):
    x[thread.x] = x[thread.x] * 2 + amount


def tuning_on(chip):
    device = create_device(chip)
    Context(device, chip)
    offsets = map(REGISTERS.offset, ("JM_CONFIG", "COHERENCY_ENABLE"))
    return [Write(offset, device.read_register(offset)) for offset in offsets]


@pytest.mark.parametrize(
    ("chip", "config"), [("mali-g71-mp8", 4), ("mali-g52-mp2", 0xF_0000), ("mali-g31-mp2", 0)]
)
def test_the_mali_driver_tunes_each_chip_as_linux_does(chip, config):
    assert [write.value for write in tuning_on(chip)] == [config, 31]


def test_the_real_g71_was_tuned_the_same(real_recording):
    assert set(tuning_on("mali-g71-mp8")) <= set(real_recording("mnist").actions)


def test_launches_queue_without_waiting_and_run_in_order():
    device = create_device()
    gpu = Context(device)
    x = gpu.tensor(np.zeros(3000))
    for amount in range(8):
        gpu.launch(step, 3000, x, float(amount))
    assert device.slots[1].active
    assert device.slots[1].queued
    assert set(gpu.read(x).tolist()) == {sum(n * 2 ** (7 - n) for n in range(8))}
    assert not device.slots[1].active


def test_captured_launches_are_one_job_that_can_run_again():
    names = []
    gpu = Context(create_device(), on_job=names.append)
    x = gpu.tensor([0.0])
    with gpu.capture("twice") as commands:
        gpu.launch(step, 1, x, 1.0)
        gpu.launch(step, 1, x, 0.0)
        with pytest.raises(InputError, match="have not run yet"):
            gpu.read(x)
    assert gpu.read(x)[0] == 0
    gpu.submit(commands)
    gpu.submit(commands)
    assert (gpu.read(x)[0], names) == (10, ["twice", "twice"])


def test_a_store_to_a_constant_is_a_page_fault(gpu):
    x = gpu.tensor([1.0], writable=False)
    gpu.launch(step, 1, x, 1.0)
    for _ in range(2):
        with pytest.raises(GpuError, match=f"(page fault writing|MMU fault at) {x.address:#x}"):
            gpu.read(x)


def test_a_job_that_never_ends_times_out():
    device = create_device()
    gpu = Context(device)
    gpu.launch(step, 1, gpu.empty(1), 1.0)
    device.slots[1].stall()
    with pytest.raises(GpuError, match="still running"):
        gpu.wait()


def test_closing_gives_every_page_back():
    device = create_device()
    with Context(device) as gpu:
        x = gpu.tensor(np.ones(1 << 20))
    assert len(device.allocate_pages(device.ram.size // 4096)) == device.ram.size // 4096
    with pytest.raises(GpuError, match="closed"):
        gpu.read(x)


def test_wrong_calls_say_what_is_wrong(gpu):
    with pytest.raises(InputError, match="tensor of 4 cannot take float64 values of 3"):
        gpu.write(gpu.empty(4), np.zeros(3))
    with pytest.raises(InputError, match="float32, not float64"):
        gpu.empty(4, "float64")
    with pytest.raises(KernelError, match="not ndarray"):
        gpu.launch(step, 1, np.zeros(1), 1.0)
    with pytest.raises(KernelError, match="must be hashable"):
        gpu.launch(step, 1, gpu.empty(1), amount=[1])
    with pytest.raises(KernelError, match="too many threads"):
        gpu.launch(step, (1 << 16, 1 << 16), gpu.empty(1), 1.0)
    with pytest.raises(GpuError, match="out of GPU memory"):
        gpu.empty(1 << 30)
