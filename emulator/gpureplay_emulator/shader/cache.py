"""A per-user cache of lifted and compiled shaders. When it fails, the work is simply redone."""

import hashlib
import os
import shutil
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpureplay.errors import InputError
from gpureplay.files import write_atomically

_DIGEST_SIZE = 32
_STALE_SECONDS = 30 * 24 * 3600
_PREFIX = "shaders-"


def read(name: str) -> bytes | None:
    with suppress(OSError):
        data = (_folder() / name).read_bytes()
        if data[:_DIGEST_SIZE] == _digest(name, data[_DIGEST_SIZE:]):
            return data[_DIGEST_SIZE:]
    return None


def write(name: str, data: bytes) -> None:
    folder = _folder()
    with suppress(OSError, InputError):
        if not folder.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_old_versions(folder.parent)
        with write_atomically(folder / name, durable=False) as file:
            file.write(_digest(name, data) + data)


def _digest(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _folder() -> Path:
    root = os.environ.get("GPUREPLAY_CACHE")
    if not root:
        from platformdirs import user_cache_dir

        root = user_cache_dir("gpureplay", appauthor=False)
    return Path(root, _PREFIX + _version())


@cache
def _version() -> str:
    """Changes with every line of the lifters and the compiler, so that nobody has to bump it."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(repr(sys.version_info[:2]).encode())
    for pattern in ("shader/*.py", "shader/compiler/*.*", "*/bifrost/*.py", "v3d/qpu/*.py"):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _remove_old_versions(root: Path) -> None:
    for folder in root.glob(_PREFIX + "[0-9a-f]" * 16):
        if time.time() - folder.stat().st_mtime > _STALE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
