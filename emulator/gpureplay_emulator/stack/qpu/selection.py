"""Chooses QPU operations for a program, and lays its loops and branches out as blocks.

Sixteen threads run as the lanes of one. Where they may part ways, a *mask* register is zero in the
lanes that take part, and stores, loads and assignments look at it.
"""

from itertools import count

from gpureplay_emulator.isa.qpu.opcodes import SMALL_IMMEDIATES
from gpureplay_emulator.isa.qpu.syntax import LANES
from gpureplay_emulator.stack.language.program import (
    If,
    Instruction,
    Loop,
    Op,
    Origin,
    Program,
    Space,
    Update,
    bits_of,
    instructions,
)
from gpureplay_emulator.stack.qpu.analysis import find_alignments, find_varying, with_masking
from gpureplay_emulator.stack.qpu.machine import (
    FIRST_VIRTUAL,
    GROUP_ID,
    LOCAL_ID,
    ROW_BITS,
    Block,
    Immediate,
    Layout,
    Operation,
    Source,
    Uniform,
)

_SIGN = 0x8000_0000
_ZERO, _ONE = Immediate(0), Immediate(1)
_SMALLEST_DIVISOR, _LARGEST_DIVISOR = bits_of(2.0**-126), bits_of(2.0**126)
"""Between them, both a number and its reciprocal are normal."""
_PLAIN = {
    Op.IADD: "add",
    Op.ISUB: "sub",
    Op.AND: "and",
    Op.OR: "or",
    Op.XOR: "xor",
    Op.SHL: "shl",
    Op.SHR: "asr",
    Op.FADD: "fadd",
    Op.FMUL: "fmul",
    Op.FLOOR: "ffloor",
    Op.ROUND: "fround",
    Op.NARROW: "vfpack",
    Op.EXP2: "exp",
    Op.LOG2: "log",
    Op.TO_FLOAT: "itof",
    Op.TO_INT: "ftoiz",
}
_COMPARISONS = {
    Op.IEQ: ("xor", "pushz", False, True),
    Op.INE: ("xor", "pushz", False, False),
    Op.IGT: ("min", "pushc", False, True),
    Op.IGE: ("min", "pushc", True, False),
    Op.FEQ: ("fcmp", "pushz", False, True),
    Op.FNE: ("fcmp", "pushz", False, False),
    Op.FGT: ("fcmp", "pushn", True, True),
    Op.FGE: ("fcmp", "pushc", True, True),
}
"""The operation, its flag, whether the operands swap, and flag A where the comparison holds."""
_TMU_TYPES = {1: 5, 2: 6, 8: 2, 12: 3, 16: 4}
"""By the size of an access. Without a setting, the TMU moves one word."""
_TMU_UPDATES = {
    Update.ADD: 0,
    Update.EXCHANGE: 2,
    Update.COMPARE_EXCHANGE: 3,
    Update.MIN: 6,
    Update.MAX: 7,
    Update.AND: 8,
    Update.OR: 9,
    Update.XOR: 10,
}
_FEWEST_LOCAL_BITS = 6


def select(program: Program, layout: Layout) -> list[Block]:
    """The program as blocks of QPU operations."""
    selector = _Selector(program, layout)
    selector.add(program, None)
    selector.append("tmuwt")
    selector.append("end")
    return selector.blocks


def _if(flag: bool) -> str:
    return "ifa" if flag else "ifna"


class _Selector:
    def __init__(self, program: Program, layout: Layout) -> None:
        self.blocks = [Block()]
        self._layout = layout
        self._definitions = {name: i for i in instructions(program) for name in i.results}
        self._used = {name for i in instructions(program) for name in i.sources}
        self._varying = find_varying(program)
        self._masked = {id(i) for i, masked in with_masking(program, self._varying) if masked}
        self._alignments = find_alignments(program)
        self._places: dict[int, Source | Uniform] = {}
        self._fresh = count(FIRST_VIRTUAL)
        self._origin: Origin | None = None
        self._in_flags: int | None = None
        """The mask that flag A shows."""
        self._bases = self._scratch_bases()

    def add(self, program: Program, mask: int | None) -> None:
        for statement in program:
            if isinstance(statement, Instruction):
                self._origin = statement.origin
            match statement:
                case If():
                    self._add_if(statement, mask)
                case Loop():
                    self._add_loop(statement, mask)
                case Instruction(Op.LOAD | Op.STORE):
                    self._add_transfer(statement, mask)
                case Instruction(Op.ATOMIC):
                    self._add_atomic(statement, mask)
                case Instruction(Op.BARRIER):
                    self.append("tmuwt")
                    self.append("barrierid", "syncb")
                    self.append("thrsw")
                case Instruction(Op.COPY, (result,), (source,)):
                    place = self._places.setdefault(result, next(self._fresh))
                    assert isinstance(place, int)
                    flag = self._active(mask) if id(statement) in self._masked else ""
                    self.append("mov", place, self._places[source], flag=flag)
                case _:
                    self._places[statement.results[0]] = self._value(statement)

    def append(
        self,
        name: str,
        destination: int | str | None = None,
        *sources: Source | Uniform,
        flag: str = "",
        unpack: str = "",
    ) -> None:
        legal: list[Source] = []
        for source in sources:
            if isinstance(source, Uniform):
                legal.append(register := next(self._fresh))
                load = Operation("ldunifrf", register, uniform=source, origin=self._origin)
                self.blocks[-1].operations.append(load)
            elif isinstance(source, Immediate) and any(isinstance(s, Immediate) for s in legal):
                legal.append(self._emit("mov", source))
            else:
                legal.append(source)
        operation = Operation(name, destination, tuple(legal), flag, None, unpack, self._origin)
        self.blocks[-1].operations.append(operation)
        if name == "thrsw" or flag.startswith("push"):
            self._in_flags = None

    def _add_if(self, statement: If, mask: int | None) -> None:
        condition = statement.condition
        if isinstance(known := self._places[condition], Immediate):
            self.add(statement.then if known.bits else statement.otherwise, mask)
            return
        for body, wanted in ((statement.then, True), (statement.otherwise, False)):
            if not body:
                continue
            if condition in self._varying:
                inner: int | None = self._new_mask(mask)
                self.append("mov", inner, _ONE, flag=_if(self._test(condition) != wanted))
                self._active(inner)
                skip = self._branch("allna")
            else:
                inner, skip = mask, self._branch("na0" if self._test(condition) == wanted else "a0")
            self.add(body, inner)
            skip.target = self._begin_block()

    def _add_loop(self, loop: Loop, mask: int | None) -> None:
        parts = loop.condition in self._varying
        inner = self._new_mask(mask) if parts else mask
        start = self._begin_block()
        self.add(loop.body, inner)
        holds = self._test(loop.condition)
        if parts:
            self.append("mov", inner, _ONE, flag=_if(not holds))
            self._active(inner)
        self._branch("anya" if parts else "a0" if holds else "na0").target = start

    def _new_mask(self, outer: int | None) -> int:
        return self._emit("mov", _ZERO if outer is None else outer)

    def _active(self, mask: int | None) -> str:
        """The condition for the lanes that take part."""
        if mask is not None and self._in_flags != mask:
            self.append("mov", None, mask, flag="pushz")
            self._in_flags = mask
        return "" if mask is None else "ifa"

    def _test(self, condition: int) -> bool:
        """Put a condition into flag A, and return what the flag is where it holds."""
        definition = self._definitions[condition]
        if definition.op not in _COMPARISONS:
            self.append("mov", None, self._places[condition], flag="pushz")
            return False
        name, flag, swapped, holds = _COMPARISONS[definition.op]
        sources = definition.sources[:: -1 if swapped else 1]
        self.append(name, None, *(self._places[source] for source in sources), flag=flag)
        return holds

    def _branch(self, condition: str) -> Block:
        """End the current block, and return it for its target to be filled in."""
        self.append("b")
        self.blocks[-1].condition = condition
        return self.blocks[self._begin_block() - 1]

    def _begin_block(self) -> int:
        self.blocks.append(Block())
        self._in_flags = None
        return len(self.blocks) - 1

    def _scratch_bases(self) -> dict[Space, int]:
        """Where the workgroup's memory and the thread's stack begin. Each has its own of these."""
        layout, bases = self._layout, {}
        if layout.shared_size:
            start = self._scaled(self._group_id(), _constant(layout.shared_size))
            bases[Space.WORKGROUP] = self._emit("add", start, Uniform(argument=layout.scratch))
        if layout.stack_size:
            first = self._scaled(self._group_id(), _constant(layout.group_size))
            thread = self._emit("add", first, self._local_id())
            start = self._scaled(thread, _constant(layout.stack_size))
            bases[Space.STACK] = self._emit("add", start, Uniform(argument=layout.scratch + 1))
        return bases

    def _address(self, access: Instruction) -> tuple[Source | Uniform, Source | Uniform]:
        """Its two terms."""
        (space, unit, _, _), index = access.access, self._places[access.sources[0]]
        distance = self._emit("shl", index, Immediate(unit // 2)) if unit > 1 else index
        return distance, self._bases.get(space, Uniform(argument=access.immediate))

    def _add_transfer(self, access: Instruction, mask: int | None) -> None:
        """Unless it is known to be aligned to its size, it goes by elements, less unused ones."""
        (space, unit, size, _), (index, *names) = access.access, access.sources
        self._origin = access.pointer_origin
        is_aligned = space is not Space.TENSOR or access.immediate in self._layout.aligned
        step = size if is_aligned and unit << self._alignments[index] >= size else unit
        address = self._address(access)
        start = self._emit("add", *address) if step < size else None
        results = dict(zip(range(0, size, 4), access.results, strict=False))
        unused = {at for at, name in results.items() if step == 4 < size and name not in self._used}
        for at in (at for at in range(0, size, step) if at not in unused):
            words = [self._places[name] for name in names[at // 4 :][: -(-step // 4)]]
            if words and at % 4:
                words = [self._emit("shr", *words, _constant(8 * (at % 4)))]
            if step in _TMU_TYPES:
                self.append("not", "tmuc", Immediate(7 - _TMU_TYPES[step]))
            for word in words:
                self.append("mov", "tmud", word)
            terms = address if start is None else (start, Immediate(at))
            self.append("add", "tmua", *terms, flag=self._active(mask))
        if results.keys() - unused:
            self.append("thrsw")
            for at in (at for at in range(0, size, min(step, 4)) if at not in unused):
                name, piece = access.results[at // 4], self._emit("ldtmu")
                if at % 4:
                    raised = self._emit("shl", piece, _constant(8 * (at % 4)))
                    piece = self._emit("or", self._places[name], raised)
                self._places[name] = piece

    def _add_atomic(self, access: Instruction, mask: int | None) -> None:
        update, (_, *names) = access.access.update, access.sources
        assert update is not None
        self._origin, address = access.pointer_origin, self._address(access)
        kind = _TMU_TYPES.get(4 * len(names), 7)
        self.append("mov", "tmuc", Uniform(0xFFFF_FF80 | _TMU_UPDATES[update] << 3 | kind))
        for name in reversed(names):
            self.append("mov", "tmud", self._places[name])
        self.append("add", "tmua", *address, flag=self._active(mask))
        self.append("thrsw")
        self._places[access.results[0]] = self._emit("ldtmu")

    def _value(self, instruction: Instruction) -> Source | Uniform:
        op, sources = instruction.op, [self._places[name] for name in instruction.sources]
        match op:
            case Op.CONSTANT:
                return _constant(instruction.immediate)
            case Op.ARGUMENT:
                return Uniform(argument=instruction.immediate)
            case Op.THREAD_ID:
                first = self._emit("shl", self._group_id(), Immediate(4))
                return self._emit("or", first, self._local_id())
            case Op.GROUP_ID:
                return self._group_id()
            case Op.LOCAL_ID:
                return self._local_id()
            case Op.WIDEN:
                self.append("fmov", result := next(self._fresh), *sources, unpack="l")
                return result
            case Op.SELECT:
                return self._choose(instruction.sources[0], *sources[1:])
            case Op.IMUL:
                return self._multiply(*instruction.sources)
            case Op.FMA:
                return self._emit("fadd", self._emit("fmul", *sources[:2]), sources[2])
            case Op.FDIV:
                return self._divide(*instruction.sources)
            case Op.SQRT:
                return self._emit("recip", self._emit("rsqrt", *sources))
            case Op.FNEG:
                return self._emit("xor", *sources, _constant(_SIGN))
            case Op.FABS:
                return self._emit("and", *sources, _constant(_SIGN - 1))
            case Op.FMIN | Op.FMAX:
                return self._extreme(op.name.lower(), instruction.sources)
        if op in _COMPARISONS:
            return self._choose(instruction.results[0], _ONE, _ZERO)
        return self._emit(_PLAIN[op], *sources)

    def _group_id(self) -> int:
        if not self._layout.rows:
            return GROUP_ID
        row = self._emit("shl", self._emit("shr", GROUP_ID, _constant(16)), Immediate(ROW_BITS))
        return self._emit("or", row, self._emit("and", GROUP_ID, _constant(0xFFFF)))

    def _local_id(self) -> int:
        if self._layout.group_size == LANES:
            return self._emit("eidx")
        bits = max((self._layout.group_size - 1).bit_length(), _FEWEST_LOCAL_BITS)
        return self._emit("shr", LOCAL_ID, _constant(32 - bits))

    def _choose(self, condition: int, if_true: Source | Uniform, if_false: Source | Uniform) -> int:
        result = self._emit("mov", if_false)
        self.append("mov", result, if_true, flag=_if(self._test(condition)))
        return result

    def _multiply(self, *names: int) -> int:
        for name, other in (names, names[::-1]):
            definition = self._definitions[name]
            if definition.op is Op.CONSTANT and definition.immediate.bit_count() == 1:
                distance = _constant(definition.immediate.bit_length() - 1)
                return self._emit("shl", self._places[other], distance)
        return self._scaled(*(self._places[name] for name in names))

    def _scaled(self, *given: Source | Uniform) -> int:
        factors = [self._emit("mov", f) if isinstance(f, Uniform) else f for f in given]
        self.append("multop", None, *factors)
        return self._emit("umul24", *factors)

    def _divide(self, dividend: int, divisor: int) -> int:
        """Multiply by the reciprocal, after scaling both if that would overflow or lose bits."""
        a, b = self._places[dividend], self._places[divisor]
        if self._definitions[dividend].op is Op.CONSTANT and a == _constant(bits_of(1)):
            return self._emit("recip", b)
        definition = self._definitions[divisor]
        moderate = definition.op in (Op.SQRT, Op.TO_FLOAT) or (
            definition.op is Op.CONSTANT
            and _SMALLEST_DIVISOR <= definition.immediate & ~_SIGN <= _LARGEST_DIVISOR
        )
        if not moderate:
            size = self._emit("and", b, _constant(_SIGN - 1))
            scale = self._emit("mov", _constant(bits_of(1)))
            for limit, beyond, factor in (
                (_SMALLEST_DIVISOR, "ifa", 2.0**24),
                (_LARGEST_DIVISOR, "ifna", 0.25),
            ):
                self.append("sub", None, size, _constant(limit), flag="pushn")
                self.append("mov", scale, _constant(bits_of(factor)), flag=beyond)
            a, b = self._emit("fmul", a, scale), self._emit("fmul", b, scale)
        return self._emit("fmul", a, self._emit("recip", b))

    def _extreme(self, name: str, sources: tuple[int, ...]) -> int:
        """A minimum or a maximum that passes a NaN on, where the QPU's own prefers the number."""
        result = self._emit(name, *(self._places[source] for source in sources))
        for source in sources:
            definition, place = self._definitions[source], self._places[source]
            if definition.op is not Op.CONSTANT or definition.immediate & ~_SIGN > 0x7F80_0000:
                self.append("fcmp", None, place, place, flag="pushz")
                self.append("mov", result, place, flag="ifna")
        return result

    def _emit(self, name: str, *sources: Source | Uniform) -> int:
        self.append(name, result := next(self._fresh), *sources)
        return result


def _constant(bits: int) -> Immediate | Uniform:
    return Immediate(bits) if bits in SMALL_IMMEDIATES else Uniform(bits)
