"""The shader cache and Ctrl+C, as whole processes meet them."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path
from types import ModuleType

import pytest

from gpureplay import InputError
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.shader.builder import Builder
from gpureplay_emulator.shader.cache import ShaderCache
from gpureplay_emulator.shader.source import Origin
from support import ir_programs
from support.bench import Bench
from support.samples import sample

PRELUDE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from contextlib import nullcontext
from gpureplay_emulator.shader.cache import compile_watcher
from support.bench import Bench, per_thread
compile_watcher.set(lambda: nullcontext(print("compiling", flush=True)))
"""
COMPILING = ["compiling"] * 2  # For single threads, and for gangs.
SQUARES = PRELUDE + "print(per_thread('*IMUL.i32 r4, r0, r0', [[3], [5]])[:, 0])"
ENDLESS = f"""{PRELUDE}
bench = Bench()
bench.load("top: clause\\n+LOAD.i32 @r0, u0.w0, u0.w1\\nclause\\n+JUMP top", groups=(9999, 1, 1))
bench.submit()
bench.gpu.sleep(1_000_000)
print("running", flush=True)
bench.finish(10**15)
"""


def environment(cache, executor="compiler"):
    return os.environ | {"GPUREPLAY_CACHE": str(cache), "GPUREPLAY_EXECUTOR": executor}


def squares(cache, executor="compiler"):
    run = subprocess.run(
        [sys.executable, "-c", SQUARES],
        env=environment(cache, executor),
        capture_output=True,
        text=True,
        check=True,
    )
    assert not run.stderr
    return run.stdout.splitlines()


def test_the_cache_spares_a_second_compilation_and_mends_itself(tmp_path):
    assert squares(tmp_path) == [*COMPILING, "[ 9 25]"]
    assert squares(tmp_path) == ["[ 9 25]"]
    files = list(tmp_path.glob("*/*"))
    assert (len(files), {path.suffix for path in files}) == (8, {".ir", ".o"})
    for path in files:
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.write_bytes(data)
    assert squares(tmp_path) == [*COMPILING, "[ 9 25]"]
    assert squares(tmp_path) == ["[ 9 25]"]


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    (tmp_path / "file").touch()  # Permissions would not stop root.
    assert squares(tmp_path / "file" / "cache") == [*COMPILING, "[ 9 25]"]


def test_a_short_job_is_not_worth_compiling(tmp_path):
    assert squares(tmp_path, "auto") == ["[ 9 25]"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_an_endless_compiled_shader(tmp_path):
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    with subprocess.Popen(
        [sys.executable, "-c", restore + ENDLESS],
        env=environment(tmp_path),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            lines = [process.stdout.readline() for _ in range(3)]
            assert lines == ["compiling\n", "compiling\n", "running\n"]
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()


def test_an_unknown_cpu_is_named():
    with pytest.raises(InputError, match="cannot run code for the CPU 'z80'; choose from host"):
        Bench(executor="compiler", shaders=ShaderCache("Z80")).run("clause end\n*NOP")


def test_a_shader_belongs_to_its_lifter_and_its_version(tmp_path):
    def lifted_by(name, source):
        (folder := Path(tempfile.mkdtemp(dir=tmp_path))).joinpath("lifter.py").write_text(source)
        lifts = []
        program = ir_programs.one_block(Builder())
        (package := ModuleType(name)).__path__ = [folder]
        ShaderCache().find(Origin(name, (package,)), b"", lambda: (program, not lifts.append(1)))
        return bool(lifts)

    calls = ("one", "a"), ("one", "a"), ("one", "b"), ("two", "a")
    assert [lifted_by(*call) for call in calls] == [True, False, True, True]


@pytest.mark.parametrize("name", ["digits", "digits-v3d"])
def test_a_dropped_gpu_leaves_neither_memory_nor_threads(name):
    for cache in [ShaderCache(), ShaderCache()]:  # The second finds all on disk. Both live on.
        others = set(threading.enumerate())
        replayer = EmulatedReplayer(sample(name), executor="compiler", threads=2, shaders=cache)
        replayer.run()
        ram, helpers = weakref.ref(replayer.gpu.ram), set(threading.enumerate()) - others
        del replayer
        gc.collect()
        for helper in helpers:
            helper.join(timeout=60)
        assert ram() is None
        assert [helper.is_alive() for helper in helpers] == [False]


def test_a_host_thread_that_turns_up_after_its_gpu_is_gone_finds_its_code(tmp_path):
    script = f"""{PRELUDE}
import gc
from gpureplay_emulator.shader.host_threads import HostThreads
from support.samples import sample
from gpureplay_emulator import EmulatedReplayer
late = []
HostThreads.call_on_others = lambda self, count, function: late.append(function)
EmulatedReplayer(sample("digits-v3d"), threads=2).run()
gc.collect()
assert late
for function in late:
    function()
"""
    subprocess.run([sys.executable, "-c", script], env=environment(tmp_path), check=True)
