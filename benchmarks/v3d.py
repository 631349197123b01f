"""A 1024x1024 matrix product on the emulated V3D, beside a real Raspberry Pi 4."""

import numpy as np
from common import median_seconds, print_table, seconds

from gpureplay_emulator import create_device
from gpureplay_emulator.stack import Context
from gpureplay_emulator.stack.library.matmul import matmul

CHIP, SIZE = "v3d-4.2", 1024
OPERATIONS = 2 * SIZE**3
PI_4_SECONDS = 0.5546
"""For py-videocore6's sgemm example, as its README gives it."""


def measure(threads):
    """The host's seconds for the first product and for a later one, and the GPU's own."""
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    device = create_device(CHIP, threads=threads)
    with Context(device, CHIP) as gpu:
        with gpu.capture("product") as commands:
            product = matmul(gpu, gpu.tensor(a), gpu.tensor(b))

        def run():
            gpu.submit(commands)
            gpu.wait()

        first, began = seconds(run), device.now_ns()
        later = median_seconds(run, 5)
        np.testing.assert_allclose(gpu.read(product), a @ b, atol=1e-3)
        return first, later, (device.now_ns() - began) / 5e9


def main():
    first, on_all, modelled = measure(None)
    times = {
        "emulator, every core, first run": first,
        "emulator, every core": on_all,
        "emulator, one core": measure(1)[1],
        "the emulated GPU's own clock": modelled,
        "Raspberry Pi 4, published": PI_4_SECONDS,
    }
    rows = [(name, f"{s:.3f}", f"{OPERATIONS / s / 1e9:.1f}") for name, s in times.items()]
    print_table(f"Matrix product of {SIZE}x{SIZE} on the V3D", ("", "seconds", "GFLOP/s"), rows)


if __name__ == "__main__":
    main()
