"""One matrix product, from our own compiler on the emulator, beside Oclgrind and PoCL.

Those two are optional: Debian's oclgrind and pocl-opencl-icd, and pyopencl.
"""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
from common import median_seconds, print_table

from gpureplay_emulator import create_device
from gpureplay_emulator.stack import Context

SIZE, LARGE = 256, 1024

OPENCL = """
kernel void product(global const float4 *a, global const float4 *b, global float4 *c, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float4 sum[4] = {0, 0, 0, 0};
    for (int k = 0; k < n; k++) {
        float4 b0 = b[4 * k * n + x], b1 = b[(4 * k + 1) * n + x];
        float4 b2 = b[(4 * k + 2) * n + x], b3 = b[(4 * k + 3) * n + x];
        #pragma unroll
        for (int i = 0; i < 4; i++) {
            float4 row = a[(4 * y + i) * n + k];
            sum[i] = fma(row.w, b3, fma(row.z, b2, fma(row.y, b1, fma(row.x, b0, sum[i]))));
        }
    }
    for (int i = 0; i < 4; i++) c[(4 * y + i) * n + x] = sum[i];
}
"""


def product(thread, a, b, c, *, size):
    """The same kernel: each thread computes a tile of 4x4, from loads of four floats."""
    sums = [[thread.variable(0.0) for _ in range(4)] for _ in range(4)]
    for k in thread.range(0, size, 4):
        rows_of_b = [b.load((k + j) * size + 4 * thread.x, 4) for j in range(4)]
        for i, totals in enumerate(sums):
            row = a.load((4 * thread.y + i) * size + k, 4)
            for factor, row_of_b in zip(row, rows_of_b, strict=True):
                for total, element in zip(totals, row_of_b, strict=True):
                    total.value += factor * element
    for i, totals in enumerate(sums):
        c.store((4 * thread.y + i) * size + 4 * thread.x, [total.value for total in totals])


def gflops(prepare, size):
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    run = prepare(a, b, size)
    np.testing.assert_allclose(run(), a @ b, atol=1e-3)
    return 2 * size**3 / median_seconds(run, 5) / 1e9


def on_emulator(a, b, size):
    gpu = Context(create_device(executor="compiler"))
    tensors = gpu.tensor(a), gpu.tensor(b), gpu.empty((size, size))

    def run():
        gpu.launch(product, (size // 4, size // 4), *tensors, size=size)
        return gpu.read(tensors[2])

    return run


def on_opencl(a, b, size):
    import pyopencl as cl
    from pyopencl.array import to_device

    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    kernel = cl.Program(queue.context, OPENCL).build().product
    arrays = [to_device(queue, x) for x in (a, b, np.zeros_like(a))]

    def run():
        kernel(queue, (size // 4,) * 2, None, *(x.data for x in arrays), np.int32(size // 4))
        return arrays[2].get()

    return run


def in_opencl_process(size, *wrapper):
    if not find_spec("pyopencl") or not all(map(shutil.which, wrapper)):
        return None
    run = subprocess.run([*wrapper, sys.executable, __file__, str(size)], capture_output=True)
    return None if run.returncode else float(run.stdout)


def main():
    speeds = {
        f"gpureplay, {SIZE}": gflops(on_emulator, SIZE),
        f"PoCL, {SIZE}": in_opencl_process(SIZE),
        f"Oclgrind, {SIZE}": (base := in_opencl_process(SIZE, "oclgrind")),
        f"gpureplay, {LARGE}": gflops(on_emulator, LARGE),
        f"PoCL, {LARGE}": in_opencl_process(LARGE),
    }
    rows = [
        (name, f"{x:.3g}" if x else "not installed", f"{x / base:,.0f}" if x and base else "")
        for name, x in speeds.items()
    ]
    print_table("Square matrix product, by size", ("", "GFLOP/s", "times Oclgrind"), rows)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(gflops(on_opencl, int(sys.argv[1])))
    else:
        main()
