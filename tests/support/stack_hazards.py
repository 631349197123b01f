"""Checks a shader's dependency slots. The emulator's loads finish at once, and would not tell."""

from gpureplay_emulator.mali.bifrost.decoder import decode_at
from gpureplay_emulator.mali.bifrost.opcodes import Kind
from gpureplay_emulator.mali.bifrost.syntax import Flow, Register


def walk(code):
    """By offset: each reachable clause, and the offsets of those that can follow it."""
    found, pending = {}, [0]
    while pending:
        offset = pending.pop()
        if offset not in found:
            clause, size = decode_at(code, offset)
            following = [] if clause.target is None else [offset + clause.target]
            if clause.tuples[-1].add.opcode.name != "JUMP":
                following.append(offset + size)
            found[offset] = clause, [] if clause.flow is Flow.END else following
            pending += found[offset][1]
    return found


def hazards(graph):
    """Each use of a register that a load may still fill, or a store may not have read yet."""
    found = set()
    entering = {0: frozenset()}
    pending = [0]
    while pending:
        offset = pending.pop()
        clause, following = graph[offset]
        busy = set(entering[offset])
        for pair in clause.tuples:
            reads = {s.number for i in pair for s in i.sources if isinstance(s, Register)}
            writes = {instruction.destination for instruction in pair}
            kind, first = pair.add.opcode.kind, pair.add.staging or 0
            staging = set(range(first, first + pair.add.opcode.words))
            (writes if kind is Kind.LOAD else reads).update(staging)
            for earlier, _, register in busy:
                if register in writes or (earlier is Kind.LOAD and register in reads):
                    found.add(f"{offset:#x} uses r{register} during a {earlier.name.lower()}")
            busy |= {(kind, clause.slot, register) for register in staging}
        busy = {
            (kind, slot, register)
            for kind, slot, register in busy
            if not clause.wait >> slot & 1 and not (kind is Kind.STORE and clause.staging_barrier)
        }
        for successor in following:
            if successor not in entering or not busy <= entering[successor]:
                entering[successor] = entering.get(successor, frozenset()) | busy
                pending.append(successor)
    return sorted(found)


def check_shader(code):
    """What must hold of all code from our compiler."""
    graph = walk(code)
    assert hazards(graph) == []
    opcodes = {i.opcode for clause, _ in graph.values() for pair in clause.tuples for i in pair}
    assert [opcode.name for opcode in opcodes if not opcode.documented] == []
