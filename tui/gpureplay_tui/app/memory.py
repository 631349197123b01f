"""The memory tab: the regions by class, and the selected one as hex or as code."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Container

from gpureplay.text import format_size
from gpureplay_tui.app.disassembly import Disassembly
from gpureplay_tui.app.ink import Ink, Line
from gpureplay_tui.app.rows import CursorRows, Rows
from gpureplay_tui.debugger.memory import MemoryView, Region, RegionClass
from gpureplay_tui.debugger.shaders import Listing

_ROW_BYTES = 16
_CLASS_INKS = {
    RegionClass.ZEROS: Ink.MUTED,
    RegionClass.SHADER: Ink.ACCENT,
    RegionClass.DESCRIPTORS: Ink.PRIMARY,
    RegionClass.DATA: Ink.GOOD,
}


class RegionList(CursorRows):
    BORDER_TITLE = "Regions"
    regions: tuple[Region, ...] = ()

    def row(self, index: int) -> Line:
        region = self.regions[index]
        ink = _CLASS_INKS[region.kind]
        return [
            (f" {region.address:#014x} ", Ink.PLAIN),
            (f"{region.kind:<11}", ink),
            (f"{format_size(region.size):>9} {region.permission.letters} ", Ink.PLAIN),
            ("".join("■" if filled else "·" for filled in region.filled), ink),
        ]


class HexView(Rows):
    def __init__(self, memory: MemoryView) -> None:
        super().__init__()
        self._memory = memory
        self._start = 0

    def show(self, region: Region, focus: int | None) -> None:
        """Scroll to `focus`, or to the top of a newly selected region."""
        if focus is None and region.address != self._start:
            focus = region.address
        self._start = region.address
        self.set_count(region.size // _ROW_BYTES)
        if focus is not None:
            row = (focus - region.address) // _ROW_BYTES
            # Only after the next layout does a pane that was hidden know how far it can scroll.
            self.call_after_refresh(self.scroll_to, y=row, animate=False)

    def row(self, index: int) -> Line:
        address = self._start + index * _ROW_BYTES
        data = self._memory.read(address, _ROW_BYTES)
        line: Line = [(f" {address:012x} ", Ink.MUTED)]
        for offset, byte in enumerate(data):
            gap = " " if offset % 4 == 0 else ""
            line.append((f"{gap}{byte:02x}", Ink.PLAIN if byte else Ink.MUTED))
        text = "".join(chr(byte) if 32 <= byte < 127 else "·" for byte in data)
        return [*line, (f"  {text}", Ink.PRIMARY if any(data) else Ink.MUTED)]


class MemoryPane(Container):
    """It follows the selected job to its descriptor, unless the user has chosen another region."""

    def __init__(self, memory: MemoryView, listing: Callable[[], Listing], *, id: str) -> None:
        super().__init__(id=id)
        self._memory = memory
        self._listing = listing
        self._regions = RegionList()
        self._hex = HexView(memory)
        self._code = Disassembly()
        self._as_hex = False
        self._following = True
        self._descriptor: int | None = None

    def compose(self) -> ComposeResult:
        yield from (self._regions, self._hex, self._code)

    def show(self, regions: tuple[Region, ...], descriptor: int | None) -> None:
        self._regions.regions = regions
        self._regions.set_count(len(regions))
        moved, self._descriptor = descriptor != self._descriptor, descriptor
        if moved and self._following and descriptor is not None:
            self._regions.place_cursor(sum(r.address <= descriptor for r in regions) - 1)
        self._show_region(refocus=moved and self._following)

    def toggle_code(self) -> None:
        self._as_hex = not self._as_hex
        self._show_region(refocus=True)

    def on_cursor_rows_pointed(self, message: CursorRows.Pointed) -> None:
        message.stop()
        start = self._descriptor and self._memory.region_start(self._descriptor)
        self._following = start == self._regions.regions[message.index].address
        self._show_region(refocus=True)

    def _show_region(self, *, refocus: bool) -> None:
        if not self._regions.regions:
            self._code.display = False
            return
        region = self._regions.regions[self._regions.cursor]
        listing = self._listing() if region.kind is RegionClass.SHADER else None
        focus = listing.shader if listing else self._descriptor
        if focus is not None and self._memory.region_start(focus) != region.address:
            focus = None
        as_code = listing is not None and focus is not None and not self._as_hex
        self._code.display, self._hex.display = as_code, not as_code
        view = self._code if as_code else self._hex
        view.border_title = f"{region.kind}, {'live' if region.mapped else 'as recorded'}"
        switch = "v shows hex" if as_code else "v shows code"
        view.border_subtitle = switch if listing and focus else None
        if listing and as_code:
            self._code.show(listing.lines)
        else:
            self._hex.show(region, focus if refocus else None)
