"""Writes what a build of the C replayer needs: an image, and the sources for its chip."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from gpureplay.errors import InputError
from gpureplay.families import Chip
from gpureplay.files import PathLike, write_atomically
from gpureplay.nano import image, tables
from gpureplay.recording.model import Recording
from gpureplay.replayer.verifier import verify

_HERE = Path(__file__).parent
_SOURCE_ENDINGS = (".c", ".h", ".S", ".ld", ".mk", "Kbuild", "Makefile")


def export_image(recording: Recording, path: PathLike) -> str:
    """Verify a recording, and write it as an image. Return the file's SHA-256."""
    data = verified_image(recording)
    with write_atomically(Path(path)) as file:
        file.write(data)
    return hashlib.sha256(data).hexdigest()


def export_sources(recording: Recording, folder: PathLike, *, pin: bool = False) -> list[Path]:
    """Write the replayer for a recording's chip, its ports, and an example that replays it.

    With `pin`, a build of them accepts this recording's image and no other.
    """
    return write_sources(exported_files(recording, pin=pin), Path(folder))


def exported_files(recording: Recording, *, pin: bool) -> Mapping[str, str | bytes]:
    data = verified_image(recording)
    digest = hashlib.sha256(data).hexdigest()
    room = image.regions_needed(recording), verify(recording)
    return {
        **sources(recording.chip, digest if pin else None),
        **_read(_HERE / "example", "example/"),
        "nano_recording.h": tables.recording_header(recording, *room, len(data), digest),
        "recording.nano": data,
    }


def verified_image(recording: Recording) -> bytes:
    verify(recording)
    return image.encode(recording, image.regions_needed(recording))


def sources(chip: Chip, pin: str | None = None) -> dict[str, str]:
    """The text of each C file, by its relative path. All but ports/ make up the core."""
    return {
        **_read(_HERE / "core", ""),
        **_read(_HERE / chip.family.name, "parts/"),
        "nano_config.h": tables.config_header(chip, pin),
        "parts/tables.c": tables.tables_source(chip),
        **_read(_HERE / "ports", "ports/"),
    }


def write_sources(files: Mapping[str, str | bytes], folder: Path) -> list[Path]:
    paths = [folder / name for name in files]
    for path, text in zip(paths, files.values(), strict=True):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {path.parent}: {error.strerror}") from error
        with write_atomically(path, durable=False) as file:
            file.write(text.encode() if isinstance(text, str) else text)
    return paths


def _read(folder: Path, prefix: str) -> dict[str, str]:
    return {
        prefix + path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(folder.rglob("*"))
        if path.name.endswith(_SOURCE_ENDINGS)
    }
