"""Opens recordings: `.grp` files, the C replayer's images, and other people's trace formats."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpureplay.errors import InputError, RecordingError
from gpureplay.files import PathLike, read_bytes, read_text
from gpureplay.recording import grp
from gpureplay.recording.limits import MAX_FILE_SIZE
from gpureplay.recording.model import Recording
from gpureplay.replayer.verifier import verify
from gpureplay.text import abridge

_LARGEST_LOG = 256 << 20
_IMAGE_MAGIC = b"\x89GRN"
_SNIFFED = 1 << 20
_V3D_EVENT = rb"(?i):\s+v3d_\w+\s*:"


def load(source: PathLike, *, key: PathLike | None = None) -> Recording:
    """Open a `.grp` file, a `.nano` image, or a trace that `import_trace` understands.

    With a public `key`, the file must carry its signature, which is checked before all else.
    """
    path = Path(source)
    if _trace_folder(path) or _find_log(path):
        if key is not None:
            raise RecordingError(f"{path}: a trace has no signature; import it, and sign the file")
        return import_trace(path)
    with naming(path):
        data = read_bytes(path, MAX_FILE_SIZE)
        if key is not None:
            if data.startswith(_IMAGE_MAGIC):
                raise RecordingError("an image has no signature; a build of the C replayer pins it")
            from gpureplay.recording.signing import check_signature

            check_signature(data, key)
        if data.startswith(_IMAGE_MAGIC):
            from gpureplay.nano.reading import decode

            return decode(data)
        return grp.decode(data)


def import_trace(
    source: PathLike, *, setup_jobs: int | None = None, buffers: PathLike | None = None
) -> Recording:
    """Convert a trace by the GPUReplay authors' recorders: a Mali folder, or a V3D ftrace log.

    `buffers` is a TOML file that names and shapes the buffers. `setup_jobs` overrides its count
    of the jobs that run once for each set of weights.
    """
    # Deferred, so that replaying a .grp file never loads the recorder.
    from gpureplay.importers.layout import Layout, read_layout
    from gpureplay.importers.mali import import_folder
    from gpureplay.importers.v3d import import_log

    path = Path(source)
    log = _find_log(path)
    trace = log or _trace_folder(path)
    if trace is None:
        read_bytes(path)
        raise InputError(
            f"{path} is not a trace; give the folder that holds gr_io_history, or an ftrace log"
        )
    layout = None if buffers is None else read_layout(Path(buffers))
    with naming(trace):
        if log:
            text = read_text(log, _LARGEST_LOG)
            recording = import_log(text, log.parent, layout or Layout(), setup_jobs)
        else:
            recording = import_folder(trace, layout, setup_jobs)
        verify(recording)
    return recording


@contextmanager
def naming(source: PathLike) -> Iterator[None]:
    """Put the file's name before the message of any `RecordingError` raised inside."""
    try:
        yield
    except RecordingError as error:
        raise RecordingError(f"{source}: {error}") from error


def _find_log(path: Path) -> Path | None:
    """The V3D log that a path names, or that a folder without a Mali trace holds."""
    try:
        if not path.is_dir():
            return path if _is_log(path) else None
        if any(path.glob("gr_*")):
            return None
        logs = sorted(file for file in path.iterdir() if _is_log(file))
    except OSError:
        return None
    if len(logs) > 1:
        raise InputError(f"{path} holds several logs; choose from {abridge(f.name for f in logs)}")
    return logs[0] if logs else None


def _is_log(path: Path) -> bool:
    if not path.is_file():  # Looking into a pipe would use it up.
        return False
    with path.open("rb") as file:
        if file.read(len(grp.MAGIC)).startswith((grp.MAGIC, _IMAGE_MAGIC)):
            return False
        return bool(re.search(_V3D_EVENT, file.read(_SNIFFED).replace(b"\0", b"")))  # Or UTF-16.


def _trace_folder(path: Path) -> Path | None:
    try:
        if path.is_dir():
            return path
        return path.parent if path.name == "gr_io_history" and path.exists() else None
    except OSError:
        return None
