"""Runs a kernel program in NumPy, with a lane of each array for each thread."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpureplay_emulator.stack.language.kernel import Kernel
from gpureplay_emulator.stack.language.program import If, Instruction, Loop, Op, Program
from gpureplay_emulator.stack.language.values import INT_MAX, INT_MIN

Words: TypeAlias = NDArray[np.int32]
Argument: TypeAlias = NDArray[np.uint8] | int
"""A pointer is the memory from there on, and a number is its bits."""

_LANES = 1 << 16

_ON_INTEGERS: dict[Op, Callable[..., Any]] = {
    Op.SELECT: np.where,
    Op.IADD: np.add,
    Op.ISUB: np.subtract,
    Op.IMUL: np.multiply,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.SHL: lambda a, b: a << (b & 31),
    Op.SHR: lambda a, b: a >> (b & 31),
    Op.IEQ: np.equal,
    Op.INE: np.not_equal,
    Op.IGT: np.greater,
    Op.IGE: np.greater_equal,
    Op.TO_FLOAT: lambda a: a.astype(np.float32),
    Op.WIDEN: lambda a: a.astype(np.uint16).view(np.float16).astype(np.float32),
}
_ON_FLOATS: dict[Op, Callable[..., Any]] = {
    Op.FADD: np.add,
    Op.FMUL: np.multiply,
    Op.FMA: lambda a, b, c: (a.astype(np.float64) * b + c).astype(np.float32),
    Op.FDIV: np.divide,
    Op.FNEG: np.negative,
    Op.FABS: np.abs,
    Op.FMIN: np.minimum,
    Op.FMAX: np.maximum,
    Op.FLOOR: np.floor,
    Op.ROUND: np.rint,
    Op.NARROW: lambda *pair: np.stack(pair, axis=1).astype(np.float16).view(np.int32)[:, 0],
    Op.SQRT: np.sqrt,
    Op.EXP2: np.exp2,
    Op.LOG2: np.log2,
    Op.FEQ: np.equal,
    Op.FNE: np.not_equal,
    Op.FGT: np.greater,
    Op.FGE: np.greater_equal,
    Op.TO_INT: lambda a: np.nan_to_num(a.astype(np.float64)).clip(INT_MIN, INT_MAX).astype(int),
}


def evaluate(kernel: Kernel, arguments: Sequence[Argument]) -> None:
    threads = math.prod(kernel.grid)
    program = kernel.trace_in_a_row(threads).program
    with np.errstate(all="ignore"):
        for first in range(0, threads, _LANES):
            ids = np.arange(first, min(first + _LANES, threads), dtype=np.int32)
            _Lanes(ids, arguments).run(program, np.ones(len(ids), bool))


class _Lanes:
    def __init__(self, ids: Words, arguments: Sequence[Argument]) -> None:
        self._ids = ids
        self._arguments = arguments
        self._values: dict[int, Words] = {}

    def run(self, program: Program, active: NDArray[np.bool_]) -> None:
        for statement in program:
            match statement:
                case If(condition, then, otherwise):
                    holds = self._values[condition] != 0
                    for body, lanes in ((then, active & holds), (otherwise, active & ~holds)):
                        if lanes.any():
                            self.run(body, lanes)
                case Loop(condition, body):
                    lanes = active
                    while lanes.any():
                        self.run(body, lanes)
                        lanes = lanes & (self._values[condition] != 0)
                case Instruction(Op.LOAD | Op.STORE):
                    self._access(statement, active)
                case Instruction(Op.COPY, (result,), (source,)):
                    value = self._values[source]
                    self._values[result] = np.where(active, value, self._values.get(result, value))
                case _:
                    self._values[statement.results[0]] = self._compute(statement)

    def _access(self, access: Instruction, active: NDArray[np.bool_]) -> None:
        memory, (_, unit, size, _) = self._arguments[access.immediate], access.access
        assert isinstance(memory, np.ndarray)
        cells = memory.view(f"u{unit}")
        index, *stored = (self._values[name] for name in access.sources)
        words = np.stack(stored or [np.zeros_like(index)] * len(access.results), axis=1)
        pieces, at = words.view(cells.dtype), index[active, None] + np.arange(size // unit)
        if stored:
            cells[at] = pieces[active, : size // unit]
        else:
            pieces[active, : size // unit] = cells[at]
        self._values.update(zip(access.results, words.T, strict=False))

    def _compute(self, instruction: Instruction) -> Words:
        op, sources = instruction.op, [self._values[name] for name in instruction.sources]
        if op is Op.THREAD_ID:
            return self._ids
        if op in (Op.CONSTANT, Op.ARGUMENT):
            number = instruction.immediate
            bits = number if op is Op.CONSTANT else self._arguments[number]
            return np.full(len(self._ids), bits, np.uint32).view(np.int32)
        if op in _ON_FLOATS:
            result = _ON_FLOATS[op](*(source.view(np.float32) for source in sources))
        else:
            result = _ON_INTEGERS[op](*sources)
        return np.asarray(result.view(np.int32) if result.dtype == np.float32 else result, np.int32)
