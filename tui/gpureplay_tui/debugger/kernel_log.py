"""Reads the fault messages of kbase, panfrost and v3d out of a kernel log."""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from attrs import evolve, field, frozen

from gpureplay.families.mali import registers as mali
from gpureplay.families.mali.codes import Status
from gpureplay.families.mali.diagnosis import describe_page_fault, describe_status
from gpureplay.families.v3d import registers as v3d
from gpureplay.families.v3d.diagnosis import describe_mmu_fault

_LONGEST_LINE = 2000
_LINES_OF_ONE_MESSAGE = 12
_LINES_OF_ONE_INCIDENT = 60
_JOB_CANCELLED = 0x4002
_DRIVER_CODES = 0x4000
_V3D_EVENTS = {
    "pte invalid": v3d.ENTRY_INVALID,
    "write violation": v3d.WRITE_VIOLATION,
    "cap exceeded": v3d.CAP_EXCEEDED,
}

_HEX = r"(?:0x)?([0-9a-f]{1,16})\b"


@frozen
class Finding:
    line: int
    driver: str
    kind: str
    message: str
    facts: dict[str, int | str] = field(factory=dict)
    follows: int | None = None
    """The line of the fault that this is only a consequence of."""


_Found: TypeAlias = tuple[str, str, dict[str, int | str]]
_Reader: TypeAlias = Callable[[re.Match[str], str], _Found]

_PATTERNS: list[tuple[re.Pattern[str], _Reader]] = []
_CONSEQUENCES = ("killed", "timeout", "reset")


def _reads(pattern: str) -> Callable[[_Reader], _Reader]:
    def register(reader: _Reader) -> _Reader:
        _PATTERNS.append((re.compile(pattern.replace(" ", r"\s+"), re.IGNORECASE), reader))
        return reader

    return register


def explain(log: str) -> list[Finding]:
    findings: list[Finding] = []
    cause: Finding | None = None
    for finding in _findings(log):
        last = findings[-1] if findings else None
        near = last is not None and finding.line - last.line <= _LINES_OF_ONE_INCIDENT
        if (
            last
            and finding.line - last.line <= 2
            and (last.kind, last.facts) == (finding.kind, finding.facts)
            and finding.kind != "page-fault"
        ):
            continue  # Drivers say some things twice.
        if near and cause and cause.driver == finding.driver and finding.kind in _CONSEQUENCES:
            finding = evolve(finding, follows=cause.line)
        else:
            cause = finding
        findings.append(finding)
    return findings


def _findings(log: str) -> Iterator[Finding]:
    lines = [line[:_LONGEST_LINE] for line in log.splitlines() if line.strip()]
    numbers = [number for number, line in enumerate(log.splitlines(), 1) if line.strip()]
    for index, line in enumerate(lines):
        for pattern, reader in _PATTERNS:
            if match := pattern.search(line):
                rest = "\n".join(lines[index:][:_LINES_OF_ONE_MESSAGE])[match.end() :]
                yield Finding(numbers[index], _driver(line), *reader(match, rest))
                break


def _driver(line: str) -> str:
    if re.search(r"(?i)v3d|from client|for hang|GMP", line):
        return "v3d"
    return "panfrost" if re.search(r"(?i)panfrost|js fault|sched timeout", line) else "kbase"


@_reads(rf"(?:Unhandled Page fault|GPU bus fault) in AS(\d{{1,2}}) at [VP]A {_HEX}")
def _page_fault(match: re.Match[str], rest: str) -> _Found:
    space, address = int(match[1]), int(match[2], 16)
    facts: dict[str, int | str] = {"address_space": space, "address": address}
    own = re.split(r"(?i)fault in AS", rest)[0]
    if raw := re.search(rf"(?i)raw fault status:?\s*{_HEX}", own):
        status = int(raw[1], 16)
        source = mali.FAULT_SOURCE.extract(status)
        facts |= {
            "status": status,
            "access": mali.FAULT_ACCESS.describe(status).lower(),
            "source": source,
        }
        return "page-fault", f"address space {space}: {describe_page_fault(status, address)}", facts
    return (
        "page-fault",
        f"address space {space}: page fault at {address:#x}; the log lacks its status",
        facts,
    )


def _job_status(slot: int, status: int, where: str = "") -> _Found:
    facts: dict[str, int | str] = {"slot": slot, "status": status}
    if status == _JOB_CANCELLED:
        return (
            "killed",
            f"slot {slot}: the driver cancelled the job ({status:#x} is its own code)",
            facts,
        )
    if status >= _DRIVER_CODES:
        return (
            "killed",
            f"slot {slot}: the driver ended the job with its own code {status:#x}",
            facts,
        )
    kind = "killed" if status in (Status.TERMINATED, Status.STOPPED) else "job-fault"
    return kind, f"slot {slot}: {describe_status(status & 0xFF)}{where}", facts


@_reads(rf"error detected from slot (\d{{1,2}}), job status {_HEX}")
def _slot_error(match: re.Match[str], _: str) -> _Found:
    return _job_status(int(match[1]), int(match[2], 16))


@_reads(rf"GPU fault {_HEX} from job slot (\d{{1,2}})")
def _slot_fault(match: re.Match[str], _: str) -> _Found:
    return _job_status(int(match[2]), int(match[1], 16))


@_reads(rf"js fault, js=(\d{{1,2}}), status=(\w+), head={_HEX}")
def _named_slot_fault(match: re.Match[str], _: str) -> _Found:
    slot, name, where = int(match[1]), match[2].upper(), f", descriptor {int(match[3], 16):#x}"
    base, level = re.fullmatch(r"(.*?)(?:_(?:LEVEL)?([0-7]))?", name).groups()  # type: ignore[union-attr]
    if base in Status.__members__:
        return _job_status(slot, Status[base] + int(level or 0), where)
    return "job-fault", f"slot {slot}: the job failed with {name}{where}", {"slot": slot}


@_reads(rf"gpu sched timeout, js=(\d{{1,2}}),(?: config=\w+,)? status={_HEX}, head={_HEX}")
def _timeout(match: re.Match[str], _: str) -> _Found:
    slot, status, head = int(match[1]), int(match[2], 16), int(match[3], 16)
    state = describe_status(status & 0xFF)
    text = f"slot {slot}: the driver gave up waiting for descriptor {head:#x}; {state}"
    return "timeout", text, {"slot": slot, "status": status, "address": head}


@_reads(r"Job Hard-Stopped|Job has been on the GPU for too long")
def _overdue(_: re.Match[str], __: str) -> _Found:
    return "timeout", "a job took too long, and the driver stopped it", {}


@_reads(rf"GPU Fault {_HEX} \([^)]*\) at {_HEX}")
def _gpu_fault(match: re.Match[str], _: str) -> _Found:
    status, address = int(match[1], 16), int(match[2], 16)
    text = f"GPU fault at {address:#x}: {describe_status(status & 0xFF)}"
    return "gpu-fault", text, {"status": status, "address": address}


@_reads(r"AS_ACTIVE bit stuck|Flush for GPU page table update did not complete")
def _stuck_flush(_: re.Match[str], __: str) -> _Found:
    return "flush-stuck", "an MMU command, such as a flush, never finished", {}


@_reads(r"Failed to (soft|hard)-reset|gpu (soft) reset timed out")
def _stuck_reset(match: re.Match[str], _: str) -> _Found:
    how = (match[1] or match[2]).lower()
    return "reset-stuck", f"a {how} reset of the GPU did not finish", {"reset": how}


@_reads(
    r"Power transition timed out|(?:shader|tiler|l2) power transition timeout|error powering up"
)
def _stuck_power(_: re.Match[str], __: str) -> _Found:
    return "power-stuck", "a power domain did not finish changing its state", {}


@_reads(r"Resetting GPU")
def _reset(_: re.Match[str], __: str) -> _Found:
    return "reset", "the driver reset the GPU", {}


@_reads(rf"MMU error from client (\S+)(?: \(\w+\))? at {_HEX}(.*)")
def _v3d_mmu_fault(match: re.Match[str], _: str) -> _Found:
    client, address, flags = match[1], int(match[2], 16), match[3].lower()
    events = sum(event.mask for words, event in _V3D_EVENTS.items() if words in flags)
    facts: dict[str, int | str] = {"client": client, "address": address}
    return "page-fault", describe_mmu_fault(client, address, events), facts


@_reads(rf"V3D_ERR_STAT: {_HEX}")
def _v3d_error_status(match: re.Match[str], _: str) -> _Found:
    status = int(match[1], 16)
    note = ", which appears in unrelated hangs and names no cause" * (status in (0, 0x1000))
    return "reset", f"ERR_STAT was {status:#x} at the reset{note}", {"status": status}


@_reads(r"GMP violation")
def _v3d_protection(_: re.Match[str], __: str) -> _Found:
    return "gpu-fault", "an access broke the GPU's memory protection (GMP)", {}
