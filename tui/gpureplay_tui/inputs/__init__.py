"""Reads the INPUT arguments of the command line: FILE.npz, or NAME=FILE."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np

from gpureplay import Buffer, InputError, Recording, Role
from gpureplay.files import read_bytes, typed_path
from gpureplay.replayer.arrays import Array
from gpureplay.text import suggest
from gpureplay_tui.inputs.tables import DELIMITERS, read_table

_NUMPY_ERRORS = (
    *(ValueError, EOFError, OSError, MemoryError, ArithmeticError, SyntaxError, TokenError),
    *(zipfile.BadZipFile, zlib.error),
)


class Folder(NamedTuple):
    argument: str
    buffer: str
    pictures: list[Path]


class _Target(NamedTuple):
    name: str
    """The buffer's, or its alias."""
    buffer: Buffer
    recording: Recording


def _targets(recordings: Sequence[Recording]) -> dict[str, _Target]:
    return {
        name: _Target(name, buffer, recording)
        for recording in reversed(recordings)
        for buffer in sorted(recording.buffers, key=lambda buffer: buffer.role is not Role.INPUT)
        for name in filter(None, (buffer.name, buffer.alias))
    }


def read_inputs(
    arguments: Iterable[str],
    recordings: Sequence[Recording],
    note: Callable[[str], None] = lambda _: None,
) -> dict[str, Array | bytes]:
    """`note` is told what the user may not expect of the way that a file was read."""
    targets = _targets(recordings)
    inputs: dict[str, Array | bytes] = {}
    for argument in arguments:
        target, path = _destination(argument, recordings[0], targets)
        arrays = {target.name: _read_file(path, target, note)} if target else _read_archive(path)
        for name, value in arrays.items():
            _find(name, targets)
            if name in inputs:
                raise InputError(f"'{name}' is supplied twice; give it once")
            inputs[name] = value
    return inputs


def find_folder(arguments: Iterable[str], recordings: Sequence[Recording]) -> Folder | None:
    """The argument that names a folder, if one does, with its pictures in order of name."""
    targets = _targets(recordings)
    for argument in arguments:
        target, path = _destination(argument, recordings[0], targets)
        if target and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on an overlong name.
            from gpureplay_tui.inputs.pictures import pictures_in

            return Folder(argument, target.name, pictures_in(path))
    return None


def input_files(arguments: Iterable[str]) -> Iterator[Path]:
    """Every file that INPUT arguments may name, whichever buffers the recording has."""
    for argument in arguments:
        yield typed_path(argument)
        if "=" in argument:
            yield typed_path(argument.partition("=")[2])


def _destination(
    argument: str, first: Recording, targets: dict[str, _Target]
) -> tuple[_Target | None, Path]:
    """An archive needs no buffer, since it names its own."""
    name, separator, file = argument.partition("=")
    if separator and (name in targets or not argument.lower().endswith(".npz")):
        return _find(name, targets), typed_path(file)
    path = typed_path(argument)
    if path.suffix.lower() == ".npz":
        return None, path
    takes = [buffer.name for buffer in first.buffers if buffer.role is Role.INPUT]
    if len(takes) != 1 and first.symbols.picture and first.symbols.picture.input in takes:
        takes = [first.symbols.picture.input]
    if len(takes) != 1:
        raise InputError(
            f"say which buffer {argument} is for, as in {(*takes, 'NAME')[0]}={argument}"
        )
    return targets[takes[0]], path


def _find(name: str, targets: dict[str, _Target]) -> _Target:
    if name not in targets:
        names = (
            key for key, (_, b, _) in targets.items() if key == b.name and b.role is not Role.OUTPUT
        )
        raise InputError(f"the recording has no buffer '{name}'; {suggest(name, names)}")
    return targets[name]


def _read_file(path: Path, target: _Target, note: Callable[[str], None]) -> Array | bytes:
    (name, buffer, recording), suffix = target, path.suffix.lower()
    if suffix in DELIMITERS:
        return read_table(path, buffer, shaped=buffer.shape is not None and name != buffer.alias)
    if suffix == ".npz":
        arrays = _read_archive(path)
        if name not in arrays and len(arrays) != 1:
            raise InputError(f"{path} holds no array '{name}'; {suggest(name, arrays)}")
        return arrays[name] if name in arrays else arrays.popitem()[1]
    data = read_bytes(path)
    if suffix == ".npy" or data.startswith(b"\x93NUMPY"):
        return read_array_file(path, data)
    from gpureplay_tui.inputs.pictures import read_picture  # Pillow is slow to import.

    picture = read_picture(path, data, buffer, recording.symbols, note)
    return data if picture is None else picture


def read_array_file(path: Path, data: bytes | None = None) -> Array:
    content = io.BytesIO(read_bytes(path) if data is None else data)
    try:
        return _read_array(content)
    except _NUMPY_ERRORS as error:
        raise InputError(f"{path} is not a whole .npy file of numbers") from error


def _read_array(file: IO[bytes]) -> Array:
    with np.errstate(all="raise"):  # A damaged shape can overflow.
        return np.lib.format.read_array(file, allow_pickle=False)


def _read_archive(path: Path) -> dict[str, Array]:
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                with archive.open(member) as file:
                    array = _read_array(file)
                arrays[member.removesuffix(".npy")] = array
    except (*_NUMPY_ERRORS, RuntimeError) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"cannot read {path}: {reason}") from error
        raise InputError(f"{path} is not a whole .npz file of numbers") from error
    return arrays
