"""Restoring a snapshot puts back all that a replay changes, so that it runs on as it did before."""

import ast
import inspect
import zlib
from bisect import insort
from contextlib import suppress
from enum import Enum
from functools import partial
from operator import itemgetter
from random import Random
from types import FunctionType, MethodType

import attrs
import numpy as np
import pytest

from gpureplay import Event, Recording, Stage
from gpureplay.device import PAGE_SIZE
from gpureplay.snapshot import BusyError, Snapshot, _attributes
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.mali.models import Model
from gpureplay_emulator.shader.cache import ShaderCache
from gpureplay_emulator.shader.engine import Engine
from gpureplay_emulator.shader.translation import VirtualMemory
from support.samples import IMAGE, digits, output, sample

NAMES = ("digits", "digits-v3d")
SHADERS = ShaderCache()
FIXED = (Recording, Model, Engine, FunctionType, type)
"""Descriptions, and settings that change nothing but speed."""
PLAIN = (int, float, str, bytes, memoryview, Enum, type(None))


class Moment:
    """A snapshot, and the pages of RAM, which it leaves to its owner."""

    def __init__(self, replayer):
        self.snapshot, self.ram = Snapshot(replayer), replayer.gpu.ram
        self.pages = memory_of(replayer)

    def restore(self):
        pages = self.ram.bytes.reshape(-1, PAGE_SIZE)
        pages[self.ram.changed_since(0)] = 0
        for frame, page in self.pages.items():
            pages[frame] = np.frombuffer(page, np.uint8)
        self.snapshot.restore()


def memory_of(replayer):
    """The pages that are not blank. Asking `changed_since` would itself change RAM's state."""
    ram = replayer.gpu.ram
    frames = np.union1d(np.flatnonzero(ram.written), np.flatnonzero(ram._used)).tolist()
    return {frame: ram.bytes[frame * PAGE_SIZE :][:PAGE_SIZE].tobytes() for frame in frames}


def attributes_of(item):
    if attrs.has(type(item)):
        return attrs.asdict(item, recurse=False)
    found = dict(vars(item))
    if isinstance(item, VirtualMemory):  # A TLB that was never made equals a blank one.
        tlbs = found.pop("entries", {}).values()
        found["entries"] = [(at, tlb[at]) for tlb in tlbs if len(at := np.flatnonzero(tlb != 0))]
    return found


def walk(replayer):
    """Everything that can be reached from a replayer, by path, and the classes on the way."""
    facts, classes = {}, set()
    ram, family = replayer.gpu.ram, replayer.recording.chip.family
    paths = {id(ram.bytes): "RAM", id(ram.data): "RAM", id(family): "the family"}

    def visit(item, path):
        if id(item) in paths:
            facts[path] = paths[id(item)]
        elif isinstance(item, PLAIN + FIXED):
            facts[path] = item if isinstance(item, PLAIN) else id(item)
        elif isinstance(item, np.ndarray):
            facts[path] = item.dtype, item.shape, zlib.crc32(item)
        elif isinstance(item, set):
            facts[path] = frozenset(item)
        elif isinstance(item, Random):
            facts[path] = item.getstate()
        elif isinstance(item, np.random.Generator):
            facts[path] = item.bit_generator.state
        elif isinstance(item, MethodType):
            facts[path] = item.__func__, id(item.__self__)
        elif isinstance(item, dict):
            facts[path] = type(item), list(item)
            visit(list(item.values()), f"{path}.values()")
        elif isinstance(item, list | tuple):
            facts[path] = [part if type(part) is int else ... for part in item]
            for index, part in enumerate(item):
                if type(part) is not int:
                    visit(part, f"{path}[{index}]")
        else:
            facts[path], paths[id(item)] = id(item), path
            classes.add(type(item))
            for name, value in sorted(attributes_of(item).items()):
                visit(value, f"{path}.{name}")

    visit(replayer, "replayer")
    return facts, classes


def create(name, faults=(), **options):
    return EmulatedReplayer(sample(name), faults=faults, threads=1, shaders=SHADERS, **options)


def started(name, faults, **options):
    replayer = create(name, faults, **options)
    replayer.start(IMAGE)
    return replayer


def kinds_of(name):
    return EmulatedReplayer(sample(name)).fault_kinds


def assert_all_is_restored(replayer, rng, runs=(IMAGE,)):
    """Look at the start, the end, each fault and each step of recovery, and at random."""
    moments, routine = [], (Event.ACTION_DONE, Event.WAITING, Event.CHECKPOINTED)
    armed = replayer.armed
    for inputs in runs:
        moments.append((Moment(replayer), walk(replayer)[0]))
        replayer.start(inputs)
        wanted = False
        while not replayer.done:
            strikes, event = len(replayer.strikes), replayer.step(rng.choice([400, 9_000, None]))
            wanted |= event not in routine or len(replayer.strikes) > strikes
            if wanted or rng.random() < 0.01:
                with suppress(BusyError):
                    moments.append((Moment(replayer), walk(replayer)[0]))
                    wanted = False
    assert replayer.strikes or not armed
    rng.shuffle(moments)
    for moment, expected in moments:
        moment.restore()
        found = walk(replayer)[0]
        assert not [path for path in found | expected if found.get(path) != expected.get(path)]


EACH_KIND = [(name, f"{kind}@job=1,delay=500") for name in NAMES for kind in kinds_of(name)]
OTHERS = [
    ("digits", "pte-corrupt@cycle=250000,delay=500,source=7,persistent"),
    ("digits-v3d", "job-hang@job=0,delay=7000,persistent"),
    (
        "digits-v3d",
        f"pte-corrupt@job=0,source=7,address={sample(NAMES[1]).buffer('image').address}",
    ),
]


@pytest.mark.parametrize(
    ("name", "fault", "redundant"),
    [
        *((*case, False) for case in EACH_KIND),
        *(pytest.param(*case, True, marks=pytest.mark.slow) for case in EACH_KIND),
        *((*case, True) for case in OTHERS),
    ],
)
def test_every_attribute_is_restored_under_each_fault(name, fault, redundant):
    rng = Random(name + fault)
    options = {"redundant": redundant, "checkpoint_every": 1, "page_seed": rng.choice([None, 1])}
    assert_all_is_restored(create(name, [fault], **options), rng)


def test_every_attribute_is_restored_from_run_to_run():
    replayer = create("digits-train")
    assert_all_is_restored(replayer, Random(0), runs=[{}, {}])


@pytest.mark.parametrize("name", NAMES)
def test_every_attribute_that_a_method_assigns_is_declared(name):
    """Some change only on paths that no sample takes."""
    replayer = started(name, ["jitter@cycle=0", "job-hang@job=1"])
    for cls in walk(replayer)[1]:
        assigned = {
            node.attr
            for base in cls.__mro__
            if base.__module__.startswith("gpureplay")
            for method in ast.parse(inspect.getsource(base)).body[0].body
            if isinstance(method, ast.FunctionDef) and method.name != "__init__"
            for node in ast.walk(method)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if ast.unparse(node.value) == "self"
        }
        assert not assigned or assigned <= {name for _, name in _attributes(cls)}, cls


def random_fault(rng, name):
    kind, trigger = rng.choice(kinds_of(name)), f"job={rng.randrange(5)}"
    more = rng.choice(["", "", ",persistent", ",attempt=2", f",seed={rng.randrange(99)}"])
    return f"{kind}@{trigger},delay={rng.randrange(6_000)}{more}"


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 40))]
)
def test_restoring_and_running_on_equals_running_straight_through(seed):
    rng, name = Random(seed), NAMES[seed % 2]
    start = partial(
        started,
        name,
        [random_fault(rng, name) for _ in range(rng.randrange(1, 4))],
        redundant=rng.random() < 0.5,
        checkpoint_every=rng.choice([None, 1, 2]),
        page_seed=rng.choice([None, seed]),
    )

    def step(replayer, number):
        return replayer.step((3_000, 50_000, None)[number % 3]), replayer.cycles, replayer.position

    def outcome(replayer):
        gave_up = replayer.stage is Stage.GAVE_UP
        outputs = None if gave_up else {n: a.tobytes() for n, a in replayer.result().items()}
        return outputs, memory_of(replayer), replayer.strikes, replayer.divergences

    straight, steps = start(), []
    while not straight.done:
        steps.append(step(straight, len(steps)))

    replayer, number = start(), 0
    moments = [(0, Moment(replayer))]
    for last in [*(rng.randrange(len(steps)) for _ in range(8)), len(steps)]:
        number, moment = rng.choice([m for m in moments if m[0] <= last][-3:])
        moment.restore()
        while number < last:
            assert step(replayer, number) == steps[number], number
            number += 1
            if rng.random() < 0.05:
                with suppress(BusyError):
                    insort(moments, (number, Moment(replayer)), key=itemgetter(0))
    assert outcome(replayer) == outcome(straight)


@pytest.mark.parametrize("name", NAMES)
def test_no_snapshot_is_taken_while_a_shader_runs_but_one_is_restored(name):
    replayer = started(name, [])
    start = Moment(replayer)
    while not replayer.gpu._is_working():
        replayer.step(1_000)
    with pytest.raises(BusyError):
        Snapshot(replayer)
    start.restore()
    assert output(replayer) == output(started(name, []))


def test_going_back_stops_collecting_the_pages_touched():
    replayer = started("digits-v3d", [])
    start, touched = Moment(replayer), set()
    replayer.gpu.mmu.memory.touched = touched
    start.restore()
    replayer.finish()
    assert not touched


def test_a_part_that_declares_no_state_is_an_error():
    replayer = digits()
    replayer.gpu.clock.jitter = Random()
    with pytest.raises(TypeError, match="Random does not declare its state"):
        Snapshot(replayer)
