"""The check that every command makes before it writes, so that no file of the user's is lost."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from gpureplay import InputError

_KINDS = {
    ".grp": ", the recording itself",
    **dict.fromkeys((".onnx", ".tflite"), ", the model itself"),
}


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    paths = list(filter(None, outputs))
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on an overlong name.
            raise InputError(f"cannot write {path}: it is a folder")
        if not os.path.isdir(path.parent):  # noqa: PTH112
            raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    check_distinct(paths, inputs)


def check_distinct(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """The part of `check_outputs` that also suits paths whose folders are yet to be made.

    The inputs are listed only if an output exists, since that may mean reading a model.
    """
    claimed: dict[object, Path] = {}
    for path in outputs:
        if (identity := _identify(path)) in claimed:
            raise InputError(
                f"two outputs would go to {_both(claimed[identity], path)}; rename one"
            )
        if identity is not None:
            claimed[identity] = path
    if not any(map(os.path.exists, claimed.values())):
        return
    for path in filter(None, inputs):
        if output := claimed.get(_identify(path)):
            raise InputError(
                f"{_both(output, path)} is an input{_KINDS.get(path.suffix.lower(), '')}, "
                "and would be lost; choose another name for the output"
            )


def _identify(path: Path) -> object:
    """A key that is equal for all names of one file, or None for a device or a pipe."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _both(name: Path, other: Path) -> str:
    return str(name) if name == other else f"{name} (the same file as {other})"
