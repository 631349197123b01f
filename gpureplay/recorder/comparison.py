"""Tells whether two runs on different inputs asked the same of the GPU."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest

from attrs import evolve

from gpureplay.families.family import Family
from gpureplay.recorder.assembly import Found
from gpureplay.recorder.tap import Capture
from gpureplay.recording import actions as act
from gpureplay.recording.model import Role


def first_different_job(
    a: Sequence[Capture], b: Sequence[Capture], family: Family, found: Sequence[Found] | None
) -> int | None:
    """Each is a setup and a run. Until the buffers are `found`, only transfers' sizes count."""
    job = 0
    for ours, theirs in zip_longest(_essence(a, found), _essence(b, found)):
        if ours != theirs:
            return job
        job += isinstance(ours, act.Write) and family.starts_job(ours.register, ours.value)
    return None


def slowest_of(captures: Sequence[Capture]) -> Capture:
    """Of captures that agree, the first with the longest of each wait. Timeouts derive from it."""
    alike = zip(*(capture.actions for capture in captures), strict=True)
    actions = [max(same, key=lambda action: getattr(action, "duration_ns", 0)) for same in alike]
    return evolve(captures[0], actions=actions)


def _essence(captures: Sequence[Capture], found: Sequence[Found] | None) -> Iterator[Hashable]:
    """The actions without what may differ: durations, results, and the buffers' contents."""
    for capture, role in zip(captures, (Role.STATE, Role.INPUT), strict=True):
        for action in capture.actions:
            match action:
                case act.Poll() | act.WaitInterrupt():
                    yield evolve(action, duration_ns=0)
                case act.Upload(_, number) | act.CopyOut(number):
                    transfer = capture.transfers[number]
                    yield action, transfer.address, len(transfer.data)
                    if transfer.is_write and found is not None:
                        inside = [f for f in found if (f.role, f.place.transfer) == (role, number)]
                        yield _without(transfer.data, inside)
                case _:
                    yield action


def _without(data: bytes, buffers: list[Found]) -> bytes:
    for buffer in buffers:
        start, size = buffer.place.offset, buffer.example.nbytes
        data = data[:start] + bytes(size) + data[start + size :]
    return data
