"""A model's inputs: what the file declares, and what the user makes of that."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from gpureplay.errors import InputError
from gpureplay.replayer.arrays import Array, convert
from gpureplay.text import format_shape, suggest
from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.models.graph import Value
from gpureplay_emulator.stack.models.operators.call import check_size
from gpureplay_emulator.stack.tensor import Shape, Tensor, sizes_of


@frozen
class Declared:
    name: str
    dtype: str
    sizes: tuple[int | str, ...] | None
    """A dynamic one has its name, or a question mark. None if even the rank is open."""
    usual: Shape | None = None
    """The shape that it has unless the user gives another."""
    quantisation: tuple[float, int] | None = None

    @property
    def text(self) -> str:
        return "?" if self.sizes is None else "x".join(map(str, self.sizes)) or "scalar"


def matches(pattern: str, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """The names that fit, each with the part that the pattern's one asterisk stands for."""
    before, star, after = pattern.partition("*")
    if pattern in names or not star:
        return iter([(pattern, "")] if pattern in names else [])
    fit = re.compile(f"{re.escape(before)}(.*){re.escape(after)}", re.DOTALL)
    return ((name, found[1]) for name in names if (found := fit.fullmatch(name)))


def fixed_shapes(inputs: Sequence[Declared], given: Mapping[str, int | Shape]) -> dict[str, Shape]:
    """A key names some inputs, or a dynamic size. What one input fixes holds for the others too."""
    by_name, shapes, named = {each.name: each for each in inputs}, {}, dict[int | str, int]()
    open_sizes = {size for each in inputs for size in each.sizes or () if isinstance(size, str)} - {
        "?"
    }
    for key, value in sorted(
        given.items(), key=lambda item: (item[0] in by_name, item[0] in open_sizes)
    ):
        shape, found = sizes_of(value), [name for name, _ in matches(key, by_name)]
        if min(shape, default=1) < 1:
            raise InputError(f"the shape of '{key}' needs sizes of at least 1")
        if not found and (key not in open_sizes or len(shape) != 1):
            raise InputError(
                f"the model has no input '{key}'; {suggest(key, [*by_name, *sorted(open_sizes)])}"
            )
        named |= {} if found else {key: shape[0]}
        for declared in (by_name[name] for name in found):
            pairs = list(zip(declared.sizes or (), shape, strict=False))
            wrong_rank = declared.sizes is not None and len(declared.sizes) != len(shape)
            if wrong_rank or any(isinstance(size, int) and size != n for size, n in pairs):
                raise InputError(
                    f"'{declared.name}' has the shape {declared.text}, "
                    f"which {format_shape(shape)} does not fit"
                )
            shapes[declared.name] = shape
            named = {size: n for size, n in pairs if size in open_sizes} | named
    for each in inputs:
        sizes = [named.get(size, size) for size in each.sizes or ()]
        if each.sizes is not None and all(isinstance(size, int) for size in sizes):
            shapes.setdefault(each.name, tuple(map(int, sizes)))
        elif each.usual is not None:
            shapes.setdefault(each.name, each.usual)
    return shapes


def pinned(
    inputs: Sequence[Declared], shapes: Mapping[str, Shape], given: Mapping[str, ArrayLike]
) -> dict[str, Array]:
    """The inputs that become constants. One number fills a whole tensor."""
    by_name, constants = {each.name: each for each in inputs}, {}
    for key, value in given.items():
        if not (found := [name for name, _ in matches(key, by_name)]):
            raise InputError(f"the model has no input '{key}'; {suggest(key, by_name)}")
        for declared in (by_name[name] for name in found):
            if declared.dtype not in (*ELEMENTS, "float64"):
                raise InputError(
                    f"'{declared.name}' holds {declared.dtype} values, so it cannot be pinned"
                )
            array = convert(declared.name, value, declared.dtype)
            shape = shapes.get(
                declared.name, (1,) * (len(declared.sizes or ()) - array.ndim) + array.shape
            )
            if array.size not in (1, math.prod(shape)):
                raise InputError(
                    f"'{declared.name}' has the shape {format_shape(shape)}, "
                    f"not {format_shape(array.shape)}"
                )
            constants[declared.name] = np.broadcast_to(
                array.reshape(shape if array.size != 1 else ()), shape
            )
    return constants


def blank(declared: Declared, shape: Shape | None) -> Tensor:
    """Raises `ValueError` if it cannot be a buffer."""
    if declared.dtype not in ELEMENTS:
        raise ValueError(f"the GPU has no {declared.dtype} values")
    if shape is None:
        example = format_shape(
            size if isinstance(size, int) else 1 for size in declared.sizes or ["?"]
        )
        raise ValueError(
            f"its shape {declared.text} is not fixed; "
            f"give it, as in --shape {declared.name}={example}"
        )
    if 0 in shape:
        raise ValueError(
            f"it is empty, so it can only be a constant; give --constant {declared.name}=0"
        )
    check_size(math.prod(shape), "size")
    return Tensor(0, shape, declared.dtype)


def state_pairs(
    inputs: Collection[str], outputs: Collection[str], given: Mapping[str, str]
) -> dict[str, str]:
    """The output that each such input takes for the next run. A pair may come either way round."""
    pairs = {}
    for left, right in given.items():
        if not any(matches(left, inputs)) and any(matches(right, inputs)):
            left, right = right, left
        if not (found := list(matches(left, inputs))):
            raise InputError(
                f"the model has no input '{left}' to keep as state; {suggest(left, inputs)}"
            )
        for name, part in found:
            pairs[name] = output = right if right in outputs else right.replace("*", part, 1)
            if output not in outputs:
                raise InputError(f"the model has no output '{output}'; {suggest(output, outputs)}")
    return pairs


def check_state(name: str, kept: Value, output: str, new: Value) -> None:
    """The output must be like the input, or longer on one axis."""
    growth = sorted(b - a for a, b in zip(kept.shape, new.shape, strict=False))
    grows = (
        len(new.shape) == len(kept.shape) and not any(growth[:-1]) and min(growth, default=0) >= 0
    )
    same = [n for n in kept.shape if n != 1] == [n for n in new.shape if n != 1]
    if kept.dtype != new.dtype or not (same or grows):
        raise InputError(
            f"'{output}' ({new.dtype} {format_shape(new.shape)}) cannot be fed back "
            f"as '{name}' ({kept.dtype} {format_shape(kept.shape)})"
        )
