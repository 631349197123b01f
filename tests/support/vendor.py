"""Finds the shaders in a recording."""

from gpureplay_tui.debugger.session import Session


def vendor_shaders(recording):
    """The code from the start of each shader on."""
    session = Session(recording, "")
    read = session.memory().read
    units = (session.vendor.units(read, recording, job)[0] for job in range(len(recording.jobs)))
    return [read(start, 1 << 16) for start in sorted({u.shader for job in units for u in job})]
