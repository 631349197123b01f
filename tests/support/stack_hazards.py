"""Checks shaders for hazards. The emulator's loads finish at once, and would not tell."""

import struct

from gpureplay.families.v3d.config import ComputeConfig
from gpureplay_emulator.isa.bifrost import hazards as bifrost
from gpureplay_emulator.isa.qpu.decoder import decode
from gpureplay_emulator.isa.qpu.hazards import find_hazards
from gpureplay_emulator.isa.qpu.syntax import Branch

TMU_QUEUE_WORDS = 16


def check_shader(code):
    """What must hold of all code from our compiler."""
    graph = bifrost.clause_graph(code)
    assert bifrost.find_hazards(graph) == set()
    opcodes = {i.opcode for clause, _ in graph.values() for pair in clause.tuples for i in pair}
    assert [opcode.name for opcode in opcodes if not opcode.documented] == []


def decode_qpu(code):
    return [decode(word) for (word,) in struct.iter_unpack("<Q", code)]


def most_outstanding(program):
    """Words that our QPU code has asked the TMU for and not taken. None may cross a branch."""
    most = outstanding = 0
    words, stores, is_atomic = 1, False, False
    for instruction in program:
        if isinstance(instruction, Branch):
            assert outstanding == 0
            continue
        for operation in (instruction.add, instruction.mul):
            match operation.destination:
                case "tmuc" if operation.name == "not":
                    kind = ~operation.operands[0].source & 7
                    words = kind if kind <= 4 else 1
                case "tmuc":  # From a uniform, as only an atomic's setting is.
                    is_atomic = True
                case "tmud":
                    stores = True
                case "tmua":
                    outstanding += words if is_atomic or not stores else 0
                    words, stores, is_atomic = 1, False, False
        most = max(most, outstanding)
        outstanding -= "ldtmu" in instruction.signals
        assert outstanding >= 0
    assert outstanding == 0
    return most


def check_qpu_shader(code):
    """What must hold of all QPU code from our compiler, in the mode that its jobs run in."""
    program, config = decode_qpu(code), ComputeConfig(code=0, uniforms=0, batches=1)
    assert find_hazards(program, single_segment=config.single_segment) == []
    assert most_outstanding(program) <= TMU_QUEUE_WORDS // config.threads_per_qpu
