"""Runs IR directly, with no GPU around it, and generates programs that use all of it."""

import random
from itertools import count

import numpy as np
from attrs import astuple

from gpureplay.device import PAGE_SIZE
from gpureplay_emulator.memory import PhysicalMemory
from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.builder import Builder
from gpureplay_emulator.shader.dispatch import Dispatch
from gpureplay_emulator.shader.engine import Engine
from gpureplay_emulator.shader.ir import Op, System, Type
from gpureplay_emulator.shader.launch import Launch, Scratch
from gpureplay_emulator.shader.liveness import link
from gpureplay_emulator.shader.source import Origin
from gpureplay_emulator.shader.tables import Table
from gpureplay_emulator.shader.translation import SPAN_PAGES, AccessError, Span, Use, VirtualMemory

PAGES = 128
SIZE = PAGES * PAGE_SIZE
BASE = 0x20_0000
"""Where memory is mapped, and again 4 GB above. Its first page is read-only."""
COUNTERS = BASE + 2 * PAGE_SIZE - 32
"""64 bytes that all threads make atomics on."""
OWN = BASE + 3 * PAGE_SIZE
OWN_SIZE = 272
RESULTS = BASE + 64 * PAGE_SIZE
GROUP_SIZE = (16, 2, 1)
REGISTERS = 8

_ORIGIN = Origin("tests", ())


class Pages:
    """Neighbours in RAM in pairs, so that some accesses that cross a page are in one piece."""

    frames = np.arange(PAGES, dtype=np.uint64) ^ 2

    def translate(self, address, use):
        page, offset = divmod(address % (1 << 32) - BASE, PAGE_SIZE)
        if address >> 33 or not (use is Use.WRITE) <= page < PAGES:
            raise AccessError(address, use, 1)
        return int(self.frames[page]) * PAGE_SIZE + offset

    def span(self, address):
        pages = np.arange(SPAN_PAGES)
        offsets = np.resize(self.frames, SPAN_PAGES) * PAGE_SIZE
        return Span(offsets, pages < PAGES, (pages < PAGES) & (pages > 0))


def run(program, data=b"", groups=6, observer=None, uniforms=(100, 0, 102, 103), **engine):
    """Memory starts with `data`. Returns all that the run changed or counted."""
    ram, engine = PhysicalMemory(SIZE), Engine(**engine)
    engine.observer = observer or engine.observer
    pages = ram.bytes.reshape(PAGES, PAGE_SIZE)
    pages[Pages.frames] = np.frombuffer(bytes(data).ljust(SIZE, b"\0"), np.uint8).reshape(PAGES, -1)
    identity = repr((program.machine, program.blocks)).encode()
    launch = Launch(
        shader=engine.shaders.find(_ORIGIN, identity, lambda: (program, True)),
        local_size=GROUP_SIZE,
        group_count=(groups, 1, 1),
        uniforms=np.uint32(uniforms),
        settings=np.arange(200, 208, dtype=np.uint32),
        stack=Scratch(1 << 40, 48),
        shared=Scratch(1 << 36, 80),
        batch_groups=groups,
    )
    dispatch = Dispatch(launch, VirtualMemory(ram, Pages()), engine, lambda work: work.longest)
    dispatch.run_until(1 << 40)
    fault = dispatch.fault
    return {
        "memory": pages[Pages.frames].tobytes(),
        "written": ram.written.tolist(),
        "work": astuple(dispatch.work),
        "fault": fault and (fault.thread, fault.block, getattr(fault.cause, "args", fault.cause)),
    }


def at(result, address, count, dtype=np.uint32):
    return np.frombuffer(result["memory"], dtype, count, address - BASE)


def thread_of(builder):
    row = builder.system(System.GROUP_X) * GROUP_SIZE[1] + builder.system(System.LOCAL_Y)
    return row * GROUP_SIZE[0] + builder.system(System.LOCAL_X)


def one_block(builder, machine=None, exit=None):
    blocks = {ir.ENTRY: builder.finish(exit or ir.End()), 0: Builder().finish(ir.End())}
    return link(machine or ir.Machine(1, REGISTERS), blocks)


_INTEGER = [Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.SHL, Op.LSHR, Op.ASHR]
_FLOAT = [Op.FADD, Op.FMUL, Op.FDIV, Op.FSQRT, Op.FMA, Op.FMIN, Op.FMAX, Op.FROUND]
_WIDTHS = [Type.I8, Type.I16, Type.I32, Type.I64]


def generate(seed):
    return Generator(seed).program()


class Generator:
    def __init__(self, seed):
        self.choose = random.Random(seed)
        self.machine = ir.Machine((1, 16, 4, 1, 8, 2)[seed % 6], REGISTERS + 3, seed % 4 == 1)
        self.faults = seed % 5 == 4
        self.blocks, self.numbers = {}, count()
        self.begin(ir.ENTRY)

    def program(self):
        for register in range(REGISTERS):
            (word,) = self.b.load(self.address(BASE, (thread_of(self.b) * 4 + register) * 4), 4)
            self.b.write(register, word)
            self.jump()
        for _ in range(3):
            self.statements(0)
        if self.faults:
            self.b.require(~(self.agreed() & 63).equals(3), 77)
        for first in range(0, REGISTERS, 4):
            address = self.address(RESULTS, (thread_of(self.b) * REGISTERS + first) * 4)
            self.b.store(address, 16, [self.b.read(first + n) for n in range(4)])
            self.jump()
        self.end(ir.End())
        return link(self.machine, self.blocks)

    def address(self, start, index):
        return index + start

    def begin(self, address):
        self.start, self.b = address, Builder(flush_to_zero=self.choose.random() < 0.3)

    def end(self, exit, issues=2):
        cost = ir.Cost(issues, *(self.choose.randrange(3) for _ in range(3)))
        self.blocks[self.start] = self.b.finish(exit, cost)

    def jump(self, **how):
        self.end(ir.Jump(target := next(self.numbers), **how))
        self.begin(target)

    def statements(self, depth):
        simple = [self.arithmetic] * 3 + [self.load, self.store, self.atomic, self.other]
        for _ in range(self.choose.randint(2, 5)):
            if depth < 2 and self.choose.random() < 0.25:
                self.choose.choice([self.branch, self.switch, self.loop])(depth + 1)
            else:
                self.choose.choice(simple)()

    def word(self):
        return self.b.read(self.choose.randrange(REGISTERS))

    def value(self, kind):
        if self.choose.random() < 0.15:
            return self.b.constant(self.choose.choice([0, 1, 5, -1, 0x3C00, 0x8000_0001]), kind)
        return (
            self.word().apply(Op.PACK, self.word())
            if kind is Type.I64
            else self.word().resized(kind)
        )

    def keep(self, value):
        """Mixes it into a register, so that little is overwritten before it shows."""
        if value.definition.type is Type.I64:
            value = value.apply(Op.LOW) ^ value.apply(Op.HIGH)
        register = self.choose.randrange(REGISTERS)
        word = value.resized(Type.I32, signed=self.choose.random() < 0.5)
        self.b.write(register, word ^ self.b.read(register) if self.choose.random() < 0.7 else word)

    def condition(self):
        kind, op = self.choose.choice(_WIDTHS), self.choose.choice([Op.ULT, Op.SLT, Op.EQ])
        if self.choose.random() < 0.4:
            kind, op = (
                self.choose.choice(_WIDTHS[1:3]),
                self.choose.choice([Op.FLT, Op.FLE, Op.FEQ]),
            )
        return self.value(kind).apply(op, self.value(kind))

    def agreed(self):
        """A word that is the same throughout the warp."""
        return self.word().apply(Op.SHUFFLE, imm=self.choose.randrange(16) * ((1 << 64) // 15))

    def arithmetic(self):
        choose = self.choose
        kind, op = choose.choice(_WIDTHS), choose.choice(_INTEGER)
        result = self.value(kind).apply(op, self.value(kind))
        self.keep(result.resized(choose.choice(_WIDTHS), signed=choose.random() < 0.5))
        kind, op = choose.choice(_WIDTHS[1:3]), choose.choice(_FLOAT)
        operands = [self.value(kind) for _ in range(ir.FLOAT_OPERANDS[op])]
        result = self.b.emit(op, *operands, imm=choose.randrange(4) * (op is Op.FROUND))
        result = self.condition().select(result, operands[0])
        conversions = [Op.F_TO_S, Op.F_TO_U, Op.F_WIDEN if kind is Type.I16 else Op.F_NARROW]
        self.keep(choose.choice([result, result.apply(choose.choice(conversions))]))

    def other(self):
        choose, b = self.choose, self.b
        match choose.randrange(8):
            case 0:
                self.keep(self.word().apply(Op.SHUFFLE, imm=choose.getrandbits(64)))
            case 1:
                self.keep(self.condition().apply(Op.ANY).select(self.word(), b.uniform(3)))
            case 2:
                self.keep(b.system(choose.choice(list(System))))
                self.keep(b.setting(5))
            case 3:
                self.keep(self.word().apply(Op.LOOKUP, imm=choose.choice(list(Table))))
            case 4:
                self.keep(b.fetch((self.agreed() & 0xFFF) + BASE))
            case 5:
                self.keep(b.emit(Op.FMA_SCALED, *(self.word() for _ in range(3)), self.word() & 7))
                self.keep(self.word().apply(Op.UDIV, self.word()).apply(Op.S_TO_F))
                self.keep(self.word().apply(Op.U_TO_F))
            case _:
                self.jump(**{choose.choice(["barrier", "yields"]): True})

    def access(self, start, reach):
        """An address, a size and a predicate."""
        choose, size = self.choose, self.choose.choice([*range(1, 17), 4, 4, 8, 12, 16])
        address = (self.word() & reach - 1) + start
        if self.faults and choose.random() < 0.2:
            # It must fault, or warps would race there. If it can, it begins in the last page.
            wild = BASE + SIZE + (3 if size <= 4 or self.machine.wraps else -3)
            address = (self.word() & 31).equals(1).select(wild, address)
        if size % 4 == 0 and choose.random() < 0.6:
            address &= -4
        if choose.random() < (0.8 if self.machine.warp == 1 else 0.3):
            address = address.apply(Op.PACK, 0)
        return address, size, choose.choice([None, None, self.condition()])

    def own(self):
        """A warp's threads share their memory, and so overwrite each other in a known order."""
        warp = thread_of(self.b) >> self.machine.warp.bit_length() - 1
        return self.access(warp * OWN_SIZE + OWN, self.choose.choice([32, 256]))

    def words(self, size):
        return [self.word() for _ in range(ir.word_count(size))]

    def load(self):
        for word in self.b.load(*self.own()):
            self.keep(word)
        self.jump()

    def store(self):
        address, size, wanted = self.own()
        self.b.store(address, size, self.words(size), wanted)
        self.jump()

    def atomic(self):
        address, size, wanted = self.choose.choice([self.own(), self.access(COUNTERS, 32)])
        update = self.b.constant(self.choose.choice(list(ir.Update)))
        if self.choose.random() < 0.3:
            update = self.agreed() & 7
        for word in self.b.atomic(
            address, size, update, self.words(size), self.words(size), wanted
        ):
            self.keep(word)
        self.jump()

    def arms(self, exit_to, number, depth):
        """`exit_to` makes the exit from the arms' addresses."""
        starts = [next(self.numbers) for _ in range(number)]
        self.end(exit_to(*starts))
        unfinished = []
        for start in starts:
            self.begin(start)
            self.statements(depth)
            unfinished.append((self.start, self.b))
        join = next(self.numbers)
        for self.start, self.b in unfinished:
            self.end(ir.Jump(join))
        self.begin(join)

    def branch(self, depth):
        selector = (self.agreed() & 1).equals(1)
        self.arms(lambda *ways: ir.Branch(selector.index, *ways), 2, depth)

    def switch(self, depth):
        selector = self.agreed() & 7

        def switch(a, b, otherwise):
            return ir.Switch(selector.index, ((0, a), (2, b), (3, a), (7, b)), otherwise)

        self.arms(switch, 3, depth)

    def loop(self, depth):
        """Some are costly enough to outlast a round."""
        counter = REGISTERS + depth
        self.b.write(counter, (self.agreed() & 3) + 1)
        self.jump()
        top = self.start
        self.statements(depth)
        self.b.write(counter, left := self.b.read(counter) - 1)
        after = next(self.numbers)
        self.end(ir.Branch(left.equals(0).index, after, top), self.choose.choice([2, 5000]))
        self.begin(after)
