"""Finds the recording that a user names: a file, a trace folder, or a bundled sample."""

import os
from pathlib import Path

import gpureplay
from gpureplay import InputError, Recording
from gpureplay.importers import naming
from gpureplay.recording.limits import MAX_MEMORY
from gpureplay.text import abridge

_IN_WHEEL = Path(__file__).parent / "sample_recordings"
_IN_CHECKOUT = Path(__file__).parents[2] / "sample_recordings"
_TRACE_PARTS = ("gr_*", "mem_*.elf", "mem_*.bin")
_OUR_SUFFIXES = (".grp", ".npz", ".npy", ".csv", ".json", ".jsonl", ".nano", ".checkpoint")


def samples() -> dict[str, Path]:
    folder = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT
    return dict(sorted((path.stem, path) for path in folder.glob("*.grp")))


def locate(name: str) -> Path:
    """A path that exists wins over a sample, unless it is a folder that holds no trace."""
    path, sample = Path(name), samples().get(name.lower().removesuffix(".grp"))
    exists = os.path.exists(name)  # noqa: PTH110 - Path.exists raises on an overlong name.
    if sample and not (exists and (path.is_file() or any(path.glob("gr_*")))):
        return sample
    if not exists:
        raise InputError(f"{name} does not exist, nor is it a sample ({abridge(samples())})")
    return path


def recording_files(*names: str) -> list[Path]:
    return [file for name in names for file in files_of(locate(name))]


def files_of(path: Path) -> list[Path]:
    """Those that a recording or a trace is made of."""
    if os.path.isdir(path):  # noqa: PTH112
        # Whatever is there may be its log, unless it is of a kind that we write.
        return [file for file in path.glob("*") if file.suffix.lower() not in _OUR_SUFFIXES]
    if path.suffix.lower() in (".grp", ".nano"):
        return [path]
    return [path, *(file for parts in _TRACE_PARTS for file in path.parent.glob(parts))]


def open_recording(
    name: str, max_memory: int = MAX_MEMORY, key: Path | None = None
) -> tuple[Recording, int]:
    """A verified recording, and the most bytes that it maps at once."""
    recording = gpureplay.load(locate(name), key=key)
    with naming(name):
        return recording, gpureplay.verify(recording, max_memory=max_memory)
