"""Actions in words, for messages and for the screen."""

from typing import assert_never

from gpureplay.families.registers import WORD_MASK
from gpureplay.recording import actions as act
from gpureplay.recording.model import Recording
from gpureplay.text import format_duration, format_size, printable


def describe(recording: Recording, action: act.Action) -> tuple[str, str, str]:
    """An action's verb, subject and detail. Its indices must have passed the verifier."""
    family = recording.chip.family
    name = family.registers.name
    match action:
        case act.Write(register, value):
            return "write", name(register), f"{value:#x}"
        case act.WriteSaved(register, source):
            return "write", name(register), f"saved {name(source)}"
        case act.Check(register, value, mask) | act.Poll(register, value, mask):
            verb = "check" if isinstance(action, act.Check) else "poll"
            return verb, name(register), expectation(value, mask)
        case act.Save(register):
            return "save", name(register), ""
        case act.WaitInterrupt(line, duration_ns):
            return "wait", f"{family.interrupts[line].name} interrupt", format_duration(duration_ns)
        case act.Map(address, size, permission):
            return "map", f"{address:#x}", f"{format_size(size)} {permission.letters}"
        case act.Unmap(address):
            return "unmap", f"{address:#x}", ""
        case act.Upload(address, index):
            dump = recording.dumps[index]
            return "upload", f"{address:#x}", format_size(dump.size) + " zeros" * (not dump.extents)
        case act.SetPageTable(space):
            return "set", "page table", f"address space {space}"
        case act.CopyIn(index) | act.CopyOut(index):
            buffer = recording.buffers[index]
            way = "in" if isinstance(action, act.CopyIn) else "out"
            return "copy", f"{way} {printable(buffer.name)}", buffer.type_text
        case _:
            assert_never(action)


def expectation(value: int, mask: int) -> str:
    return f"{value:#x}" if mask == WORD_MASK else f"{value:#x} (mask {mask:#x})"
