"""A kernel function with everything that is fixed when it is compiled."""

import inspect
import math
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from attrs import field, frozen

from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.language.pointer import Place, Pointer
from gpureplay_emulator.stack.language.program import (
    KernelError,
    Op,
    Program,
    Space,
    bits_of,
    instructions,
)
from gpureplay_emulator.stack.language.thread import Ids, Thread
from gpureplay_emulator.stack.language.trace import Trace
from gpureplay_emulator.stack.language.values import INT_MAX, INT_MIN, Bool, Int
from gpureplay_emulator.stack.tensor import Tensor, sizes_of

Triple: TypeAlias = tuple[int, int, int]

MAX_WORKGROUP = 256


@frozen
class Workgroups:
    """A grid of `count` workgroups with `size` threads each. Both have up to three axes."""

    count: int | Sequence[int]
    size: int | Sequence[int]


@frozen
class Parameter:
    dtype: str
    is_pointer: bool


class Traced(NamedTuple):
    program: Program
    shared_size: int


@frozen
class Kernel:
    function: Callable[..., None]
    parameters: tuple[Parameter, ...]
    constants: tuple[tuple[str, Hashable], ...]
    grid: Triple
    workgroup: Triple | None = None
    """Without one, the GPU's backend groups the threads as it likes."""
    _spelling: str = field(init=False, repr=False)
    """Tells apart constants that Python takes for equal, such as 1 and 1.0, or 0.0 and -0.0."""

    @_spelling.default
    def _spell(self) -> str:
        return repr(self.constants)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "kernel").strip("_")

    @property
    def groups(self) -> Triple:
        x, y, z = (n // m for n, m in zip(self.grid, self.workgroup or (1, 1, 1), strict=True))
        return x, y, z

    def trace(self, launched: Triple) -> Traced:
        """The kernel's program for `launched`, the grid rounded up to whole workgroups.

        The extra threads do nothing.
        """
        trace = Trace()
        arguments = self._arguments(trace)

        def ids(sizes: Triple) -> Ids:
            return tuple(_id(trace, Op.THREAD_ID, size, axis) for axis, size in enumerate(sizes))

        x, y, z = (n < size for n, size in zip(ids(launched), self.grid, strict=True))
        at, workgroup = ids(self.grid), None
        if self.workgroup:
            pairs = list(zip(at, self.workgroup, strict=True))
            workgroup = tuple(n // m for n, m in pairs), tuple(n % m for n, m in pairs)
        return self._run(Thread(trace, at, workgroup), arguments, x & y & z)

    def trace_in_a_row(self, launched: int) -> Traced:
        """The kernel's program for `launched` threads, with the grid laid out along one axis.

        The extra threads repeat the last one's work, which is harmless only in lockstep with it,
        and only without atomics.
        """

        def run(*, guarded: bool) -> Traced:
            trace = Trace()
            arguments, last = self._arguments(trace), math.prod(self.grid) - 1
            index = Int(trace, trace.compute(Op.THREAD_ID), 0, launched - 1)
            thread = Thread(trace, _unravel(index.minimum(last), self.grid))
            return self._run(thread, arguments, index <= last if guarded else None)

        traced = run(guarded=False)
        has_atomics = any(each.op is Op.ATOMIC for each in instructions(traced.program))
        return run(guarded=True) if has_atomics else traced

    def trace_in_rows(self, launched: int) -> Traced:
        """For a row of workgroups, each a row of `launched` threads. The extra ones do nothing."""
        assert self.workgroup is not None
        trace = Trace()
        arguments, size = self._arguments(trace), math.prod(self.workgroup)
        group = _unravel(_id(trace, Op.GROUP_ID, math.prod(self.groups)), self.groups)
        local = _unravel(_id(trace, Op.LOCAL_ID, size), self.workgroup)
        at = tuple(g * m + n for g, m, n in zip(group, self.workgroup, local, strict=True))
        is_real = _id(trace, Op.LOCAL_ID, launched) < size
        return self._run(Thread(trace, at, (group, local)), arguments, is_real)

    def _run(self, thread: Thread, arguments: list[object], condition: Bool | None) -> Traced:
        if condition is None:
            self.function(thread, *arguments, **dict(self.constants))
        else:
            with thread.when(condition):
                self.function(thread, *arguments, **dict(self.constants))
        return Traced(thread._trace.finish(), thread._trace.shared_size)

    def _arguments(self, trace: Trace) -> list[object]:
        arguments: list[object] = [
            Pointer(trace, Place(Space.TENSOR, n), parameter.dtype)
            if parameter.is_pointer
            else ELEMENTS[parameter.dtype].kind(trace, trace.compute(Op.ARGUMENT, immediate=n))
            for n, parameter in enumerate(self.parameters)
        ]
        try:
            inspect.signature(self.function).bind(None, *arguments, **dict(self.constants))
        except TypeError as error:
            raise KernelError(f"the launch does not fit its parameters: {error}") from None
        return arguments


def _id(trace: Trace, op: Op, size: int, axis: int = 0) -> Int:
    if size == 1:
        return Int._of(trace, 0)
    return Int(trace, trace.compute(op, immediate=axis), 0, size - 1)


def _unravel(index: Int, sizes: Triple) -> Ids:
    width, height, _ = sizes
    row = index // width
    return index % width, row % height, row // height


def specialise(
    function: Callable[..., None],
    grid: int | Sequence[int] | Workgroups,
    arguments: Sequence[Tensor | float],
    constants: dict[str, Hashable],
) -> tuple[Kernel, tuple[int, ...]]:
    """The kernel of a launch, and each argument's address or bits."""
    workgroup = None
    if isinstance(grid, Workgroups):
        workgroup = _triple(grid.size)
        if not 1 <= (threads := math.prod(workgroup)) <= MAX_WORKGROUP:
            raise KernelError(f"a workgroup has 1 to {MAX_WORKGROUP} threads, not {threads}")
        grid = [n * m for n, m in zip(_triple(grid.count), workgroup, strict=True)]
    bound = [_bind(argument) for argument in arguments]
    parameters = tuple(parameter for parameter, _ in bound)
    kernel = Kernel(function, parameters, tuple(constants.items()), _triple(grid), workgroup)
    return kernel, tuple(word for _, word in bound)


def _triple(given: int | Sequence[int]) -> Triple:
    sizes = sizes_of(given)
    if len(sizes) > 3:
        raise KernelError(f"a grid has up to 3 axes, not {len(sizes)}")
    x, y, z = (*sizes, 1, 1, 1)[:3]
    return x, y, z


def _bind(argument: object) -> tuple[Parameter, int]:
    if isinstance(argument, Tensor):
        return Parameter(argument.dtype, is_pointer=True), argument.address
    if isinstance(argument, numbers.Integral):
        if not INT_MIN <= int(argument) <= INT_MAX:
            raise KernelError(f"the argument {argument} does not fit 32 bits")
        return Parameter("int32", is_pointer=False), int(argument) % (1 << 32)
    if isinstance(argument, numbers.Real):
        return Parameter("float32", is_pointer=False), bits_of(float(argument))
    raise KernelError(
        f"a kernel takes tensors and numbers, not {type(argument).__name__}; see Context.tensor()"
    )
