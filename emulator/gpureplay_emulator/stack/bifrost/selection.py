"""Chooses Bifrost instructions for a program, and lays its loops and branches out as blocks."""

from collections.abc import Callable, Sequence
from itertools import count

from attrs import evolve

from gpureplay_emulator.isa.bifrost.opcodes import source_flag
from gpureplay_emulator.isa.bifrost.syntax import (
    REGISTER_COUNT,
    Constant,
    Register,
    Result,
    Source,
    Uniform,
)
from gpureplay_emulator.stack.bifrost import special
from gpureplay_emulator.stack.bifrost.machine import GLOBAL_ID, Block, Operation, share_fast_port
from gpureplay_emulator.stack.bifrost.special import ZERO
from gpureplay_emulator.stack.language.program import (
    ACCESSES,
    If,
    Instruction,
    Loop,
    Op,
    Origin,
    Program,
    Space,
    Update,
    instructions,
)

_PLAIN = {
    Op.IADD: ("IADD.s32", ""),
    Op.ISUB: ("ISUB.s32", ""),
    Op.IMUL: ("IMUL.i32", ""),
    Op.SHR: ("ARSHIFT.i32", ""),
    Op.IEQ: ("ICMP.i32", "eq"),
    Op.INE: ("ICMP.i32", "ne"),
    Op.IGT: ("ICMP.s32", "gt"),
    Op.IGE: ("ICMP.s32", "ge"),
    Op.FEQ: ("FCMP.f32", "eq"),
    Op.FNE: ("FCMP.f32", "ne"),
    Op.FGT: ("FCMP.f32", "gt"),
    Op.FGE: ("FCMP.f32", "ge"),
    Op.FLOOR: ("FROUND.f32", "rtn"),
    Op.ROUND: ("FROUND.f32", ""),
    Op.WIDEN: ("F16_TO_F32", ""),
    Op.NARROW: ("V2F32_TO_V2F16", ""),
    Op.TO_FLOAT: ("S32_TO_F32", ""),
    Op.TO_INT: ("F32_TO_S32", "rtz"),
}
_TAKING_SIGNS = {
    Op.FADD: ("FADD.f32", ""),
    Op.FMUL: ("FMA.f32", "2.neg"),  # Adding -0 changes nothing.
    Op.FMA: ("FMA.f32", ""),
    Op.FMIN: ("FMIN.f32", "nan"),
    Op.FMAX: ("FMAX.f32", "nan"),
}
_SEQUENCES: dict[Op, Callable[..., Source]] = {
    Op.FDIV: special.divide,
    Op.SQRT: special.square_root,
    Op.EXP2: special.exp2,
    Op.LOG2: special.log2,
}
_BRANCH_TESTS = {Op.IGT: ("le", "gt"), Op.IGE: ("lt", "ge")}
"""The test for when the comparison fails, and for when it holds."""
_WITH_FREE_ZERO = ("FMA", "LSHIFT")
"""These run only in the FMA unit, which has a zero of its own."""
_SEGMENTS = {Space.WORKGROUP: "wls", Space.STACK: "tl"}
_UPDATES = {Update.MIN: "asmin", Update.MAX: "asmax"}
_EXCHANGES = {Update.EXCHANGE: "AXCHG.i32", Update.COMPARE_EXCHANGE: "ACMPXCHG.i32"}


def select(program: Program) -> list[Block]:
    """The program as blocks of Bifrost operations. Each argument takes one pair of uniforms."""
    selector = _Selector(program)
    selector.add(program)
    return selector.blocks


def _pointer(access: Instruction) -> tuple[Source, Source]:
    return Uniform(2 * access.immediate), Uniform(2 * access.immediate + 1)


class _Selector:
    def __init__(self, program: Program) -> None:
        self.blocks = [Block()]
        self._definitions = {name: i for i in instructions(program) for name in i.results}
        self._places: dict[int, Source] = {}
        self._fresh = count(REGISTER_COUNT)
        self._origin: Origin | None = None

    def add(self, program: Program) -> None:
        for statement in program:
            match statement:
                case If():
                    self._add_if(statement)
                case Loop(condition, body):
                    start = self._begin_block()
                    self.add(body)
                    self._branch(condition, taken_if=True).target = start
                case _:
                    self._add_instruction(statement)

    def _add_if(self, statement: If) -> None:
        if isinstance(known := self._places[statement.condition], Constant):
            self.add(statement.then if known.bits else statement.otherwise)
            return
        skip = self._branch(statement.condition, taken_if=False)
        self.add(statement.then)
        if statement.otherwise:
            self._append(Operation("JUMP"))
            leave = self.blocks[-1]
            skip.target = self._begin_block()
            self.add(statement.otherwise)
            skip = leave
        skip.target = self._begin_block()

    def _branch(self, condition: int, *, taken_if: bool) -> Block:
        """End the current block, and return it for its target to be filled in."""
        definition = self._definitions[condition]
        self._origin = definition.origin
        sources = tuple(self._places[name] for name in definition.sources)
        # The order of two different selectors is part of the opcode, so they must differ.
        if definition.op in _BRANCH_TESTS and set(map(type, sources)) == {Register, Constant}:
            name, test = "BRANCH.s32", _BRANCH_TESTS[definition.op][taken_if]
        else:
            name, test = "BRANCHZ.i32", "ne" if taken_if else "eq"
            sources = (self._in_register(self._places[condition]),)
        self._append(Operation(name, sources, frozenset([test])))
        return self.blocks[self._begin_block() - 1]

    def _begin_block(self) -> int:
        self.blocks.append(Block())
        return len(self.blocks) - 1

    def _add_instruction(self, instruction: Instruction) -> None:
        sources = [self._places[name] for name in instruction.sources]
        self._origin = instruction.origin
        if instruction.op in ACCESSES:
            add = self._add_atomic if instruction.op is Op.ATOMIC else self._add_transfer
            add(instruction, *sources)
        elif instruction.op is Op.BARRIER:
            self._append(Operation("BARRIER"))
        elif instruction.op is Op.COPY:
            place = self._places.setdefault(instruction.results[0], Register(next(self._fresh)))
            assert isinstance(place, Register)
            self._append(Operation("MOV.i32", tuple(sources), results=(place.number,)))
        else:
            self._places[instruction.results[0]] = self._value(instruction, sources)

    def _add_transfer(self, instruction: Instruction, index: Source, *words: Source) -> None:
        space, unit, size, _ = instruction.access
        flags = {"w0", "zext"} if instruction.results and size < 4 else set()
        partner, address = None, _pointer(instruction)
        if space is not Space.TENSOR:
            address = self._offset(index, unit), ZERO
            flags.add(_SEGMENTS[space])
        elif index != ZERO:
            partner, address = self._low_sum(address[0], index, unit), (Result.FMA_NOW, address[1])
        results = tuple(next(self._fresh) for _ in instruction.results)
        self._places.update(zip(instruction.results, map(Register, results), strict=True))
        name, stored = f"{instruction.op.name}.i{8 * size}", self._side_by_side(words)
        self._origin = instruction.pointer_origin
        self._append(Operation(name, address, frozenset(flags), results, stored, partner))

    def _add_atomic(self, instruction: Instruction, index: Source, *words: Source) -> None:
        """A warp's updates are merged, and `ATOM_POST` works out each thread's answer."""
        update = instruction.access.update
        assert update is not None
        address = self._whole_address(instruction, index)
        stored = self._side_by_side(words)
        self._origin = instruction.pointer_origin
        found = Register(stored[0])
        if update in _EXCHANGES:
            self._append(Operation(_EXCHANGES[update], address, results=stored[:1], stored=stored))
        else:
            way, sources = _UPDATES.get(update, f"a{update.name.lower()}"), (*address, found)
            partner = Operation("ATOM_C_RETURN.i32", sources, frozenset([way]))
            results = *stored, next(self._fresh)
            self._append(Operation("ATOM_CX", sources, frozenset(), results, stored, partner))
            self._origin = instruction.origin
            found = self._emit("ATOM_POST.i32", *map(Register, results), flags=way)
        self._places[instruction.results[0]] = found

    def _whole_address(self, instruction: Instruction, index: Source) -> tuple[Source, Source]:
        """Its two words, in registers. The units add them in one tuple, and pass the carry."""
        low, high = _pointer(instruction)
        if instruction.access.space is Space.TENSOR:
            index = self._in_register(index)
            sign = self._emit("ARSHIFT.i32", index, Constant(31))
            both = Operation("SHADDXH.i32", (high, sign), partner=self._low_sum(low, index, 4))
        else:
            segment = frozenset([_SEGMENTS[instruction.access.space]])
            partner = Operation("SEG_ADD", (self._offset(index, 4),), segment)
            both = Operation("SEG_ADD", (ZERO,), segment, partner=partner)
        first, second = results = next(self._fresh), next(self._fresh)
        self._append(evolve(both, results=results))
        return Register(first), Register(second)

    def _low_sum(self, low: Source, index: Source, unit: int) -> Operation:
        shift = [f"1.shl{unit // 2}"] if unit > 1 else []
        return Operation("SHADDXL.s32", (low, self._in_register(index)), frozenset(shift))

    def _offset(self, index: Source, unit: int) -> Source:
        if isinstance(index, Constant):
            return Constant(index.bits * unit % (1 << 32))
        return self._emit("LSHIFT_OR.i32", index, ZERO, Constant(unit // 2))

    def _side_by_side(self, words: Sequence[Source]) -> tuple[int, ...]:
        """Copies for a message to send. The allocator removes those that it can."""
        return tuple(self._emit("MOV.i32", word).number for word in words)

    def _value(self, instruction: Instruction, sources: list[Source]) -> Source:
        match op := instruction.op:
            case Op.CONSTANT:
                return Constant(instruction.immediate)
            case Op.ARGUMENT:
                return Uniform(2 * instruction.immediate)
            case Op.THREAD_ID:
                return Register(GLOBAL_ID + instruction.immediate)
            case Op.SELECT:
                return self._emit("MUX.i32", *reversed(sources), flags="int_zero")
            case Op.AND | Op.OR | Op.XOR:
                return self._emit(f"LSHIFT_{op.name}.i32", *sources, ZERO)
            case Op.SHL:
                return self._emit("LSHIFT_OR.i32", sources[0], ZERO, sources[1])
            case Op.FNEG | Op.FABS:
                sign = source_flag(0, "neg" if op is Op.FNEG else "abs")
                return self._emit("FADD.f32", sources[0], ZERO, flags=f"{sign} 1.neg")
        if op in _SEQUENCES:
            return _SEQUENCES[op](self._emit, *sources)
        if op in _TAKING_SIGNS:
            return self._with_signs(instruction)
        name, flags = _PLAIN[op]
        return self._emit(name, *sources, flags=flags)

    def _with_signs(self, instruction: Instruction) -> Source:
        """Fold the negations and absolute values of the sources into the instruction."""
        mnemonic, own_flags = _TAKING_SIGNS[instruction.op]
        flags, sources = set(own_flags.split()), []
        for position, name in enumerate(instruction.sources):
            while self._definitions[name].op is Op.FNEG:
                name = self._definitions[name].sources[0]
                is_factor = mnemonic == "FMA.f32" and position < 2  # A product has one sign.
                flags ^= {source_flag(0 if is_factor else position, "neg")}
            if self._definitions[name].op is Op.FABS:
                name = self._definitions[name].sources[0]
                flags.add(source_flag(position, "abs"))
            sources.append(self._places[name])
        if instruction.op is Op.FMUL:
            sources.append(ZERO)
        return self._emit(mnemonic, *sources, flags=" ".join(flags))

    def _emit(self, name: str, *sources: Source, flags: str = "") -> Register:
        legal: list[Source] = []
        direct: list[Source] = []
        for source in sources:
            if source == ZERO and name.startswith(_WITH_FREE_ZERO):
                pass
            elif share_fast_port([*direct, source]):
                direct.append(source)
            else:
                source = self._in_register(source)
            legal.append(source)
        result = next(self._fresh)
        self._append(Operation(name, tuple(legal), frozenset(flags.split()), (result,)))
        return Register(result)

    def _in_register(self, source: Source) -> Register:
        return source if isinstance(source, Register) else self._emit("MOV.i32", source)

    def _append(self, operation: Operation) -> None:
        self.blocks[-1].operations.append(evolve(operation, origin=self._origin))
