"""`record --picture --labels`, and `replay` on a photo or a folder of them."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import gpureplay
from gpureplay import InputError
from gpureplay_tui.inputs.labels import read_labels
from support.litert_models import Lite
from support.stack_models import make_model, node

COLOURS = ["red", "green", "blue"]
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.fixture
def record(cli):
    """Of a model that shows what it sees, and names its mean colour."""
    nodes = [node("ReduceMean", ["image", "axes"], ["y"], keepdims=0)]
    nodes.append(node("Identity", ["image"], ["seen"]))
    onnx.save(
        make_model(nodes, {"image": (1, 3, 8, 12)}, ["y", "seen"], {"axes": [2, 3]}), "m.onnx"
    )
    Path("colours.txt").write_text("\n".join(COLOURS))
    return lambda *options: cli("record", "m.onnx", "-o", "m.grp", *options)


def seen(cli, photo):
    assert cli("replay", "m.grp", "-i", photo, "-o", "seen=seen.npy").status == 0
    return np.load("seen.npy")[0].transpose(1, 2, 0)


def framed(name, size, border):
    """Green, in a red frame."""
    photo = Image.new("RGB", size, (255, 0, 0))
    photo.paste((0, 200, 0), (border[0], border[1], size[0] - border[0], size[1] - border[1]))
    photo.save(name, quality=98, subsampling=0)
    return name


def test_a_photo_of_any_size_is_cropped_normalised_and_named(cli, record):
    assert record("--picture", "imagenet", "--labels", "colours.txt").status == 0
    photo = framed("cat.jpg", (3000, 1000), (300, 0))
    expected = (np.array([0, 200, 0]) / 255 - MEAN) / DEVIATION
    np.testing.assert_allclose(seen(cli, photo), np.broadcast_to(expected, (8, 12, 3)), atol=0.03)
    done = cli("replay", "m.grp", "-i", photo)
    assert (done.err, done.out.splitlines()[1][:20]) == ("", "y [1x3]: green (1.46")
    top = json.loads(cli("replay", "m.grp", "-i", photo, "--json").out)["outputs"]["y"]["top"]
    assert [each["label"] for each in top] == ["green", "blue", "red"]
    assert "labels  red, green, blue" in cli("info", "m.grp").out


def test_a_stripped_recording_still_fits_and_names_a_photo(cli, record):
    assert record("--picture", "imagenet", "--labels", "colours.txt", "--strip").status == 0
    assert gpureplay.load("m.grp").symbols.tensors == ()
    assert "y [1x3]: green" in cli("replay", "m.grp", "-i", framed("a.jpg", (90, 30), (9, 0))).out


@pytest.mark.parametrize(
    ("settings", "corner", "middle"),
    [
        ("unit", [1, 0, 0], [0, 200 / 255, 0]),
        ("Signed, fit=pad", [-1, -1, -1], [-1, 400 / 255 - 1, -1]),
        ("mean=[100, 110, 120] std=1 order=BGR", [-100, -110, 135], [-100, 90, -120]),
    ],
)
def test_other_settings(cli, record, settings, corner, middle):
    assert record("--picture", settings).status == 0
    values = seen(cli, framed("tall.png", (400, 800), (100, 200)))
    np.testing.assert_allclose([values[0, 0], values[4, 6]], [corner, middle], rtol=0.08, atol=0.25)


def test_turned_deep_and_transparent_photos(cli, record):
    record("--picture", "unit")
    (turned := Image.Exif())[0x0112] = 6
    (photo := Image.new("L", (40, 20))).paste(255, (0, 0, 20, 20))
    photo.save("turned.jpg", exif=turned)
    Image.fromarray(np.full((5, 5), 32768, np.uint16)).save("deep.png")
    Image.new("RGBA", (9, 9), (255, 255, 255, 51)).save("faint.png")
    np.testing.assert_allclose(seen(cli, "turned.jpg")[[0, -1], 0, 0], [1, 0], atol=0.02)
    np.testing.assert_allclose(seen(cli, "deep.png"), 0.5, atol=0.01)
    np.testing.assert_allclose(seen(cli, "faint.png"), 0.2, atol=0.01)


def test_a_folder_gives_a_line_for_each_photo_and_skips_what_is_damaged(cli, record):
    record("--picture", "unit", "--labels", "colours.txt")
    (folder := Path("photos")).mkdir()
    for name, colour in (("b.JPG", "blue"), ("a.png", "red")):
        Image.new("RGB", (30, 20), colour).save(folder / name)
    (folder / "notes.txt").write_text("not a picture")
    done = cli("replay", "m.grp", "-i", "photos", "-o", "y=y.npy")
    lines = [line.split(" (")[0] for line in done.out.splitlines() if " y: " in line]
    assert (done.status, lines) == (0, ["a.png: y: red", "b.JPG: y: blue"])
    assert np.load("y.npy").argmax(axis=-1).tolist() == [[0], [2]]
    (folder / "0.jpg").write_bytes(b"\xff\xd8\xff\xe0")
    done = cli("replay", "m.grp", "-i", "image=photos", "--json")
    assert [Path(each["file"]).name for each in json.loads(done.out)["pictures"]] == [
        "a.png",
        "b.JPG",
    ]
    assert (done.status, "1 picture of 3 could not be read" in done.err) == (2, True)


def test_without_settings_a_photo_gets_a_note_or_advice(cli, record):
    record()
    assert (
        "record it with --picture"
        in cli("replay", "m.grp", "-i", framed("a.png", (12, 8), (1, 1))).err
    )
    assert (
        "record the model with --picture"
        in cli("replay", "m.grp", "-i", framed("b.png", (9, 9), (1, 1))).err
    )


def test_a_quantised_input_is_quantised_on_the_gpu(cli):
    lite, coding = Lite(), {"dtype": "int8", "scale": 1 / 64, "zero": -3}
    lite.add(
        "RESHAPE", [lite.input((1, 4, 4, 3), **coding), [16, 3]], results=[lite.tensor(**coding)]
    )
    Path("m.tflite").write_bytes(lite.pack())
    assert cli("record", "m.tflite", "-o", "m.grp", "--picture", "signed").status == 0
    Image.new("RGB", (50, 50), (255, 0, 191)).save("a.png")
    cli("replay", "m.grp", "-i", "a.png", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [[61, -67, 29]] * 16


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--picture", "imagenett"], "did you mean 'imagenet'"),
        (["--picture", "mean=1,2"], "1 or 3 number(s) for mean"),
        (["--picture", "std=0"], "positive number(s) for std"),
        (["--picture", "unit fit=squash"], "no fit 'squash'"),
        (["--picture", "unit,input=photo"], "cannot tell which input"),
        (["--labels", "m.onnx"], "holds no labels"),
        (
            ["--labels", "four.txt"],
            "there are 4 labels, but 'y' has 3 values to a row; is the first",
        ),
        (["--constant", "image=a"], "--constant takes NAME=NUMBER"),
        (["--state", "image=seen", "--per-layer"], "cannot be recorded by layer"),
        (["--labels", "colours.txt", "-o", "colours.txt"], "is an input"),
    ],
)
def test_wrong_options_are_named(record, options, message):
    Path("four.txt").write_text("Colours of mine\nred\ngreen\nblue")
    done = record(*options)
    assert (done.status, message in done.err, Path("m.grp").exists()) == (2, True, False), done.err


@pytest.mark.parametrize(
    "text",
    [
        "red\ngreen, or lime\nblue\n",
        '\ufeffLabel\r\n\r\nred\r\n"green, or lime"\r\nblue \r\n\r\n',
        "n01440764 red\nn01443537 green, or lime\nn01484850 blue",
        'index;name\n2;blue\n0;red\n1;"green, or lime"',
        "My colours\n1 red\n2 green, or lime\n3 blue",
        '["red", "green, or lime", "blue"]',
        '{"0": ["n1", "red"], "1": ["n2", "green, or lime"], "2": ["n3", "blue"]}',
        '{"model_type": "vit", "id2label": {"2": "blue", "0": "red", "1": "green, or lime"}}',
        "{0: 'red',\n 1: 'green, or lime',\n 2: 'blue'}",
    ],
)
def test_every_usual_spelling_of_labels(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels") == ["red", "green, or lime", "blue"]


def test_labels_that_are_digits_or_tokens_and_json_that_is_neither(tmp_path):
    for labels in (["0", "1", "2"], ["[PAD]", "a", "[SEP]"]):
        (tmp_path / "labels").write_text("\n".join(labels))
        assert read_labels(tmp_path / "labels") == labels
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    with pytest.raises(InputError, match="should list names"):
        read_labels(tmp_path / "config.json")
