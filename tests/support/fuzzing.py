"""Seeded mutation fuzzers for our parsers. Each case builds one input and feeds it all the way in.

A case may end in a `GpuReplayError`. Any other exception, a hang or a leap in memory is a finding.
"""

import functools
import hashlib
import json
import os
import struct
from pathlib import Path

import numpy as np
import zstandard

import gpureplay
from gpureplay.device import PAGE_SIZE
from gpureplay.families.family import Permission
from gpureplay.families.mali.registers import REGISTERS
from gpureplay.recording import actions as act
from gpureplay.recording import grp
from gpureplay.recording.describe import describe
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.faults.catalogue import COMMON_OPTIONS, KINDS, TRIGGERS
from gpureplay_emulator.faults.spec import FaultSpec
from gpureplay_emulator.mali.bifrost.assembler import assemble
from gpureplay_emulator.mali.bifrost.disassembler import disassemble
from gpureplay_emulator.mali.bifrost.lifter import lift_shader
from gpureplay_emulator.shader.translation import AccessError, Use
from support.bench import CODE, DATA, JOB, job_page
from support.handmade import ADD, handmade
from support.samples import IMAGE, digits, sample

NUMBERS = [0, 1, 2, 3, 7, 8, 0xFF, 4095, 4096, 1 << 31, (1 << 32) - 1, 1 << 32, 1 << 47, 1 << 63]
JUNK = [None, -1, 1.5, True, "", "\x1b[2J", "state", "uint8", "mali-g31-mp2", [], [[]], {}, 1 << 70]
MOST_CYCLES = 300_000
"""A hostile recording may run for as long as the limits allow, so a case stops it early."""


def mutate(random, data, *, resize=True):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4, 16])):
        if not data:
            break
        at, other = random.randrange(len(data)), random.randrange(len(data))
        size = min(random.choice([1, 4, 8, 16, 40]), len(data) - at)
        match random.randrange(7 if resize else 4):
            case 0 | 1:
                data[at] ^= 1 << random.randrange(8)
            case 2:
                data[at : at + size] = random.randbytes(size)
            case 3:
                data[at : at + size] = random.choice(NUMBERS).to_bytes(40, "little")[:size]
            case 4:
                del data[at : at + size]
            case 5:
                data[at:at] = data[other : other + size]
            case 6:
                del data[at:]
    return bytes(data)


def mutate_json(random, text):
    node = root = json.loads(text)
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not isinstance(node[key], dict | list) or not node[key] or random.random() < 0.1:
            break
        node = node[key]
    near = [node[key] + random.choice([-1, 1, 4096])] * 9 if type(node[key]) is int else []
    node[key] = random.choice([*NUMBERS, *JUNK, *near])
    return json.dumps(root).encode()


def mutate_actions(random, records):
    rows = np.frombuffer(records, "<u8").reshape(-1, 5).copy()
    for _ in range(random.choice([1, 1, 2, 5])):
        row, other, column = random.randrange(len(rows)), random.choice(rows), random.randrange(5)
        register = random.choice(list(REGISTERS.by_offset))
        match random.randrange(5):
            case 0:
                rows[row] = other
            case 1:
                rows[row, column] ^= np.uint64(1 << random.randrange(random.choice([4, 16, 64])))
            case 2:
                rows[row, column] = random.choice(NUMBERS)
            case _:
                rows[row] = 0, register, random.choice([*NUMBERS[:11], *range(10)]), 0, 0
    return rows.tobytes()


def sections(data):
    sizes = struct.unpack_from("<3Q", data, 12)
    starts = np.cumsum([36, *sizes])
    return [zstandard.decompress(data[a : a + n]) for a, n in zip(starts, sizes, strict=False)]


def sealed(manifest, actions, dumps, version=1, pack=zstandard.compress):
    """A file with a right checksum around any content, as docs/grp-format.md lays it out."""
    packed = [zstandard.compress(manifest), zstandard.compress(actions), pack(dumps)]
    return with_checksum(
        grp.MAGIC + struct.pack("<I3Q", version, *map(len, packed)) + b"".join(packed)
    )


def with_checksum(content):
    return content + hashlib.sha256(content).digest()


def play(replayer):
    """Whatever the verifier lets through must leave the pages of a neighbour alone."""
    neighbour = int(replayer.gpu.allocate_pages(64)[-1]) // PAGE_SIZE
    replayer.start()
    while not replayer.done and replayer.cycles < MOST_CYCLES:
        replayer.step(MOST_CYCLES)
    assert (replayer.gpu.pages_changed_since(0) // PAGE_SIZE > neighbour).all()
    if replayer.done:
        replayer.result()


@functools.cache
def grp_files():
    return [grp.encode(r) for r in (handmade(), *map(sample, ["digits", "digits-train", "vecadd"]))]


def fuzz_grp(random, _folder):
    data = random.choice(grp_files())
    manifest, actions, dumps = sections(data)
    match random.randrange(10):
        case 0:
            data = random.choice([bytes, with_checksum])(mutate(random, data[:-32]))
        case 1:
            data = sealed(mutate(random, manifest), actions, dumps)
        case 2 | 3 | 4:
            data = sealed(mutate_json(random, manifest), actions, dumps)
        case 5:
            data = sealed(manifest, actions, mutate(random, dumps, resize=False))
        case _:
            data = sealed(manifest, mutate_actions(random, actions), dumps)
    recording = grp.decode(data)
    replayer = EmulatedReplayer(recording, max_memory=64 << 20, threads=1)
    for action in recording.actions:
        describe(recording, action)
    play(replayer)


def small_trace():
    """The files of a one-job trace, in the layout of the public Mali recordings."""
    accesses = [
        *("R GPU_ID 60a00002", "W JOB_IRQ_MASK ffffffff", "W GPU_IRQ_MASK 400"),
        *("W SHADER_PWRON_LO ff", "R GPU_IRQ_STATUS 400", "W GPU_IRQ_CLEAR 400"),
        *("W AS0_TRANSCFG_LO 6", "W AS0_TRANSTAB_LO 1000", "W AS0_COMMAND 1", "R AS0_STATUS 0"),
        *(f"W JS1_HEAD_NEXT_LO {JOB % 2**32:x}", f"W JS1_HEAD_NEXT_HI {JOB >> 32:x}"),
        *("W JS1_AFFINITY_NEXT_LO ff", "W JS1_COMMAND_NEXT 1"),
        *("R JOB_IRQ_STATUS 2", "W JOB_IRQ_CLEAR 2"),
    ]
    history = "".join(
        f"50000,{way},{REGISTERS.offset(name):#010x},{value:0>8}\n"
        for way, name, value in map(str.split, accesses)
    )
    job = job_page((4, 1, 1), uniforms=(DATA, DATA, DATA + 256))
    memory = b"".join(
        struct.pack("<QQQIBQQ4096s", at, at + PAGE_SIZE, 1, flags, 1, at, 0, content)
        for at, flags, content in ((CODE, 0, assemble(ADD)), (JOB, 12, job), (DATA, 12, b""))
    )
    ranges = [(DATA + 512, DATA + 544, 32), (DATA, DATA + 16, 16), (DATA + 256, DATA + 272, 16)]
    synced = struct.pack("<I", 3) + b"".join(struct.pack("<3Q", *r) for r in ranges)
    return {"gr_io_history": history.encode(), "gr_mem_contents": memory, "gr_sync_as": synced}


@functools.cache
def traces():
    found = [small_trace()] * 19
    if root := os.environ.get("GPUREPLAY_RECORDINGS"):
        files = {name: Path(root, "mali-g71/mnist", name).read_bytes() for name in found[0]}
        layout = Path(gpureplay.__file__).parent / "importers/layouts/mnist.toml"
        found.append({**files, "buffers.toml": layout.read_bytes()})
    return found


def mutate_lines(random, text):
    lines = text.split(b"\n")
    at = random.randrange(len(lines))
    fields = lines[at].split(b",")
    fields[random.randrange(len(fields))] = b"%x" % random.choice([*NUMBERS, *REGISTERS.by_offset])
    lines[at : at + 1] = random.choice([[], [b",".join(fields)], [lines[at], random.choice(lines)]])
    return b"\n".join(lines)


def fuzz_importer(random, folder):
    files = dict(random.choice(traces()))
    name = random.choice(list(files))
    if name == "gr_mem_contents" and random.random() < 0.7:  # Its first header, or its second.
        at = random.choice([0, 29 + 16 + PAGE_SIZE])
        header = mutate(random, files[name][at : at + 80], resize=False)
        files[name] = files[name][:at] + header + files[name][at + 80 :]
    elif name in ("gr_io_history", "buffers.toml") and random.random() < 0.7:
        files[name] = mutate_lines(random, files[name])
    else:
        files[name] = mutate(random, files[name])
    for name, data in files.items():
        (folder / name).write_bytes(data)
    buffers = folder / "buffers.toml" if "buffers.toml" in files else None
    recording = gpureplay.import_trace(folder, buffers=buffers)
    assert grp.fingerprint(recording)
    play(EmulatedReplayer(recording, max_memory=64 << 20, threads=1))


@functools.cache
def shaders():
    recordings = [sample(name) for name in ("digits", "digits-train", "branchy")]
    if root := os.environ.get("GPUREPLAY_RECORDINGS"):
        recordings += [gpureplay.load(Path(root, "mali-g71", n)) for n in ("mnist", "mobilenet")]
    found = []
    for recording in recordings:
        maps = [a for a in recording.actions if isinstance(a, act.Map)]
        code = [m for m in maps if Permission.EXECUTE in m.permission]
        for upload in (a for a in recording.actions if isinstance(a, act.Upload)):
            if any(0 <= upload.address - m.address < m.size for m in code):
                data = bytes(recording.dumps[upload.dump])
                starts = [n for n in range(0, len(data), 128) if data[n] and not data[n - 16]]
                found += [data[start : start + 1024] for start in {0, *starts}]
    return found


def fuzz_shader(random, _folder):
    code = mutate(random, random.choice(shaders()), resize=random.random() < 0.2)
    if random.random() < 0.1:
        code = random.randbytes(256)

    def fetch(offset):
        if not 0 <= offset <= len(code) - 16:
            raise AccessError(offset % 2**64, Use.EXECUTE, 0xC3)
        return code[offset : offset + 16]

    disassemble(code)
    lift_shader(fetch, random.randrange(256))


def fuzz_spec(random, _folder):
    kind = random.choice(list(KINDS.values()))
    names = {"line": ["job", "gpu", "mmu", "x"], "register": list(REGISTERS.by_name)}
    names["address"] = [hex(0x1000_0000 + random.randrange(0x21000)), "0"]
    keys = [key for key in [*kind.options, *COMMON_OPTIONS] if random.random() < 0.4]
    numbers = [*NUMBERS, *[0, 1, 2, 3, 4] * 9, random.randrange(130), random.randrange(300_000)]
    settings = [
        f"{key}={random.choice(names.get(key, numbers))}"
        for key in [random.choice(list(TRIGGERS)), *keys]
    ]
    text = f"{kind.name}@{','.join(settings + ['persistent'] * (random.random() < 0.2))}"
    if random.random() < 0.8:
        text = mutate(random, text.encode()).decode(errors="surrogateescape")
    spec = FaultSpec.parse(text)
    assert FaultSpec.parse(str(spec)) == spec
    every = random.choice([None, 1, 2])
    digits(text, redundant=random.random() < 0.2, checkpoint_every=every, threads=1).finish()


@functools.cache
def checkpoint_file(folder):
    replayer = digits(checkpoint_every=2)
    replayer.finish()
    replayer.save_checkpoint(folder / "good")
    return (folder / "good").read_bytes()


def fuzz_checkpoint(random, folder):
    content = checkpoint_file(folder)[:-32]
    header, body = content[:60], zstandard.decompress(content[60:])
    if random.random() < 0.3:
        content = mutate(random, header, resize=False) + content[60:]
    else:
        cut = random.choice([200, len(body)])
        content = header + zstandard.compress(mutate(random, body[:cut]) + body[cut:])
    (folder / "mutant").write_bytes(with_checksum(content))
    replayer = EmulatedReplayer(sample("digits"), threads=1)
    replayer.resume(folder / "mutant", IMAGE)
    replayer.finish()


TARGETS = {
    "grp": fuzz_grp,
    "importer": fuzz_importer,
    "shader": fuzz_shader,
    "spec": fuzz_spec,
    "checkpoint": fuzz_checkpoint,
}
