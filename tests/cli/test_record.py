import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from support.fake_programs import FakeKernel
from support.stack_models import make_model, node, noise, reference, small_cnn

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)


@pytest.fixture
def expected(cli):
    """Writes cnn.onnx and cat.png, and gives ONNX Runtime's answer for them."""
    onnx.save(small_cnn(), "cnn.onnx")
    Image.fromarray(PIXELS).save("cat.png")
    image = (PIXELS.transpose(2, 0, 1)[None] / 255).astype(np.float32)
    return reference(small_cnn(), {"image": image})["y"]


def saved(name):
    with np.load("out.npz") as outputs:
        return outputs[name]


def test_a_model_replays_on_a_picture_without_the_stack(cli, expected):
    assert cli("record", "cnn.onnx", "-o", "cnn.grp").out.startswith("wrote cnn.grp: 5 jobs")
    program = (
        "import atexit, sys\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        "from gpureplay_tui.cli.main import main\n"
        "main()"
    )
    arguments = ["replay", "cnn.grp", "-i", "image=cat.png", "-o", "out.npz"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True
    )
    assert f"y [1x5]: top classes {expected.argmax()} (" in done.stdout
    np.testing.assert_allclose(saved("y"), expected, atol=1e-5)
    modules = done.stderr.split()
    assert "gpureplay.replayer" in modules
    assert [name for name in modules if name.startswith(("onnx", "gpureplay_emulator.stack"))] == []


def test_layers_chain_to_the_same_answer(cli, expected):
    done = cli("record", "cnn.onnx", "-o", "cnn.grp", "--per-layer")
    assert done.out.endswith("gpureplay replay cnn-*.grp\n")
    layers = sorted(Path().glob("cnn-*.grp"))
    assert len(layers) == 5
    assert cli("replay", *layers, "-i", "image=cat.png", "-o", "out.npz").status == 0
    np.testing.assert_allclose(saved("y"), expected, atol=1e-5)


def test_layers_left_from_another_model_are_pointed_out(cli):
    onnx.save(make_model([node("Exp", ["x"], ["y"])], {"x": (2,)}), "m.onnx")
    shutil.copy("a.grp", "m[1]-007.grp")
    done = cli("record", "m.onnx", "-o", "m[1].grp", "--per-layer")
    assert (done.status, Path("m[1]-000.grp").exists()) == (0, True)
    assert "also matches m[1]-007.grp" in done.err


@pytest.mark.parametrize("shape", ["x=2x3", "x=2X3", "x=[2, 3]"])
def test_a_dynamic_shape_is_fixed_and_other_types_convert(cli, shape):
    nodes = [node("Mul", ["x", "w"], ["y"])]
    onnx.save(make_model(nodes, {"x": ("batch", 3)}, weights={"w": noise(3)}), "m.onnx")
    assert cli("record", "m.onnx", "-o", "m.grp", "--shape", shape).status == 0
    x = np.array([[1, 2, 3], [4, 5, 6]])
    Path("x.csv").write_text("1,2,3\n4,5,6\n")
    np.save("whole.npy", x)
    np.savez("double.npz", x=x.astype(np.float64))
    for given in ("x=x.csv", "x=whole.npy", "double.npz"):
        assert cli("replay", "m.grp", "-i", given, "-o", "out.npz").status == 0
        np.testing.assert_array_equal(saved("y"), x.astype(np.float32) * noise(3), strict=True)


@pytest.mark.parametrize(
    ("arguments", "status", "causes"),
    [
        ("m.onnx -o m.grp", 3, ["--shape x=1x3", "node 'wave' (NonZero)"]),
        ("m.onnx -o m.grp --shape 1x3", 2, ["NAME=1x3x224x224"]),
        ("m.onnx -o m.grp --shape x=0x3", 2, ["positive sizes"]),
        ("m.onnx -o m.grp --shape x=1x3 --shape x=2x3", 2, ["two shapes"]),
        ("m.onnx -o m.grp --gpu voodoo", 2, ["unknown GPU"]),
        ("m.onnx -o ./m.onnx", 2, ["the model itself"]),
        ("m.onnx -o nowhere/m.grp", 2, ["does not exist"]),
        ("a.grp -o m.grp", 3, ["not an ONNX or LiteRT model"]),
        ("missing.onnx -o m.grp", 2, ["cannot read missing.onnx"]),
    ],
)
def test_a_refusal_names_its_causes_and_writes_nothing(cli, arguments, status, causes):
    onnx.save(make_model([node("NonZero", ["x"], ["y"], "wave")], {"x": ("n", 3)}), "m.onnx")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = cli("record", *arguments.split())
    assert done.status == status
    assert [cause for cause in causes if cause not in done.err] == []
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("sample", "summary"),
    [
        ("vecadd", "values 0 101 202 303"),
        ("branchy", "values 0 1 7 2 5 8 16 3"),
        ("digits", "top classes 3 ("),
        ("digits-train", "loss [1]: 2.3025"),
    ],
)
def test_a_sample_says_something_useful_without_flags(cli, sample, summary):
    done = cli("replay", sample)
    assert (done.status, done.err) == (0, "")
    assert summary in done.out


def doubles(gpu, x="x.npy", y="y.npy"):
    def twice(thread, x):
        x[thread.x] *= 2.0

    gpu.launch(twice, 4, x := gpu.tensor(np.load(x)))
    np.save(y, gpu.read(x))
    return 0 if y != "y.npy" else 7


@pytest.fixture
def program(cli, monkeypatch):
    np.save("x.npy", np.arange(4, dtype=np.float32))
    return FakeKernel(monkeypatch, doubles)


@pytest.mark.usefixtures("program")
def test_a_program_is_recorded_or_captured(cli):
    command = "record -o p.grp -i x=x.npy --output y -- /home/me/program {x} {y}"
    assert cli(*command.split()).out.startswith("wrote p.grp: 1 job")
    assert cli("info", "p.grp").out.startswith("program {x} {y}\n")
    assert "y [4]: 0 2 4 6" in cli("replay", "p.grp").out
    done = cli("record", "-o", "c.grp", "--", "program")
    assert done.err.startswith("note: the program exits with status 7")
    assert cli("replay", "c.grp").out.startswith("ok: 1 job")


@pytest.mark.usefixtures("expected")
@pytest.mark.parametrize("words", ["cnn.onnx --output m.grp", "-o m.grp -- cnn.onnx"])
def test_a_model_is_told_from_a_program(cli, words):
    assert cli("record", *words.split()).out.startswith("wrote m.grp: 5 jobs")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o p.grp program argument", "put -- before a program"),
        ("-o p.grp -i x=x.npy program", "needs -- before it"),
        ("-o p.grp --per-layer -- program", "is for a model"),
        ("--output p.grp -- program", "Missing option '-o'"),
        ("-o p.grp -i x.npy --output y -- program", "takes NAME=FILE"),
        ("-o p.grp -i x=x.npy -i x=x.npy --output y -- program", "supplied twice"),
        ("-o x.npy -i x=x.npy --output y -- program {x} {y}", "would be lost"),
        ("-o x.npy -- program x.npy", "would be lost"),
    ],
)
def test_wrong_usage_is_refused_before_the_program_runs(cli, program, words, message):
    done = cli("record", *words.split())
    assert (done.status, message in done.err, program.runs) == (2, True, 0)
