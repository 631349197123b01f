"""Finds where a workload keeps an array, by looking for its bytes in what the CPU transferred."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpureplay.recorder.tap import Capture
from gpureplay.replayer.arrays import Array

_MOST_MATCHES = 4096


class Place(NamedTuple):
    transfer: int
    offset: int


def probe_like(example: Array, random: np.random.Generator, scale: float) -> Array:
    """High-entropy data. Integers may be indices, so they stay between 0 and the example's."""
    if example.dtype.kind == "f":
        return np.asarray(random.normal(0, scale, example.shape), example.dtype)
    values = random.integers(
        example.min(initial=0), example.max(initial=0), example.shape, endpoint=True
    )
    return np.asarray(values, example.dtype)


def opposite_of(probe: Array) -> Array:
    """Data on the other side of most tests that a workload could branch on: sign, order, size."""
    if probe.dtype.kind == "f":
        return np.asarray(probe * -3)
    return np.asarray(probe.max(initial=0) - probe + probe.min(initial=0))


def find(sightings: Sequence[tuple[Capture, Array]], *, written: bool) -> list[Place]:
    """The places that held the array in every one of some runs that made the same transfers."""
    captures = [(capture, array.tobytes()) for capture, array in sightings]
    places = [
        place
        for place in _matches(*captures[0], written=written)
        if all(
            capture.transfers[place.transfer].data.startswith(data, place.offset)
            for capture, data in captures[1:]
        )
    ]
    if written:
        return places
    # One output may be a slice of another. Then the read of just its bytes is the one.
    first, data = captures[0]
    places = [place for place in places if first.transfers[place.transfer].data == data] or places
    # Reading one address twice is no ambiguity.
    return list({first.transfers[p.transfer].address + p.offset: p for p in places}.values())


def _matches(capture: Capture, data: bytes, *, written: bool) -> Iterator[Place]:
    for index, transfer in enumerate(capture.transfers):
        if transfer.is_write == written:
            for offset in islice(_offsets(transfer.data, data), _MOST_MATCHES):
                yield Place(index, offset)


def _offsets(haystack: bytes, needle: bytes) -> Iterator[int]:
    offset = -1
    while (offset := haystack.find(needle, offset + 1)) >= 0:
        yield offset
