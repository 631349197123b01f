"""Several threads in one host vector, and the way back to single threads."""

import numpy as np
import pytest

from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.builder import Builder
from gpureplay_emulator.shader.ir import Op, System, Type
from gpureplay_emulator.shader.tiers import Tier, best_tier
from support.executors import CPUS, compiled_on, seeds
from support.ir_programs import (
    BASE,
    OWN,
    OWN_SIZE,
    REGISTERS,
    RESULTS,
    SIZE,
    Generator,
    at,
    one_block,
    run,
    thread_of,
)
from support.shaders import awkward_words

CONSTANTS = BASE + 96 * 4096
"""No thread writes from here on."""


def element(builder, index):
    """Of a pointer in the first two uniforms."""
    pointer = builder.uniform(0).apply(Op.PACK, builder.uniform(1))
    return pointer + index.resized(Type.I64, signed=True)


class GangPrograms(Generator):
    """Its threads mostly agree, and their addresses mostly lie on a line."""

    def __init__(self, seed):
        super().__init__(seed)
        self.machine = ir.Machine(1, REGISTERS + 3)

    def agreed(self):
        (word,) = self.b.load(self.b.constant(CONSTANTS + self.choose.randrange(99), Type.I64), 4)
        dissents = (self.word() & 31).equals(9) if self.choose.random() < 0.3 else None
        return dissents.select(~word, word) if dissents else word

    def other(self):
        if self.choose.random() < 0.5:
            self.keep(self.b.system(self.choose.choice(list(System))))
        else:
            self.jump(**{self.choose.choice(["barrier", "yields"]): True})

    def address(self, start, index):
        """As compilers make them: an index of 32 bits that is widened, or two halves."""
        if self.choose.random() < 0.3:
            return (index + start).apply(Op.PACK, 0)
        signed, bias = self.choose.random() < 0.5, self.choose.choice([0, 0, 40, -70])
        if bias < 0 and not signed:  # It wraps around between two threads, into the second map.
            return (index + bias).resized(Type.I64) + (start - bias)
        return (index + bias).resized(Type.I64, signed=signed) + (start - bias)

    def size(self):
        return self.choose.choice([1, 2, 3, 4, 4, 7, 8, 12, 16, 16, 16])

    def load(self):
        choose, size = self.choose, self.size()
        index = thread_of(self.b) * choose.choice([0, size, size, 64, 333, -size])
        index += choose.choice([self.agreed(), self.agreed(), self.word()]) & 0xFFF
        start = SIZE + BASE - 5000 if self.faults and choose.random() < 0.2 else CONSTANTS + 4000
        base, indexed = self.address(start, index), choose.random() < 0.4
        for _ in range(choose.randint(1, 4)):
            distance = choose.choice([0, 16, 52, 3000, 9000])
            address = element(self.b, index + distance + CONSTANTS) if indexed else base + distance
            for word in self.b.load(address, size):
                self.keep(word)
        self.jump()

    def store(self):
        address = self.address(OWN, thread_of(self.b) * OWN_SIZE + (self.word() & 63))
        size = self.size()
        self.b.store(address, size, self.words(size))
        self.jump()

    def atomic(self):
        """Adds to a word that lies next to its neighbours', which a gang must do only once."""
        size = self.choose.choice([1, 2, 4, 16])
        address = self.address(RESULTS + 2048 * size + 8190, thread_of(self.b) * size)
        self.b.store(address, size, [word + self.word() for word in self.b.load(address, size)])
        self.jump()

    def program(self):
        program = super().program()
        assert best_tier(program) is Tier.GANGS
        return program


@pytest.mark.parametrize("seeds", seeds(3, 100), ids=str)
def test_generated_programs(seeds):
    faults = 0
    for seed in seeds:
        program, data = GangPrograms(seed).program(), awkward_words(seed, SIZE // 4)
        expected = run(program, data, executor="interpreter")
        faults += bool(expected["fault"])
        level = CPUS[seed % len(CPUS)]
        got = run(program, data, threads=1 + seed % 3, **compiled_on(level))
        assert [key for key in expected if got[key] != expected[key]] == [], seed
    assert faults <= len(seeds) // 3


def test_the_stores_of_a_gang_that_parts_are_undone():
    b = Builder()
    address = (thread_of(b) * 4 + RESULTS).apply(Op.PACK, 0)
    b.store(address, 4, [b.load(address, 4)[0] + 1])
    odd = (thread_of(b) & 1).equals(1)
    program = one_block(b, exit=ir.Branch(odd.index, 0, 0))
    assert at(run(program, **compiled_on("host")), RESULTS, 192).tolist() == [1] * 192


def test_an_index_that_overflows_between_two_loads():
    """The second load goes 4 GB back. That address is negative, and so reads as zero."""
    b, first = Builder(), (1 << 31) - 64
    index = (thread_of(b) & 3) * 4 + first
    words = [b.load(element(b, index + n), 4)[0] for n in (0, 64)]
    b.store((thread_of(b) * 8 + RESULTS).apply(Op.PACK, 0), 8, words)
    pointer = np.uint64([(BASE + 128 - first) % (1 << 64)]).view(np.uint32)
    engines = {"executor": "interpreter"}, compiled_on("host")
    for engine in engines:
        result = run(one_block(b), b"\1" * 4096, uniforms=pointer, **engine)
        assert at(result, RESULTS, 384).tolist() == [0x01010101, 0] * 192
