"""Finds where a workload keeps an array, by looking for its bytes in what the CPU transferred."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpureplay.recorder.capture import Capture
from gpureplay.replayer.arrays import Array

_MOST_MATCHES = 4096
_EXTREME_SCALE = 1000


class Place(NamedTuple):
    transfer: int
    offset: int


def probe_like(example: Array, random: np.random.Generator, scale: float) -> Array:
    """Random data of the example's shape and type, whose bytes are easy to find again."""
    if example.dtype.kind == "f":
        return np.asarray(random.normal(0, scale, example.shape), example.dtype)
    wide = np.uint64 if example.dtype == np.uint64 else np.int64
    values = random.integers(*_bounds(example), example.shape, wide, endpoint=True)
    return np.asarray(values, example.dtype)


def opposite_of(probe: Array, example: Array) -> Array:
    """Data on the other side of most tests that a workload could branch on: sign, order, size."""
    if probe.dtype.kind == "f":
        return np.asarray(probe * -3)
    total = np.array([sum(_bounds(example)) % (1 << 64)], np.uint64)
    return (total - probe.astype(np.uint64)).astype(probe.dtype).reshape(probe.shape)


def extreme_of(probe: Array, example: Array, sign: int) -> Array:
    """Data far out on one side, to cross the thresholds that data around zero stays within."""
    if probe.dtype.kind == "f":
        return np.asarray((abs(probe) + 1) * sign * _EXTREME_SCALE, probe.dtype)
    return np.full_like(probe, _bounds(example)[sign > 0])


def _bounds(example: Array) -> tuple[int, int]:
    """The range for made-up integers. They may be indices, so it spans just 0 and the example."""
    low, high = int(example.min(initial=0)), int(example.max(initial=0))
    return low, max(high, low + 1)


def find(sightings: Sequence[tuple[Capture, Array]], *, written: bool) -> list[Place]:
    """The places that held the array in every one of some runs that made the same transfers."""
    captures = [(capture, array.tobytes()) for capture, array in sightings]
    # Matches are cut off at a limit, so start from the run that has the fewest.
    fewest = min((list(_matches(*capture, written=written)) for capture in captures), key=len)
    return [
        place
        for place in fewest
        if all(
            capture.transfers[place.transfer].data.startswith(data, place.offset)
            for capture, data in captures
        )
    ]


def likeliest_reads(places: list[Place], capture: Capture, size: int) -> list[Place]:
    """Of the places that hold an output: reads of just its bytes if any, and each address once."""
    reads = capture.transfers
    exact = [place for place in places if len(reads[place.transfer].data) == size]
    return list({reads[p.transfer].address + p.offset: p for p in exact or places}.values())


def _matches(capture: Capture, data: bytes, *, written: bool) -> Iterator[Place]:
    for index, transfer in enumerate(capture.transfers):
        if transfer.is_write == written:
            for offset in offsets_of(data, transfer.data):
                yield Place(index, offset)


def offsets_of(needle: bytes, haystack: bytes) -> Iterator[int]:
    """Where the needle lies, up to a limit on the number of matches."""
    offset = -1
    for _ in range(_MOST_MATCHES):
        if (offset := haystack.find(needle, offset + 1)) < 0:
            return
        yield offset
