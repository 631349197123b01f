"""Opens recordings: `.grp` files, and other people's trace formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpureplay.errors import InputError, RecordingError
from gpureplay.files import PathLike, read_bytes
from gpureplay.recording import grp
from gpureplay.recording.limits import MAX_FILE_SIZE
from gpureplay.recording.model import Recording
from gpureplay.replayer.verifier import verify


def load(source: PathLike, *, key: PathLike | None = None) -> Recording:
    """Open a `.grp` file, or a trace that `import_trace` understands.

    With a public `key`, the file must carry its signature, which is checked before all else.
    """
    path = Path(source)
    if _trace_folder(path):
        if key is not None:
            raise RecordingError(f"{path}: a trace has no signature; import it, and sign the file")
        return import_trace(path)
    with naming(path):
        data = read_bytes(path, MAX_FILE_SIZE)
        if key is not None:
            from gpureplay.recording.signing import check_signature

            check_signature(data, key)
        return grp.decode(data)


def import_trace(
    source: PathLike, *, setup_jobs: int | None = None, buffers: PathLike | None = None
) -> Recording:
    """Convert a folder written by the GPUReplay authors' Mali recorder.

    `buffers` is a TOML file that names and shapes the buffers. `setup_jobs` overrides its count
    of the jobs that run once for each set of weights.
    """
    # Deferred, so that replaying a .grp file never loads the recorder.
    from gpureplay.importers.layout import read_layout
    from gpureplay.importers.mali import import_folder

    path = Path(source)
    folder = _trace_folder(path)
    if folder is None:
        read_bytes(path)
        raise InputError(f"{path} is not a trace; give the folder that holds gr_io_history")
    layout = None if buffers is None else read_layout(Path(buffers))
    with naming(folder):
        recording = import_folder(folder, layout, setup_jobs)
        verify(recording)
    return recording


@contextmanager
def naming(source: PathLike) -> Iterator[None]:
    """Say which file a refusal is about."""
    try:
        yield
    except RecordingError as error:
        raise RecordingError(f"{source}: {error}") from error


def _trace_folder(path: Path) -> Path | None:
    try:
        if path.is_dir():
            return path
        return path.parent if path.name == "gr_io_history" and path.exists() else None
    except OSError:
        return None
