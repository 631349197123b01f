"""Makes a model take a photo's bytes: how the photo is fitted, and how the GPU normalises it."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen

from gpureplay.errors import InputError
from gpureplay.recording.symbols import Fit, PictureSymbol
from gpureplay.text import format_shape, suggest
from gpureplay_emulator.stack.language.values import Float, Int
from gpureplay_emulator.stack.library.access import View
from gpureplay_emulator.stack.models.analysis import Analysis
from gpureplay_emulator.stack.models.graph import Value
from gpureplay_emulator.stack.models.inputs import Declared
from gpureplay_emulator.stack.models.operators.call import Call, implements
from gpureplay_emulator.stack.tensor import Tensor

PRESETS = {
    "imagenet": "mean=0.485,0.456,0.406 std=0.229,0.224,0.225 fit=crop keep=0.875",
    "signed": "mean=0.5 std=0.5",
    "unit": "mean=0 std=1",
    "raw": "mean=0 std=1 white=255",
}

_OPERATOR = "gpureplay.Normalise"
_KEYS = ("mean", "std", "white", "fit", "keep", "order", "input")
_OTHER_SPELLINGS = {"deviation": "std"}
_SEPARATORS = r"[\s,;:/\[\]()]+"


@frozen
class _Settings:
    words: Mapping[str, list[str]]

    @classmethod
    def parse(cls, text: str) -> "_Settings":
        """A preset, settings such as mean=0.5,0.5,0.5, or a preset and what differs from it."""
        preset, *rest = re.split(r"([A-Za-z]+)\s*=", text)
        if (name := re.sub(_SEPARATORS, "", preset).lower()) and name not in PRESETS:
            raise InputError(f"--picture has no preset '{name}'; {suggest(name, PRESETS)}")
        words = dict(cls.parse(PRESETS[name]).words) if name else {}
        for spelled, value in zip(rest[::2], rest[1::2], strict=True):
            if (key := _OTHER_SPELLINGS.get(spelled.lower(), spelled.lower())) not in _KEYS:
                raise InputError(f"--picture has no setting '{key}'; {suggest(key, _KEYS)}")
            words[key] = (
                [value.strip(" ,;")]
                if key == "input"
                else re.sub(_SEPARATORS, " ", value).lower().split()
            )
        if not words:
            raise InputError(
                f"--picture takes one of {', '.join(PRESETS)}, or settings such as mean=0.5,std=0.5"
            )
        return cls(words)

    def numbers(self, key: str, default: float, counts: Sequence[int] = (1,)) -> list[float]:
        given = self.words.get(key, [str(default)])
        try:
            numbers = [float(word) for word in given]
        except ValueError:
            numbers = []
        if len(numbers) not in counts or not all(
            math.isfinite(n) and (key == "mean" or n > 0) for n in numbers
        ):
            wanted = " or ".join(map(str, sorted(set(counts)))) + (
                "" if key == "mean" else " positive"
            )
            raise InputError(
                f"--picture takes {wanted} number(s) for {key}, not '{','.join(given)}'"
            )
        return numbers

    def choice(self, key: str, choices: Sequence[str]) -> str:
        if (given := ",".join(self.words.get(key, choices[:1]))) not in choices:
            raise InputError(f"--picture has no {key} '{given}'; {suggest(given, choices)}")
        return given


def _colour_axis(value: Value | None) -> int | None:
    if not isinstance(value, Tensor) or value.shape[:-3] not in ((), (1,)) or len(value.shape) < 3:
        return None
    return next((axis for count in (3, 1) for axis in (-3, -1) if value.shape[axis] == count), None)


def add_picture(
    analysis: Analysis, inputs: Sequence[Declared], text: str
) -> tuple[PictureSymbol, str] | None:
    """Give an input's name to a tensor of bytes. Also return the name of what the model sees."""
    settings, values = _Settings.parse(text), analysis.values
    named = [each for each in inputs if each.name in settings.words.get("input", [each.name])]
    if any(each.name in analysis.unknown for each in named):
        return None
    pictures = [each for each in named if _colour_axis(values[each.name])]
    if len(pictures) != 1:
        shapes = ", ".join(
            f"'{each.name}' is {format_shape(values[each.name].shape)}" for each in inputs
        )
        advice = (
            "say which with input=NAME"
            if pictures
            else "it needs one like 1x3x224x224 or 1x224x224x3"
        )
        raise InputError(f"--picture cannot tell which input is the picture ({shapes}); {advice}")
    (declared,), name = pictures, pictures[0].name
    shape, first = values[name].shape, _colour_axis(values[name]) == -3
    channels, size = (shape[-3], shape[-2:]) if first else (shape[-1], shape[-3:-1])

    mean, deviation = (
        np.array(settings.numbers(key, n, (1, channels))) for key, n in (("mean", 0), ("std", 1))
    )
    is_real = "float" in declared.dtype or declared.quantisation is not None
    (white,) = settings.numbers("white", 255 if max(*mean, *deviation) > 1 or not is_real else 1)
    (keep,) = settings.numbers("keep", 1)
    if not 0.01 <= keep <= 1:
        raise InputError(f"--picture can keep from 0.01 to 1 of the photo, not {keep:g}")
    factors = np.array(np.broadcast_arrays(white / 255 / deviation, -mean / deviation), np.float32)
    if not is_real and (declared.dtype != "uint8" or (factors.T != (1, 0)).any()):
        raise InputError(
            f"'{name}' takes {declared.dtype} values, which cannot be normalised; try --picture raw"
        )

    values[name] = Tensor(0, (*shape[:-3], *size, channels), "uint8")
    operands = [
        analysis.constant(f"{name}_{role}", a)
        for role, a in zip(("scale", "shift"), factors, strict=True)
    ]
    result, flipped = (
        analysis.fresh(f"{name}_normalised"),
        settings.choice("order", ("rgb", "bgr")) == "bgr",
    )
    dtype = "float32" if declared.quantisation else declared.dtype
    analysis.make(
        "normalise",
        _OPERATOR,
        [name, *operands],
        [result],
        first=first,
        flipped=flipped,
        dtype=dtype,
    )
    if declared.quantisation:
        arrays = map(np.array, declared.quantisation, ("float32", declared.dtype))
        operands = [result, *(analysis.constant(f"{name}_quantisation", array) for array in arrays)]
        analysis.make(
            "quantise", "QuantizeLinear", operands, [result := analysis.fresh(f"{name}_quantised")]
        )
    fit = Fit(settings.choice("fit", list(Fit)))
    return PictureSymbol(name, fit, keep if fit is Fit.CROP else 1.0, text), result


def _normalise(sample: Int, scale: Float, shift: Float, is_real: bool) -> Float | Int:
    return sample.to_float() * scale + shift if is_real else sample


@implements(_OPERATOR)
def _from_bytes(call: Call) -> Tensor:
    photo, *factors = call.tensors()
    rank, dtype = len(photo.shape), call.attribute("dtype")
    colours = range(photo.shape[-1])[:: -1 if call.attribute("flipped") else 1]
    views = [
        View.of(photo).slice(rank - 1, colours),
        *(View.of(f).broadcast(photo.shape) for f in factors),
    ]
    order = (
        [*range(rank - 3), rank - 1, rank - 3, rank - 2] if call.attribute("first") else range(rank)
    )
    return call.apply(
        _normalise,
        *(view.transpose(order) for view in views),
        settings=(dtype != "uint8",),
        dtype=dtype,
    )
