"""Memory as lines of text: words in several forms, descriptors, the map, and the file's make-up."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

import numpy as np

from gpureplay.recording import actions as act
from gpureplay.text import format_size, printable
from gpureplay_tui.debugger.atlas import Atlas, RegionClass
from gpureplay_tui.debugger.ink import Ink, Line, bar, say
from gpureplay_tui.debugger.memory import Census, MemoryView
from gpureplay_tui.debugger.vendors import Entry

ROW_BYTES = 16

CLASS_INKS = {
    RegionClass.ZEROS: Ink.MUTED,
    RegionClass.SHADER: Ink.ACCENT,
    RegionClass.DESCRIPTORS: Ink.PRIMARY,
    RegionClass.DATA: Ink.GOOD,
}


class Form(StrEnum):
    HEX = "hex"
    INT = "int"
    FLOAT = "float"
    POINTER = "pointer"
    JOB = "job"
    WALK = "walk"


ITEM_BYTES = {Form.HEX: 1, Form.INT: 4, Form.FLOAT: 4, Form.POINTER: 8}


def data_row(memory: MemoryView, address: int, form: Form, cursor: int | None = None) -> Line:
    """What the last move changed is underlined, and marked in the margin."""
    data, width = memory.read(address, ROW_BYTES), ITEM_BYTES[form]
    changed = memory.changed(address, data)
    line: Line = [("*" if any(changed) else " ", Ink.WARNING), (f"{address:012x}", Ink.MUTED)]
    for at in range(0, len(data) - width + 1, width):
        item = data[at : at + width]
        ink = Ink.CHANGED if any(changed[at : at + width]) else "" if any(item) else Ink.MUTED
        if cursor is not None and 0 <= cursor - address - at < width:
            ink = Ink.CURSOR
        text, room = _item(memory.atlas, item, form)
        line += [(" " * (max(0, room - len(text)) + (at % 4 == 0)), Ink.PLAIN), (text, ink)]
    if form is Form.HEX:
        text = "".join(chr(byte) if 32 <= byte < 127 else "·" for byte in data)
        line.append((f"  {text}", Ink.PRIMARY if any(data) else Ink.MUTED))
    return line


def _item(atlas: Atlas, item: bytes, form: Form) -> tuple[str, int]:
    if form is Form.INT:
        return str(int.from_bytes(item, "little", signed=True)), 12
    if form is Form.FLOAT:
        return f"{np.frombuffer(item, '<f4')[0]:.6g}", 12
    if form is Form.POINTER:
        word = int.from_bytes(item, "little")
        return printable(f"→ {name}") if (name := atlas.name(word)) else f"{word:#x}", 26
    return item.hex(), 2


def entry_row(atlas: Atlas, entry: Entry) -> Line:
    if entry.value is None:
        place = atlas.name(entry.address) or f"{entry.address:#x}"
        return [(f" {entry.name}", Ink.STRONG), (f"  {place}", Ink.MUTED)]
    line: Line = [(f"   {entry.name:<18}", Ink.MUTED), (entry.value + " " * bool(entry.value), "")]
    if entry.pointer is not None:
        name = atlas.name(entry.pointer)
        line += [(f"{entry.pointer:#x}", Ink.PLAIN), (f" → {name}" if name else "", Ink.ACCENT)]
    return line


def region_row(census: Census, *, wide: bool = True) -> Line:
    region, ink = census.region, CLASS_INKS[census.kind]
    zeros = min(round(100 * census.zeros), 100 - any(census.filled))
    return [
        (f" {region.name:<7}", Ink.STRONG if census.mapped else Ink.MUTED),
        (f" {region.address:#014x}" * wide, Ink.PLAIN),
        (f" {census.kind:<11}", ink),
        (f"{format_size(region.size):>9} {region.permission.letters} ", Ink.PLAIN),
        ("".join("■" if filled else "·" for filled in census.filled), ink),
        (f"{zeros:>4}% zeros", Ink.MUTED),
    ]


def make_up(atlas: Atlas, width: int = 30) -> list[Line]:
    """What the recording's bytes are spent on, before compression."""
    recording = atlas.recording
    spent: Counter[tuple[str, Ink]] = Counter()
    uses = {u.dump: region.purpose for region in atlas.regions for u in region.uploads}
    defaults = {buffer.default for buffer in recording.buffers}
    for index, dump in enumerate(recording.dumps):
        purpose = uses.get(index, RegionClass.DATA)
        label = "example inputs" if index in defaults and index not in uses else purpose.value
        spent[label, CLASS_INKS[purpose]] += dump.stored_size
    kinds = Counter(map(type, recording.actions))
    memory = sum(kinds[k] for k in (act.Map, act.Unmap, act.Upload, act.CopyIn, act.CopyOut))
    spent["register actions", Ink.WARNING] = _ACTION_BYTES * (len(recording.actions) - memory)
    spent["memory actions", Ink.WARNING] = _ACTION_BYTES * memory
    left_out = sum(dump.size - dump.stored_size for dump in recording.dumps)
    spared = f", and its dumps leave out {format_size(left_out)} of zeros"
    mapped = sum(region.size for region in atlas.regions)
    return [
        say(f"The recording holds {format_size(spent.total())} before compression", Ink.STRONG),
        *_bars(spent.most_common(), spent.total(), width),
        say(f"It maps {format_size(mapped)}{spared * bool(left_out)}.", Ink.MUTED),
    ]


_ACTION_BYTES = 40


def _bars(items: Iterable[tuple[tuple[str, Ink], int]], total: int, width: int) -> list[Line]:
    return [
        [
            (f"{label:<17}{format_size(size):>9} {size / total:>4.0%} ", Ink.PLAIN),
            (bar(size / total, width), ink),
        ]
        for (label, ink), size in items
        if size
    ]
