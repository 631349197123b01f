"""Gives each load and store a dependency slot, and makes later clauses wait for it.

A clause's header says what must have finished before the clause after it starts, whichever way
its branch goes.
"""

from itertools import chain, cycle

from attrs import evolve

from gpureplay_emulator.isa.bifrost.syntax import Clause, Message
from gpureplay_emulator.stack.bifrost.clauses import accesses

GENERAL_SLOTS = 6
_BARRIER_SLOT = 7


def assign_slots(clauses: list[Clause], following: list[list[int]]) -> list[Clause]:
    """The clauses with their slots and waits.

    `following` has, for each, those that can run next.
    """
    slots = cycle(range(GENERAL_SLOTS))
    clauses = [evolve(c, slot=next(slots)) if c.messages else c for c in clauses]
    clauses = [
        evolve(c, slot=_BARRIER_SLOT, wait=1 << _BARRIER_SLOT)
        if c.message is Message.BARRIER
        else c
        for c in clauses
    ]
    # On entry to each clause: the messages in flight, and those that have yet to read their data.
    in_flight: list[set[int]] = [set() for _ in clauses]
    unread: list[set[int]] = [set() for _ in clauses]
    pending = set(range(len(clauses)))
    while pending:
        pending.remove(index := min(pending))
        clause = clauses[index]
        flying = in_flight[index] | ({index} if clause.messages else set())
        reading = unread[index] | ({index} if _staging(clause)[0] else set())
        successors = [clauses[n] for n in following[index]]

        wait = clause.wait
        for message in (clauses[n] for n in flying):
            if any(_must_wait(successor, message) for successor in successors):
                wait |= 1 << message.slot
        flying = {n for n in flying if not wait >> clauses[n].slot & 1}
        _, written = accesses(*(pair for successor in successors for pair in successor.tuples))
        barrier = clause.staging_barrier or any(
            written & _staging(clauses[n])[0] for n in reading & flying
        )
        reading = set() if barrier else reading & flying
        clauses[index] = evolve(clause, wait=wait, staging_barrier=barrier)

        for n in following[index]:
            if not (flying <= in_flight[n] and reading <= unread[n]):
                in_flight[n] |= flying
                unread[n] |= reading
                pending.add(n)
    return clauses


def _staging(clause: Clause) -> tuple[set[int], set[int]]:
    """The registers that its message reads, and those that the answer fills."""
    sent, filled = zip(*(pair.staging() for pair in clause.tuples), strict=True)
    return set(chain(*sent)), set(chain(*filled))


def _must_wait(clause: Clause, earlier: Clause) -> bool:
    if clause.messages and (clause.message, earlier.message) != (Message.LOAD, Message.LOAD):
        return True  # They may be to the same address, and messages can overtake each other.
    reads, writes = accesses(*clause.tuples)
    return bool((reads | writes) & _staging(earlier)[1])
