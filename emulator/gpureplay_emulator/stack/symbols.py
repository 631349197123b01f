"""Notes what a program does with its context, for a recording's symbols."""

import linecache
from collections.abc import Iterable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from types import CodeType

from attrs import define
from msgspec.structs import replace

from gpureplay.recording.model import Buffer
from gpureplay.recording.symbols import KernelSymbol, LaunchSymbol, Source, Symbols, TensorSymbol
from gpureplay.replayer.ranges import Ranges
from gpureplay_emulator.stack.backend import Launch
from gpureplay_emulator.stack.language.program import Origins
from gpureplay_emulator.stack.tensor import Tensor


@define(eq=False)
class _Named:
    tensor: Tensor
    first_job: int | None
    """In borrowed memory, a tensor's life begins with the first job that uses it."""
    name: str = ""
    home: "_Named | None" = None
    """Of a view."""
    successor: "_Named | None" = None
    """The first to take its memory."""

    @property
    def address(self) -> int:
        return self.tensor.address

    @property
    def size(self) -> int:
        return self.tensor.nbytes


class Notes:
    """It holds no GPU, so it may outlive its context.

    A `model` has one source with a line for each node, which stands in for our own kernels'.
    """

    def __init__(self, model: Symbols | None = None) -> None:
        self._model = model
        self._allocations: list[_Named] = []
        self._living: Ranges[_Named] = Ranges()
        self._views: list[_Named] = []
        self._jobs: list[list[tuple[Launch, Origins]]] = []

    def allocated(self, tensor: Tensor, *, borrowed: bool = False) -> None:
        if tensor.size:
            named = _Named(tensor, None if borrowed else len(self._jobs))
            while earlier := self._living.overlapping(named.address, named.size):
                earlier.successor = named
                self._living.remove(earlier)
            self._living.add(named)
            self._allocations.append(named)

    def name(self, tensor: Tensor, name: str) -> None:
        """If its memory has a name already, or it is only a part of that, it becomes a view."""
        if tensor.size and (home := self._living.containing(tensor.address)):
            if not home.name and home.size == tensor.nbytes:
                home.tensor, home.name = tensor, name
            elif (home.name, home.tensor) != (name, tensor):
                self._views.append(_Named(tensor, None, name, home))

    def homes(self, arguments: Sequence[Tensor | float]) -> tuple[_Named | None, ...]:
        """The allocation behind each argument, at this moment."""
        return tuple(
            self._living.containing(each.address)
            if isinstance(each, Tensor) and each.size
            else None
            for each in arguments
        )

    def submitted(self, job: Iterable[tuple[Launch, Origins]]) -> None:
        launches = list(job)
        for home in (home for launch, _ in launches for home in launch.homes):
            if home and home.first_job is None:
                home.first_job = len(self._jobs)
        self._jobs.append(launches)

    def symbols(self, buffers: Sequence[Buffer]) -> Symbols:
        """A tensor without a name takes that of its buffer, or of its first parameter."""
        called = {buffer.address: buffer.name for buffer in reversed(buffers)}
        self._allocations.sort(key=lambda named: named.address)
        for named in self._allocations:
            named.name = named.name or called.get(named.tensor.address, "")
        numbers = {named: number for number, named in enumerate(self._allocations)}
        sources, kernels = _Sources(), dict[KernelSymbol, int]()

        def describe(launch: Launch, origins: Origins) -> LaunchSymbol:
            _name_arguments(launch)
            line = (0, launch.node[0]) if launch.node else None
            kernel = KernelSymbol(
                launch.kernel.name,
                () if line else sources.lines_of(origins),
                tuple((at, o.argument) for at, o in origins.items() if o.argument is not None),
            )
            arguments = tuple(None if home is None else numbers[home] for home in launch.homes)
            return LaunchSymbol(kernels.setdefault(kernel, len(kernels)), arguments, line)

        jobs = tuple(tuple(describe(*pair) for pair in job) for job in self._jobs)
        made = self._model or Symbols(sources=sources.finish())
        return replace(made, tensors=self._tensors(buffers), kernels=tuple(kernels), jobs=jobs)

    def _tensors(self, buffers: Sequence[Buffer]) -> tuple[TensorSymbol, ...]:
        found = []
        taken = {buffer.name: self._living.containing(buffer.address) for buffer in buffers}
        repeats: dict[str, int] = {}
        for named in (*self._allocations, *self._views):
            tensor, name = named.tensor, (stem := named.name or "unused")
            home = named.home or named
            while taken.setdefault(name, home) is not home:
                repeats[stem] = repeats.get(stem, 1) + 1
                name = f"{stem}_{repeats[stem]}"
            first, end = home.first_job or 0, home.successor and home.successor.first_job
            lifetime = first, max(first, (end or len(self._jobs)) - 1)
            found.append(
                TensorSymbol(
                    name, tensor.address, tensor.dtype, tensor.shape, tensor.strides, *lifetime
                )
            )
        return tuple(found)


def _name_arguments(launch: Launch) -> None:
    """A tensor that has no name yet takes that of its parameter."""
    parameters = [*signature(launch.kernel.function).parameters.values()][1:]
    names = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
    for number, home in enumerate(launch.homes):
        if home and not home.name:
            home.name = (f"{launch.node[1]}." if launch.node else "") + names[
                min(number, len(names) - 1)
            ]


class _Sources:
    """Of each file, it keeps only the functions that made an instruction."""

    def __init__(self) -> None:
        self._functions: dict[str, set[CodeType]] = {}

    def lines_of(self, origins: Origins) -> tuple[tuple[int, int, int], ...]:
        for origin in origins.values():
            self._functions.setdefault(origin.function.co_filename, set()).add(origin.function)
        numbers: Mapping[str, int] = {file: n for n, file in enumerate(self._functions)}
        return tuple((at, numbers[o.function.co_filename], o.line) for at, o in origins.items())

    def finish(self) -> tuple[Source, ...]:
        return tuple(
            Source(
                Path(file).name,
                tuple(
                    (line, linecache.getline(file, line).rstrip())
                    for line in sorted({n for function in functions for n in _span(function)})
                ),
            )
            for file, functions in self._functions.items()
        )


def _span(function: CodeType) -> range:
    ends = (end for _, end, _, _ in function.co_positions() if end)
    return range(function.co_firstlineno, max(ends) + 1)
