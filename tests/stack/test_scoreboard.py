import pytest
from attrs import evolve

from gpureplay.families.mali.descriptors import ComputeJob, RendererState
from gpureplay.recording import actions as act
from gpureplay_emulator.isa.bifrost.hazards import clause_graph, find_hazards
from gpureplay_emulator.isa.bifrost.opcodes import Kind
from gpureplay_emulator.stack.language.kernel import Kernel, Parameter
from gpureplay_emulator.stack.mali.backend import compile_kernel


def vendor_shaders(recording):
    uploads = [action for action in recording.actions if isinstance(action, act.Upload)]
    memory = [(upload.address, bytes(recording.dumps[upload.dump])) for upload in uploads]

    def read(address, size):
        start, data = next((s, d) for s, d in memory if s <= address < s + len(d))
        return data[address - start : address - start + size]

    states = {ComputeJob.read(read, job.address).renderer_state for job in recording.jobs}
    shaders = {RendererState.read(read, state).shader for state in states}
    return [read(at, 1 << 16) for at in shaders]


@pytest.mark.parametrize("name", ["mnist", "mobilenet", "alexnet"])
def test_the_vendors_shaders_obey_the_rules_that_ours_are_held_to(real_recording, name):
    shaders = vendor_shaders(real_recording(name))
    assert len(shaders) > 10
    assert [found for code in shaders for found in find_hazards(clause_graph(code))] == []


def running_total(thread, x, totals):
    total = thread.variable(0.0)
    for index in thread.range(8):
        totals[index] = total.value
        total.value += 1
    totals[8] = x[thread.x]


def overwritten_after_store(thread, x, totals):
    total = thread.variable(0.0)
    for _ in thread.range(8):
        total.value += 1
        totals[0] = total.value


@pytest.mark.parametrize(
    ("function", "removed", "access"),
    [
        (running_total, {"wait": 0}, Kind.LOAD),
        (overwritten_after_store, {"wait": 0, "staging_barrier": False}, Kind.STORE),
    ],
)
def test_the_checker_notices_a_missing_wait(function, removed, access):
    pointers = (Parameter("float32", is_pointer=True),) * 2
    graph = clause_graph(compile_kernel(Kernel(function, pointers, (), (4, 1, 1))).code)
    careless = {at: (evolve(clause, **removed), rest) for at, (clause, rest) in graph.items()}
    assert find_hazards(graph) == set()
    assert access in {hazard.access for hazard in find_hazards(careless)}
