"""Builds a block of IR from Python expressions, simplifying as it goes."""

from __future__ import annotations

import struct
from typing import TypeAlias

import numpy as np
from attrs import frozen

from gpureplay_emulator.shader.arithmetic import DTYPES, function_for
from gpureplay_emulator.shader.ir import Block, Exit, Instruction, Op, System, Type

SIGN = 0x8000_0000

_COMPARISONS = (Op.EQ, Op.ULT, Op.SLT, Op.FEQ, Op.FLT, Op.FLE)
_RESULT_TYPES = {
    **dict.fromkeys(_COMPARISONS, Type.BOOL),
    **dict.fromkeys((Op.PACK, Op.SEXT), Type.I64),
    **dict.fromkeys((Op.LOW, Op.HIGH, Op.WORD), Type.I32),
}
_ZERO_IS_NEUTRAL = (Op.ADD, Op.SUB, Op.OR, Op.XOR, Op.SHL, Op.LSHR, Op.ASHR)
_COMMUTATIVE = (Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ)


def float_bits(number: float) -> int:
    return int.from_bytes(struct.pack("<f", number), "little")


@frozen
class Value:
    """Operators wrap around, and `>>` shifts in zeros."""

    builder: Builder
    index: int

    @property
    def definition(self) -> Instruction:
        return self.builder.code[self.index]

    @property
    def constant(self) -> int | None:
        return self.definition.imm if self.definition.op is Op.CONSTANT else None

    def apply(self, op: Op, *others: Operand, imm: int = 0) -> Value:
        return self.builder.emit(op, self, *others, imm=imm)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        return self.apply(Op.SELECT, if_true, if_false)

    def equals(self, other: Operand) -> Value:
        return self.apply(Op.EQ, other)

    def __add__(self, other: Operand) -> Value:
        return self.apply(Op.ADD, other)

    def __sub__(self, other: Operand) -> Value:
        return self.apply(Op.SUB, other)

    def __mul__(self, other: Operand) -> Value:
        return self.apply(Op.MUL, other)

    def __and__(self, other: Operand) -> Value:
        return self.apply(Op.AND, other)

    def __or__(self, other: Operand) -> Value:
        return self.apply(Op.OR, other)

    def __xor__(self, other: Operand) -> Value:
        return self.apply(Op.XOR, other)

    def __lshift__(self, other: Operand) -> Value:
        return self.apply(Op.SHL, other)

    def __rshift__(self, other: Operand) -> Value:
        return self.apply(Op.LSHR, other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.builder.constant(0, self.definition.type) - self


Operand: TypeAlias = Value | int | float
"""A number becomes a constant of the other operands' type."""


class Builder:
    def __init__(self) -> None:
        self.code: list[Instruction] = []
        self._known: dict[Instruction, int] = {}
        self._writes: dict[int, Value] = {}

    def constant(self, number: int | float, kind: Type = Type.I32) -> Value:
        bits = float_bits(number) if isinstance(number, float) else number % (1 << kind)
        return self._intern(Instruction(Op.CONSTANT, kind, imm=bits))

    def read(self, register: int) -> Value:
        if register in self._writes:
            return self._writes[register]
        return self._intern(Instruction(Op.REGISTER, Type.I32, imm=int(register)))

    def write(self, register: int, value: Value) -> None:
        self._writes[int(register)] = value

    def uniform(self, word: int) -> Value:
        return self._intern(Instruction(Op.UNIFORM, Type.I32, imm=word))

    def system(self, which: System) -> Value:
        kind = Type.I64 if which >= System.STACK_BASE else Type.I32
        return self._intern(Instruction(Op.SYSTEM, kind, imm=which))

    def load(self, address: Value, count: int) -> list[Value]:
        words = self._intern(Instruction(Op.LOAD, Type.WORDS, (address.index,), count))
        return [words.apply(Op.WORD, imm=n) for n in range(count)]

    def store(self, address: Value, words: list[Value]) -> None:
        args = tuple(value.index for value in (address, *words))
        self._intern(Instruction(Op.STORE, Type.WORDS, args, len(words)))

    def access(self, op: Op, *operands: Value, imm: int = 0) -> Value:
        """One of a lockstep program's operations that may fault."""
        kind = Type.I32 if op in (Op.FETCH, Op.UPDATE) else Type.WORDS
        return self._intern(Instruction(op, kind, tuple(x.index for x in operands), imm))

    def emit(self, op: Op, *operands: Operand, imm: int = 0) -> Value:
        typed = operands[1:] if op is Op.SELECT else operands
        kind = next((x.definition.type for x in typed if isinstance(x, Value)), Type.I32)
        args = [x if isinstance(x, Value) else self.constant(x, kind) for x in operands]
        if op in _COMMUTATIVE and args[0].constant is not None:
            args.reverse()
        instruction = Instruction(
            op, _RESULT_TYPES.get(op, kind), tuple(arg.index for arg in args), imm
        )
        if all(arg.constant is not None for arg in args):
            return self._fold(instruction, args)
        return self._simplify(op, args) or self._intern(instruction)

    def finish(self, exit: Exit, issues: int = 0, instructions: int = 0) -> Block:
        writes = tuple((register, value.index) for register, value in self._writes.items())
        return Block(tuple(self.code), writes, exit, issues, instructions)

    def _intern(self, instruction: Instruction) -> Value:
        if instruction not in self._known:
            self._known[instruction] = len(self.code)
            self.code.append(instruction)
        return Value(self, self._known[instruction])

    def _fold(self, instruction: Instruction, args: list[Value]) -> Value:
        arrays = [np.array([arg.constant], DTYPES[arg.definition.type]) for arg in args]
        with np.errstate(all="ignore"):
            return self.constant(int(function_for(instruction)(*arrays)[0]), instruction.type)

    def _simplify(self, op: Op, args: list[Value]) -> Value | None:
        first, last = args[0].definition, args[-1].definition
        if op in _ZERO_IS_NEUTRAL and args[1].constant == 0:
            return args[0]
        if op is Op.AND and args[1].constant == (1 << first.type) - 1:
            return args[0]
        if op in (Op.AND, Op.ULT) and args[1].constant == 0:
            return self.constant(0, _RESULT_TYPES.get(op, first.type))
        if op is Op.SELECT and args[0].constant is not None:
            return args[1] if args[0].constant else args[2]
        if op is Op.OR and args[0].index == args[1].index:
            return args[0]
        if op is Op.FMA and args[2].constant == SIGN:  # Adding -0 changes nothing.
            return self.emit(Op.FMUL, args[0], args[1])
        if op is Op.PACK and (first.op, last.op) == (Op.LOW, Op.HIGH) and first.args == last.args:
            return Value(self, first.args[0])
        if op in (Op.LOW, Op.HIGH) and first.op is Op.PACK:
            return Value(self, first.args[op is Op.HIGH])
        return None
