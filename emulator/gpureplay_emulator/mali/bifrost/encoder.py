"""Turns clauses into machine code: assigns register ports, and packs constants."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

from attrs import evolve

from gpureplay_emulator.mali.bifrost import fields, quadwords
from gpureplay_emulator.mali.bifrost.opcodes import OPCODES, Opcode, Unit
from gpureplay_emulator.mali.bifrost.ports import Ports, encode_ports, encode_wide_ports
from gpureplay_emulator.mali.bifrost.syntax import (
    Clause,
    Constant,
    EncodingError,
    Flow,
    Instruction,
    Message,
    Register,
    Result,
    Source,
    Target,
    Tuple,
    Uniform,
)

_MIRRORED_TESTS = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_PASSTHROUGH = {Result.FMA_BEFORE: fields.FMA_BEFORE, Result.ADD_BEFORE: fields.ADD_BEFORE}
_WIDE_ADD_NOP = 0x3D965


@cache
def find_opcode(unit: Unit, name: str, flags: frozenset[str]) -> Opcode:
    """The encoding that can express exactly these flags."""
    named = [opcode for opcode in OPCODES if (opcode.unit, opcode.name) == (unit, name)]
    if not named:
        raise EncodingError(f"the {unit.name} unit has no instruction {name}")
    for opcode in named:
        if _modifier_bits(opcode, flags) is not None:
            return opcode
    raise EncodingError(f"{name} cannot have the flags {', '.join(sorted(flags)) or '(none)'}")


def encode_shader(clauses: Sequence[Clause], targets: Sequence[int | None]) -> bytes:
    """Lay clauses end to end. `targets` gives the index of the clause that each branches to."""
    starts = [0, *accumulate(len(encode_clause(clause)) for clause in clauses)]
    code = []
    for index, (clause, target) in enumerate(zip(clauses, targets, strict=True)):
        if target is not None:
            clause = _retargeted(clause, starts[target] - starts[index])
        falls_through = clause.flow is not Flow.END and index + 1 < len(clauses)
        code.append(encode_clause(clause, clauses[index + 1] if falls_through else None))
    return b"".join(code)


def encode_clause(clause: Clause, following: Clause | None = None) -> bytes:
    clause.validate()
    wide = clause.message is Message.WIDE
    words = [_fast_words(pair, wide=wide) for pair in clause.tuples]
    packed = [_constant_bits(pair) for pair in words]
    constants, relative = _place_constants(packed, branches=clause.target is not None)
    tuples = []
    for index, pair in enumerate(clause.tuples):
        bits = _encode_tuple(pair, clause.tuples[index - 1], words[index], index == 0, wide)
        if (constant := packed[index]) is not None:
            is_branch = clause.target is not None and index == len(packed) - 1
            plain = (n for n, c in enumerate(constants) if c == constant >> 4 and n != relative)
            place = relative if is_branch and relative is not None else next(plain)
            bits |= fields.CONSTANT_SELECTORS[place] << 4 | constant & 0xF
        tuples.append(bits)
    places = frozenset() if relative is None else frozenset([relative])
    header = _header(clause, following)
    return quadwords.pack(quadwords.RawClause(header, tuple(tuples), tuple(constants), places))


def _retargeted(clause: Clause, offset: int) -> Clause:
    fma, add = clause.tuples[-1]
    add = evolve(add, sources=(*add.sources[:-1], Target(offset)))
    return evolve(clause, tuples=(*clause.tuples[:-1], Tuple(fma, add)))


def _header(clause: Clause, following: Clause | None) -> int:
    jumps = clause.tuples[-1].add.opcode.name == "JUMP"
    return (
        fields.FLOW.insert(clause.flow)
        | fields.PREFETCH.insert(following is not None and not jumps)
        | fields.STAGING_BARRIER.insert(clause.staging_barrier)
        | fields.STAGING.insert(next((m.staging or 0 for m in clause.messages), 0))
        | fields.WAIT.insert(clause.wait)
        | fields.SLOT.insert(clause.slot)
        | fields.MESSAGE.insert(clause.message)
        | fields.NEXT_MESSAGE.insert(following.message if following else Message.NONE)
    )


def _fast_words(pair: Tuple, *, wide: bool) -> list[Source]:
    """The low and the high word that the tuple's one uniform-or-constant port must supply."""
    wanted = [source for source in pair.fma.sources if source != Constant(0)]
    wanted = list(dict.fromkeys(wanted + list(pair.add.sources)))
    wanted = [source for source in wanted if isinstance(source, Uniform | Constant | Target)]
    if uniforms := [source.word for source in wanted if isinstance(source, Uniform)]:
        words: list[Source] = [Uniform(uniforms[0] & ~1), Uniform(uniforms[0] | 1)]
    elif any(isinstance(source, Target) for source in wanted):
        words = [wanted[0] if len(wanted) > 1 else Constant(0), wanted[-1]]
    else:
        words = [*wanted, Constant(0), Constant(0)][:2]
    if not set(wanted) <= set(words[:1] if wide else words):
        raise EncodingError("a tuple can read one pair of uniforms, or two constants")
    if not wide and any(isinstance(word, Constant) and word.bits >> 32 for word in words):
        raise EncodingError("a constant has more than 32 bits")
    return words


def _constant_bits(words: list[Source]) -> int | None:
    match words:
        case [Constant(low), Constant(high)]:
            return low | high << 32 or None
        case [Constant(low), Target(offset)]:
            return low | offset % (1 << fields.OFFSET_BITS) << 32
    return None


def _place_constants(packed: list[int | None], *, branches: bool) -> tuple[list[int], int | None]:
    """The clause's constants in order, and the place of the one that holds the branch offset."""
    count = len(packed)
    plain = packed[:-1] if branches else packed
    constants = list(dict.fromkeys(bits >> 4 for bits in plain if bits is not None))
    relative = None
    if branches:
        relative = next(n for n in range(2) if quadwords.can_be_relative(n, count))
        constants += [0] * (relative - len(constants))
        constants.insert(relative, (packed[-1] or 0) >> 4)
    if len(constants) > (capacity := quadwords.constant_capacity(count)):
        raise EncodingError(f"a clause of {count} tuples has room for {capacity} constants")
    for index in range(quadwords.first_paired_constant(count), len(constants), 2):
        if index + 1 == len(constants):
            constants.append(0 if index == relative else constants[index])
        if index != relative:
            constants[index : index + 2] = quadwords.order_pair(*constants[index : index + 2])
    return constants, relative


def _encode_tuple(pair: Tuple, before: Tuple, words: list[Source], first: bool, wide: bool) -> int:
    sources = (*pair.fma.sources, *pair.add.sources)
    registers = sorted({source.number for source in sources if isinstance(source, Register)})
    problem = EncodingError("a tuple can read three registers")
    for reads in _port_assignments(registers):
        ports = Ports(reads, before.fma.destination, before.add.destination)
        try:
            bits = encode_wide_ports(ports) if wide else encode_ports(ports, first=first)
            bits |= fields.FMA.insert(_encode_instruction(pair.fma, ports, words, wide))
            add = _WIDE_ADD_NOP if wide else _encode_instruction(pair.add, ports, words, wide)
        except EncodingError as error:
            problem = error
            continue
        if isinstance(words[0], Uniform):
            bits |= fields.FAST_ACCESS.insert(fields.UNIFORM_BIT | words[0].word // 2)
        return bits | fields.ADD.insert(add)
    raise problem


def _port_assignments(registers: list[int]) -> Iterator[tuple[int | None, int | None, int | None]]:
    if len(registers) < 3:
        low, high = (*registers, None, None)[:2]
        yield low, high, None
    elif len(registers) == 3:
        for third in registers:
            low, high = (register for register in registers if register != third)
            yield low, high, third


def _encode_instruction(
    instruction: Instruction, ports: Ports, words: list[Source], wide: bool
) -> int:
    opcode, flags = instruction.opcode, instruction.flags
    selectors = [_selector(source, opcode.unit, ports, words) for source in instruction.sources]
    if opcode.ascending is not None and not opcode.accepts(selectors):
        flags = frozenset(_MIRRORED_TESTS.get(flag, flag) for flag in flags)
        opcode = find_opcode(opcode.unit, opcode.name, flags)
        selectors[:2] = selectors[1], selectors[0]
    if not wide and not opcode.accepts(selectors):
        raise EncodingError(f"{opcode.name} cannot take its sources from these places")
    bits = opcode.base | (_modifier_bits(opcode, flags) or 0)
    return bits | sum(n << low for n, low in zip(selectors, opcode.sources, strict=True))


def _selector(source: Source, unit: Unit, ports: Ports, words: list[Source]) -> int:
    if isinstance(source, Register):
        return ports.reads.index(source.number)
    if source == (Constant(0) if unit is Unit.FMA else Result.FMA_NOW):
        return fields.ZERO_OR_FMA
    if source is Result.FMA_NOW:
        raise EncodingError("only the ADD unit can read t")
    return (
        _PASSTHROUGH[source]
        if isinstance(source, Result)
        else fields.FAST_LOW + words.index(source)
    )


def _modifier_bits(opcode: Opcode, flags: frozenset[str]) -> int | None:
    if not opcode.implied <= flags:
        return None
    bits, left = 0, set(flags - opcode.implied)
    for modifier in opcode.modifiers:
        choice = next((flag for flag in modifier.choices if flag in left), "")
        if choice not in modifier.choices:
            return None
        left.discard(choice or "")
        bits |= modifier.choices.index(choice) << modifier.low
    return None if left else bits
