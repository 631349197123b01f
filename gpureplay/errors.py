"""Errors whose message is meant for the user, and names the cause."""


class GpuReplayError(Exception):
    """Base of every error that gpureplay raises on purpose."""


class InputError(GpuReplayError):
    """The caller supplied a wrong path, option, buffer or fault."""


class RecordingError(GpuReplayError):
    """A recording or trace is damaged, unsupported or unsafe, and was refused."""
