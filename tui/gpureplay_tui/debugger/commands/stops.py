"""What every command that moves does before and after its move."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpureplay import InputError
from gpureplay.replayer.replayer import Stage
from gpureplay.text import count
from gpureplay_tui.debugger.analyses.breakpoints import Stop
from gpureplay_tui.debugger.analyses.divergence import faulting_run
from gpureplay_tui.debugger.analyses.provenance import describe_hit
from gpureplay_tui.debugger.analyses.races import writer_lines, writers_beside
from gpureplay_tui.debugger.commands.registry import Reply
from gpureplay_tui.debugger.commands.shaders import open_thread
from gpureplay_tui.debugger.session import Session
from gpureplay_tui.debugger.text.lines import Line, Style, line_of
from gpureplay_tui.summaries import summarise


def describe_position(session: Session) -> list[Line]:
    replayer, recording = session.timeline.replayer, session.recording
    job, attempts = recording.job_at(replayer.position), count(replayer.attempt, "attempt")
    if replayer.stage is Stage.FINISHED:
        ending = f"Recovered on attempt {replayer.attempt}" if replayer.divergences else "Finished"
        outputs = (
            line_of(f"{name}: {summarise(array, recording.symbols.labels)}")
            for name, array in replayer.result().items()
        )
        return [line_of(f"{ending}, at cycle {replayer.cycles:,}.", Style.STRONG), *outputs]
    if replayer.stage is Stage.GAVE_UP:
        return [line_of(f"Gave up after {attempts}: {replayer.divergences[-1].message}", Style.BAD)]
    place = "init" if job is None else session.inspector.job_title(job)
    if replayer.attempt > 1:
        place += f", attempt {replayer.attempt}"
    line: Line = [(f"{place}, cycle {replayer.cycles:,}: ", Style.STRONG)]
    last = replayer.divergences[-1] if replayer.divergences else None
    if replayer.stage is Stage.RESET and last and last.attempt == replayer.attempt:
        return [line_of(f"Diverged at {last.message}", Style.BAD)]
    if replayer.stage is not Stage.ACTION or replayer.position >= len(recording.actions):
        return [[*line, (f"next comes {replayer.stage.name.lower()}", Style.PLAIN)]]
    words = (
        (" ".join(text.split()) + " ", style)
        for text, style in session.actions.row(replayer.position)
    )
    return [[*line, ("action ", Style.MUTED), *words]]


@contextmanager
def tracked_move(session: Session) -> Iterator[None]:
    """Wraps a move, so that what it changes stands out and `older` can return from it."""
    session.remember_memory()
    try:
        yield
    finally:
        session.note_place()


def report_stop(session: Session, stop: Stop | None = None) -> Reply:
    """Say where a move has ended. If a thread caused the stop, open it at that instruction."""
    inspector, timeline = session.inspector, session.timeline
    diverged = timeline.replayer.stage is Stage.RESET and timeline.step
    run = faulting_run(inspector, timeline.step - 1) if diverged else None
    opened = False
    with suppress(InputError):
        if stop and stop.hit:
            context = stop.hit.context
            open_thread(
                session,
                inspector.job_in(context.step),
                context.shader_index,
                stop.hit.thread,
                stop.hit.block,
                stop.hit,
            )
            opened = True
        elif run and run.fault:
            shader_index, fault = run.fault
            open_thread(session, run.job, shader_index, fault.thread, fault.block)
            opened = True
    lines = _reasons(session, stop) if stop and (stop.problem or not diverged) else []
    return Reply(
        [*lines, *describe_position(session)], next(iter(lines), None), opens_shader=opened
    )


def _reasons(session: Session, stop: Stop) -> list[Line]:
    if stop.problem:
        return [line_of(f"{stop.reason}: the condition has no value: {stop.problem}", Style.BAD)]
    if stop.hit is None:
        return [line_of(stop.reason, Style.WARNING)]
    headline = line_of(f"{stop.reason}: {describe_hit(session.inspector, stop.hit)}", Style.WARNING)
    writers = writers_beside(stop.hit)
    return [headline, *(writer_lines(writers, session.address_map) if writers else ())]
