"""Fuzzes the C replayer under AddressSanitizer and UBSan: python tests/nano/fuzz.py [--seconds 600]

It needs a clang with libFuzzer, such as Debian's clang and libclang-rt-dev. An input that breaks
something is saved in the current folder.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from attrs import evolve

sys.path.insert(0, str(Path(__file__).parents[1]))

from gpureplay.families import CHIPS, DEFAULT_CHIP
from gpureplay.nano import image
from gpureplay.nano.export import sources, write_sources
from gpureplay.recording.dump import Dump
from nano.recordings import SAMPLES, digits_on
from support.handmade import handmade
from support.samples import sample

SANITIZE = ["-std=c11", "-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build(folder, gpu, compiler, *flags):
    write_sources(sources(CHIPS[gpu]), folder)
    harness = Path(__file__).with_name("fuzz.c")
    command = [compiler, *SANITIZE, *flags, "-I.", "nano.c", harness, "-o", "fuzz"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "fuzz"


def seeds(gpu):
    """The harness takes its room and its luck from the header's count of regions."""
    recordings = [r for r in (handmade(), *map(sample, SAMPLES)) if r.gpu == gpu]
    for recording in recordings or [digits_on(gpu)]:
        slim = evolve(recording, dumps=tuple(map(_slim, recording.dumps)))
        for luck in range(16):
            yield image.encode(slim, luck << 8 | 63)


def _slim(dump):
    """The replayer does not look at a dump's bytes, so mutating them would be wasted."""
    extents = ((0, 8), (dump.size - 8, 5)) if dump.size >= 16 else ()
    return Dump(dump.size, extents, lambda: b"thirteen more")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--gpu", choices=CHIPS, default=DEFAULT_CHIP)
    parser.add_argument("--clang", default="clang")
    options, extra = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        corpus = Path(name, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(seeds(options.gpu)):
            (corpus / str(number)).write_bytes(seed)
        fuzzer = build(Path(name), options.gpu, options.clang, "-fsanitize=fuzzer")
        limits = [f"-max_total_time={options.seconds}", "-timeout=10", "-use_value_profile=1"]
        sys.exit(subprocess.run([fuzzer, corpus, *limits, *extra]).returncode)


if __name__ == "__main__":
    main()
