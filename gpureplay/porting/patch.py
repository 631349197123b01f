"""What porting a recording reports, and how it edits the actions."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from attrs import evolve, frozen

from gpureplay.recording.actions import Action
from gpureplay.recording.model import Recording


@frozen
class Patch:
    """One change, made wherever it applies."""

    kind: str
    change: str
    actions: tuple[int, ...]
    """Where, by index in the original recording."""


def insert_actions(recording: Recording, before: Mapping[int, Sequence[Action]]) -> Recording:
    """Each new action joins the phase and the job of the action that it stands before."""
    groups = [[*before.get(n, ()), action] for n, action in enumerate(recording.actions)]
    starts = [0, *accumulate(map(len, groups))]
    return evolve(
        recording,
        actions=tuple(action for group in groups for action in group),
        setup_start=starts[recording.setup_start],
        run_start=starts[recording.run_start],
        jobs=tuple(
            evolve(job, start=starts[job.start + 1] - 1, end=starts[job.end])
            for job in recording.jobs
        ),
    )
