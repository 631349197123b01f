"""Where `gpureplay setup mesa` puts Debian's arm64 Mesa, and what runs it."""

from pathlib import Path

from attrs import frozen

from gpureplay_emulator.hosts.setup.folder import current_folder


@frozen
class Installation:
    root: Path
    """The arm64 tree: only usr/, etc/ and the link lib, since under qemu it shadows the host's."""
    qemu: Path
    """A static qemu-aarch64."""

    @classmethod
    def in_folder(cls, folder: Path) -> "Installation":
        return cls(folder / "root", folder / "qemu-aarch64")


def find_installation() -> Installation | None:
    folder = current_folder("mesa")
    return Installation.in_folder(folder) if folder.is_dir() else None
