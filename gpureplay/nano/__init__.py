"""The freestanding C replayer: its sources, and the flat images that it reads. See docs/nano.md."""

from gpureplay.nano.export import export_image, export_sources

__all__ = ["export_image", "export_sources"]
