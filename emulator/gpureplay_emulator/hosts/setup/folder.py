"""Each setup builds a whole new installation in the user's data folder, then moves a link to it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gpureplay_emulator.hosts.setup.tool import Reporter

_PREFIX = "tree-"


def current_folder(name: str) -> Path:
    """The link to what `gpureplay setup NAME` has finished."""
    from platformdirs import user_data_path

    return user_data_path("gpureplay", appauthor=False) / name / "current"


@contextmanager
def only_setup(current: Path, reporter: Reporter) -> Iterator[None]:
    """Keep other setups waiting, and leave no tree but the current one, whatever happens."""
    current.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(current.with_name("lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        reporter.say(f"waiting for another `gpureplay setup {current.parent.name}` to finish")
        lock.acquire()
    try:
        yield
    finally:
        for folder in current.parent.glob(f"{_PREFIX}*"):
            if folder.resolve() != current.resolve():
                shutil.rmtree(folder, ignore_errors=True)
        lock.release()


@contextmanager
def drafting(current: Path) -> Iterator[tuple[Path, Path]]:
    """Inside `only_setup`: a folder that becomes the current one if all goes well, and scratch."""
    draft, scratch = (Path(tempfile.mkdtemp(prefix=_PREFIX, dir=current.parent)) for _ in range(2))
    yield draft, scratch
    shutil.copymode(current.parent, draft)
    (scratch / "link").symlink_to(draft.name)
    (scratch / "link").replace(current)
