"""The IR itself, in both executors, for warps of every width."""

from fractions import Fraction

import numpy as np
import pytest

from gpureplay_emulator.shader import ir
from gpureplay_emulator.shader.builder import Builder
from gpureplay_emulator.shader.events import Access, AccessKind, Barrier, Instructions
from gpureplay_emulator.shader.ir import Op, Type
from gpureplay_emulator.shader.liveness import link
from gpureplay_emulator.shader.observer import Observer
from support.executors import LEVELS, compiled_on, seeds
from support.floats import bits
from support.ir_programs import (
    BASE,
    COUNTERS,
    OWN,
    REGISTERS,
    RESULTS,
    SIZE,
    at,
    generate,
    one_block,
    run,
    thread_of,
)
from support.shaders import awkward_words

EXECUTORS = [{"executor": "interpreter"}, *(compiled_on(level) for level in LEVELS[:3])]
each_executor = pytest.mark.parametrize("engine", EXECUTORS, ids=["interpreter", *LEVELS[:3]])


def applied(function, operands, engine, **options):
    """`function` takes a row of up to four words, and gives one."""
    rows = np.zeros((-(-len(operands) // 32) * 32, 4), np.uint32)
    rows[: len(operands), : len(operands[0])] = operands
    builder = Builder(**options)
    thread = thread_of(builder)
    result = function(*builder.load(thread * 16 + BASE, 16)).resized(Type.I32)
    builder.store(thread * 4 + RESULTS, 4, [result])
    program = one_block(builder, ir.Machine(4, REGISTERS))
    return at(run(program, rows, len(rows) // 32, **engine), RESULTS, len(operands))


@pytest.mark.parametrize("seeds", seeds(6, 120), ids=str)
def test_generated_programs(seeds):
    faults = 0
    for seed in seeds:
        program, data = generate(seed), awkward_words(seed, SIZE // 4)
        expected = run(program, data, executor="interpreter")
        faults += bool(expected["fault"])
        for threads in (1, 3):
            got = run(program, data, threads=threads, **compiled_on(LEVELS[seed % len(LEVELS)]))
            assert [key for key in expected if got[key] != expected[key]] == [], (seed, threads)
    assert 0 < faults <= len(seeds) // 3


def test_the_generated_programs_use_every_part_of_the_ir():
    blocks = [block for seed in range(12) for block in generate(seed).blocks.values()]
    code = [instruction for block in blocks for instruction in block.code]
    assert {i.op for i in code} == set(Op)
    assert {i.type for i in code} == set(Type)
    assert {i.imm for i in code if i.op in ir.ACCESSES} == set(range(1, 17))
    assert {type(block.exit) for block in blocks} == {ir.Jump, ir.Branch, ir.Switch, ir.End}


@each_executor
def test_halves_convert_as_numpy_does(engine):
    halves = np.arange(0, 1 << 16, 7, dtype=np.uint16)
    singles = halves.view(np.float16).astype(np.float32)
    got = applied(lambda a, *_: a.resized(Type.I16).apply(Op.F_WIDEN), halves[:, None], engine)
    assert (
        got.tolist() == np.where(np.isnan(singles), ir.CANONICAL_NAN, singles.view("u4")).tolist()
    )

    ties = singles.view("u4")[::3] + np.resize([0xFFF, 0x1000, 0x1001], len(singles[::3]))
    words = np.concatenate([ties, awkward_words(0, 5000), bits([65519.9, 65520, 2.0**-25])])
    with np.errstate(all="ignore"):
        narrowed = words.astype(np.uint32).view(np.float32).astype(np.float16)
    expected = np.where(np.isnan(narrowed), 0x7E00, narrowed.view(np.uint16))
    got = applied(lambda a, *_: a.apply(Op.F_NARROW), words[:, None], engine)
    assert got.tolist() == expected.tolist()


@each_executor
def test_an_fma_of_halves_rounds_once(engine):
    """Each product lies halfway between two halves, and the addend is too small for binary32."""
    rows = np.array(
        [(3 * 2.0**10, 1 + n / 1024, 2.0**-24 * s) for n in range(300) for s in (1, -1)]
    )

    def nearest(exact):
        guess = np.float16(float(exact))
        near = (guess, *(np.nextafter(guess, np.float16(way)) for way in (0, np.inf)))
        return min(near, key=lambda half: abs(Fraction(float(half)) - exact)).view(np.uint16)

    def fma(*words):
        return words[0].builder.emit(Op.FMA, *(word.resized(Type.I16) for word in words[:3]))

    expected = [nearest(Fraction(a) * Fraction(b) + Fraction(c)) for a, b, c in rows]
    assert applied(fma, rows.astype(np.float16).view(np.uint16), engine).tolist() == expected


@each_executor
def test_flush_to_zero_drops_subnormal_operands_and_results(engine):
    rows = bits([[1e-40, 1e30], [-1e-30, 1e-10], [3, 5]]).reshape(3, 2)

    def products(flush):
        return applied(lambda a, b, *_: a.apply(Op.FMUL, b), rows, engine, flush_to_zero=flush)

    assert products(True).tolist() == bits([0.0, -0.0, 15]).tolist()
    assert products(False).view(np.float32).all()


@each_executor
def test_narrow_integers_wrap_and_extend(engine):
    def shifted_sum(a, b, *_):
        total = (a.resized(Type.I8) + b.resized(Type.I8)).apply(Op.ASHR, 9)
        return total.resized(Type.I16, signed=True)

    assert applied(shifted_sum, [[100, 100], [0x1FF, 5]], engine).tolist() == [0xFFE4, 2]


@each_executor
@pytest.mark.parametrize("warp", [1, 8])
def test_warps_make_their_atomics_in_order_on_any_number_of_host_threads(engine, warp):
    blocks = {}
    for block in (ir.ENTRY, 0):
        builder = Builder()
        one = [builder.constant(1)]
        (ticket,) = builder.atomic(builder.constant(COUNTERS), 2, builder.constant(0), one, one)
        builder.write(block + 1, ticket)
        blocks[block] = builder.finish(ir.Jump(block + 1))
    builder = Builder()
    builder.store(thread_of(builder) * 8 + RESULTS, 8, [builder.read(0), builder.read(1)])
    program = link(ir.Machine(warp, REGISTERS), blocks | {1: builder.finish(ir.End())})
    tickets = at(run(program, groups=8, threads=4, **engine), RESULTS, 512)
    in_order = np.arange(512).reshape(-1, 2, warp).transpose(0, 2, 1)
    assert tickets.tolist() == in_order.ravel().tolist()


def test_a_probe_hears_accesses_instructions_and_barriers():
    class Listener(Observer):
        def probe_for(self, dispatch, batch):
            return events.append

    events, builder = [], Builder()
    thread = thread_of(builder)
    builder.store(builder.constant(OWN + 12), 8, [thread, thread + 1], thread.equals(18))
    program = one_block(builder, ir.Machine(16, REGISTERS, wraps=True), ir.Jump(0, barrier=True))
    run(program, groups=1, observer=Listener())
    assert list(map(type, events)) == [Access, Access, Instructions, Barrier, Instructions]
    assert [
        (e.kind, e.threads.tolist(), e.addresses.tolist(), e.size, e.words.tolist())
        for e in events[:2]
    ] == [
        (AccessKind.STORE, [18], [OWN + 12], 4, [[18]]),
        (AccessKind.STORE, [18], [OWN], 4, [[19]]),
    ]
    assert [(e.block, len(e.threads)) for e in events[2:]] == [(-1, 32), (-1, 32), (0, 32)]
