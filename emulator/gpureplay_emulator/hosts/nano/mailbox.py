"""The C replayer's structures and enumerations, as a 64-bit target lays them out.

Every build includes `layout_checks`, so the compiler refuses any difference from the headers.
"""

from ctypes import Structure, c_bool, c_uint32, c_uint64, sizeof

NOWHERE = 0xFFFF_FFFF
FOREVER = (1 << 64) - 1
REGION_SIZE = 40

# Each enumeration in the order of its numbers, without its prefix.
VERDICTS = {
    "ACCEPTED": "it is safe to replay",
    "STILL_RUNNING": "the last recording still holds the GPU",
    "NOT_PINNED": "its SHA-256 is not the one that this build pins",
    "NOT_AN_IMAGE": "it is no nano image, or is not aligned to 8 bytes",
    "WRONG_VERSION": "it has a format version that this build does not read",
    "WRONG_CHIP": "it is for another chip than this build",
    "MALFORMED": "its tables do not fit together",
    "NO_ROOM": "it needs more regions or buffers than the caller has provided",
    "OVER_LIMIT": "it takes too many actions or mappings, or too much memory or time",
    "BAD_PHASE": "its phases are out of order, or one does what only another may",
    "BAD_BUFFER": "a buffer has no name of its own, is too small, or is never copied",
    "BAD_JOBS": "its list of jobs is not what its actions start",
    "BAD_INDEX": "it names a dump, buffer, line or address space that does not exist",
    "BAD_REGISTER": "it accesses a register that it may not, or in a way that it may not",
    "BAD_VALUE": "a value does not fit its register or its mask",
    "BAD_FORWARDING": "it writes a saved value that was not read, or may not go there",
    "UNSAFE_WRITE": "a write could let the GPU reach memory outside the mappings",
    "BAD_MAPPING": "a mapping is misplaced, overlaps another, or has forbidden bits",
    "NOT_MAPPED": "it uses an address that is not mapped",
    "NOT_REPEATABLE": "its run phase changes what the next run relies on",
}
EVENTS = (
    *("STARTED", "WAITING", "ACTION_DONE", "DIVERGED", "SOFT_RESET", "HARD_RESET", "RESET_FAILED"),
    *("REBUILDING", "PREEMPTED", "RESUMED", "FINISHED", "GAVE_UP", "OUT_OF_MEMORY", "WRONG_GPU"),
    "BAD_CALL",
)
STAGES = ("EMPTY", "IDLE", "FINISHED", "GAVE_UP", "ACTION", "RESET", "RESTORE", "PREEMPTED")
SYMPTOMS = ("WRONG_READ", "POLL_TIMED_OUT", "WRONG_INTERRUPT", "MEMORY_CHANGED", "STATE_CHANGED")
REQUESTS = ("LOAD", "START", "STEP", "RUN", "YIELD")
COMMANDS = ("LOAD", "WRITE", "READ", "START", "STEP", "RUN", "YIELD")


class Buffer(Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("source", "source_size", "out", "out_size", "spare")),
        ("seal", c_uint64),
        *((name, c_bool) for name in ("copied_in", "copied_out")),
    )


class Setup(Structure):
    _fields_ = (
        *((name, c_uint64) for name in ("port", "buffers", "regions")),
        *((name, c_uint32) for name in ("buffer_capacity", "region_capacity")),
        ("max_memory", c_uint64),
        ("gpu_is_fresh", c_bool),
    )


class Mismatch(Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("symptom", "subject", "expected", "mask", "actual")),
        ("detail", c_uint64),
    )


class Report(Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("stage", "position", "attempt", "divergences")),
        ("latest", Mismatch),
    )


class Mailbox(Structure):
    """The public fields of `struct service_mailbox`. The private rest fits in the same page."""

    _fields_ = (
        *((name, c_uint32) for name in ("posted", "request", "reply")),
        *((name, c_uint64) for name in ("argument", "image")),
        ("setup", Setup),
        ("report", Report),
    )


class Call(Structure):
    """`struct nano_call`, which a client of the kernel's or the TEE's replayer passes."""

    _fields_ = (
        *((name, c_uint64) for name in ("data", "size", "argument", "reply")),
        ("report", Report),
    )


_C_STRUCTS = {
    Buffer: "nano_buffer",
    Setup: "nano_setup",
    Mismatch: "nano_divergence",
    Report: "nano_report",
    Mailbox: "service_mailbox",
}
_C_MEMBERS = {
    "source": "in",
    "source_size": "in_size",
    "setup": "nano.setup",
    "report": "nano.report",
}
_C_ENUMS = {
    "nano_verdict": [f"NANO_{name}" for name in VERDICTS],
    "nano_event": [f"NANO_{name}" for name in EVENTS],
    "nano_stage": [f"NANO_STAGE_{name}" for name in STAGES],
    "nano_symptom": [f"NANO_{name}" for name in SYMPTOMS],
    "service_request": [f"SERVICE_{name}" for name in REQUESTS],
}


def layout_checks() -> str:
    """A C file that has no code, and compiles only if the headers agree with this module."""
    facts = {
        "NANO_NOWHERE": NOWHERE,
        "NANO_FOREVER": FOREVER,
        "sizeof(struct nano_region)": REGION_SIZE,
    }
    for structure, tag in _C_STRUCTS.items():
        if structure is not Mailbox:
            facts[f"sizeof(struct {tag})"] = sizeof(structure)
        for name, kind, *_ in structure._fields_:
            member = _C_MEMBERS.get(name, name)
            facts[f"offsetof(struct {tag}, {member})"] = getattr(structure, name).offset
            facts[f"sizeof(((struct {tag} *)0)->{member})"] = sizeof(kind)
    lines = ['#include "service.h"']
    for tag, names in _C_ENUMS.items():
        facts |= {name: number for number, name in enumerate(names)}
        # -Wswitch names an enumerator that only the header has.
        cases = " ".join(f"case {name}:" for name in names)
        lines.append(f"inline void check_{tag}(enum {tag} e) {{ switch (e) {{ {cases} break; }} }}")
    return "\n".join(lines) + _assertions(facts)


def call_layout_checks() -> str:
    """The same for nano_client.h, to follow a file that includes it."""
    facts = {f"NANO_CALL_{name}": number for number, name in enumerate(COMMANDS)}
    facts["sizeof(struct nano_call)"] = sizeof(Call)
    for name, *_ in Call._fields_:
        facts[f"offsetof(struct nano_call, {name})"] = getattr(Call, name).offset
    return _assertions(facts)


def _assertions(facts: dict[str, int]) -> str:
    return "".join(f'\n_Static_assert({c} == {n}u, "as in mailbox.py");' for c, n in facts.items())
