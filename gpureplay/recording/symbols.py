"""What a recording may say of the program that made it. A replay needs none of this."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, TypeAlias

import msgspec
import numpy as np
from msgspec.structs import replace

from gpureplay.recording.limits import DTYPES, MAX_DIMENSIONS

_Number: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=1 << 48)]
_Numbers: TypeAlias = Annotated[tuple[_Number, ...], msgspec.Meta(max_length=MAX_DIMENSIONS)]


class TensorSymbol(msgspec.Struct, frozen=True):
    name: str
    address: _Number
    dtype: str
    shape: _Numbers
    strides: _Numbers
    """In bytes."""
    first_job: _Number
    last_job: _Number
    """From the one job to the other, the memory is this tensor's."""

    @property
    def size(self) -> int:
        """From its first byte to its last."""
        if 0 in self.shape:
            return 0
        last = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))
        return last + np.dtype(self.dtype).itemsize


class Source(msgspec.Struct, frozen=True):
    """Some lines of a file. Its name is for people, and is never opened."""

    name: str
    lines: tuple[tuple[_Number, str], ...]


class KernelSymbol(msgspec.Struct, frozen=True):
    """An instruction's position is its offset. On Mali, that is its clause's, plus its slot."""

    name: str
    lines: tuple[tuple[_Number, _Number, _Number], ...]
    """A position, the index of a source, and a line."""
    pointers: tuple[tuple[_Number, _Number], ...]
    """The position of a load or a store, and the argument that it goes through."""


class LaunchSymbol(msgspec.Struct, frozen=True):
    kernel: _Number
    arguments: tuple[_Number | None, ...]
    """For each pointer, the tensor that it points into."""
    line: tuple[_Number, _Number] | None = None
    """A source and a line that stand for all of its instructions: a model's node."""


class Fit(StrEnum):
    STRETCH = "stretch"
    CROP = "crop"
    """Scale the photo to cover the input, and keep its middle."""
    PAD = "pad"
    """Scale it to lie inside, on black."""


class PictureSymbol(msgspec.Struct, frozen=True):
    """An input that takes a photo's bytes, row by row, and how any photo is brought to its size."""

    input: str
    fit: Fit
    keep: Annotated[float, msgspec.Meta(ge=0.01, le=1)] = 1.0
    """The part of the shorter side that a crop keeps."""
    settings: str = ""
    """As the user gave them. The recording's jobs do the normalising."""


class Symbols(msgspec.Struct, frozen=True):
    tensors: tuple[TensorSymbol, ...] = ()
    """Of those that share memory, the first is the allocation, and the others are views of it."""
    sources: tuple[Source, ...] = ()
    kernels: tuple[KernelSymbol, ...] = ()
    jobs: tuple[tuple[LaunchSymbol, ...], ...] = ()
    """Each job's shaders, in order."""
    cpu_ranges: tuple[tuple[_Number, _Number], ...] = ()
    """An address and a size that a program mapped. No upload shows the zeros that it put there."""
    picture: PictureSymbol | None = None
    labels: tuple[str, ...] = ()
    """For each output that has this many classes."""
    indices: tuple[tuple[str, _Number], ...] = ()
    """Each input whose values are looked up in a table, with the table's length."""

    def __post_init__(self) -> None:
        for tensor in self.tensors:
            if tensor.dtype not in DTYPES or len(tensor.shape) != len(tensor.strides):
                raise ValueError("a tensor has an unknown type, or lacks a stride")
            if max(tensor.size, math.prod(tensor.shape)) >> 32:
                raise ValueError("a tensor is larger than any memory")
        launches = [launch for job in self.jobs for launch in job]
        lines = [line[1:] for kernel in self.kernels for line in kernel.lines]
        lines += (launch.line for launch in launches if launch.line)
        _require_indices("source", [source for source, _ in lines], self.sources)
        _require_indices("kernel", [launch.kernel for launch in launches], self.kernels)
        used = [n for launch in launches for n in launch.arguments if n is not None]
        _require_indices("tensor", used, self.tensors)

    def launch(self, job: int, shader_index: int) -> LaunchSymbol | None:
        launches = self.jobs[job] if job < len(self.jobs) else ()
        return launches[shader_index] if shader_index < len(launches) else None

    def from_job(self, first: int) -> "Symbols":
        """For a recording that lacks the jobs before `first`."""
        tensors = (
            replace(t, first_job=max(0, t.first_job - first), last_job=max(0, t.last_job - first))
            for t in self.tensors
        )
        return replace(self, tensors=tuple(tensors), jobs=self.jobs[first:])


def class_count(shape: Sequence[int]) -> int:
    """Classes lie along the last axis that is longer than 1."""
    return next((size for size in reversed(shape) if size != 1), 1)


def _require_indices(what: str, indices: Sequence[int], table: Sequence[object]) -> None:
    if max(indices, default=-1) >= len(table):
        raise ValueError(f"a symbol names {what} {max(indices)}, which there is not")
