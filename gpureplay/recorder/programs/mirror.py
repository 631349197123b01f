"""The copy of a buffer that the program maps, while the GPU works on another.

Comparing the copy with what it held shows what the CPU changed, but neither a value that it wrote
over itself, nor what it read. Both show if the copy holds noise: a byte that has lost its noise
was written, and the noise in an output says where and when it was read.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from gpureplay.device import PAGE_SIZE, Bytes

Mask: TypeAlias = NDArray[np.bool_]

_LONGEST_HOLE = 64
"""Without noise, a shorter run of unchanged bytes between changed ones counts as written."""
_SMALL_BUFFER = 4 * PAGE_SIZE
"""Up to this size a buffer gets new noise after every job, and beyond it where it has changed."""
_NOISE_BYTES = bytes(n if n and n & 0x7C != 0x7C else n ^ 0x55 for n in range(256))
"""Noise holds no 0x00 or 0xFF, which programs write most, and is finite in every float format."""


@frozen
class Noise:
    """The steps after which a program is shown noise in place of GPU memory."""

    steps: range
    everywhere: bool
    """Otherwise only in blank pages that the GPU has never written, which few programs read."""


def noise(step: int, page: int) -> bytes:
    """What a page shows after a step."""
    return hashlib.shake_128(b"%d %d" % (step, page)).digest(PAGE_SIZE).translate(_NOISE_BYTES)


def runs(mask: Mask, longest_hole: int = 0) -> Iterator[tuple[int, int]]:
    """The start and the end of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    bridged = np.flatnonzero(starts[1:] - ends[:-1] <= longest_hole)
    starts, ends = np.delete(starts, bridged + 1), np.delete(ends, bridged)
    return zip(starts.tolist(), ends.tolist(), strict=True)


class Mirror:
    """`view` is the program's memory. It holds zeros at first, and may change at any moment."""

    def __init__(self, address: int, physical: int, view: memoryview) -> None:
        self.address, self.physical, self.size = address, physical, len(view)
        self._view = view
        self._shown = bytearray(self.size)
        self.noisy = np.zeros(self.size // PAGE_SIZE, np.bool_)
        """For each page, whether it shows noise."""
        self._touched = np.ones_like(self.noisy)
        """For each page, whether it is new or the CPU has written it."""
        self._is_new = True
        """No job has run since it was allocated."""
        self._guessed: list[int] = []
        self._written_by_gpu = np.zeros_like(self.noisy)

    def take_guesses(self) -> list[int]:
        """The words that were taken as written whole since the last call, with some noise left."""
        guessed, self._guessed = self._guessed, []
        return guessed

    def take_writes(self) -> Iterator[tuple[int, bytes]]:
        """The offset and the bytes of what the program has written since the last call."""
        if self._shown == self._view:
            return
        words = np.frombuffer(self._view, np.uint64) != np.frombuffer(self._shown, np.uint64)
        changed = words.reshape(len(self.noisy), -1).any(axis=1)
        self._touched |= changed
        # A new buffer holds nothing of the GPU's, so it can go in one piece.
        for first, last in runs(changed & ~self.noisy, self.size if self._is_new else 0):
            yield from self._take(first * PAGE_SIZE, last * PAGE_SIZE, noisy=False)
        for first, last in runs(changed & self.noisy):
            yield from self._take(first * PAGE_SIZE, last * PAGE_SIZE, noisy=True)

    def show(self, offset: int, data: Bytes) -> None:
        """Put bytes before the program, except where one of its threads has just written."""
        new = np.frombuffer(data, np.uint8)
        view, shown = (
            np.frombuffer(memory, np.uint8, len(new), offset)
            for memory in (self._view, self._shown)
        )
        stale = (view == shown) & (new != shown)
        np.copyto(view, new, where=stale)
        np.copyto(shown, new, where=stale)

    def show_results(
        self, written: Mask, read: Callable[[int, int], bytes], step: int, plan: Noise | None
    ) -> dict[int, bool]:
        """After a step's jobs, which wrote some pages. Returns its part of `Step.shown`.

        `read` gives the true bytes from one page to another.
        """
        self._is_new, shown = False, {}
        if plan is None or step not in plan.steps:
            for start, end in runs(written) if written.any() else ():
                self.show(start * PAGE_SIZE, read(start, end))
            return {}
        self._written_by_gpu |= written
        for page in np.flatnonzero(written | self._touched | (self.size <= _SMALL_BUFFER)).tolist():
            address, data = self.address + page * PAGE_SIZE, read(page, page + 1)
            noisy = plan.everywhere or (not self._written_by_gpu[page] and _is_blank(data))
            self.show(page * PAGE_SIZE, noise(step, address) if noisy else data)
            shown[address] = self.noisy[page] = noisy
        self._touched[:] = False
        return shown

    def wipe(self) -> None:
        self._view[:] = bytes(self.size)

    def _take(self, start: int, end: int, *, noisy: bool) -> Iterator[tuple[int, bytes]]:
        now = bytes(self._view[start:end])
        changed = np.frombuffer(now, np.uint8) != np.frombuffer(self._shown, np.uint8)[start:end]
        self._shown[start:end] = now
        longest_hole = self.size if self._is_new else _LONGEST_HOLE
        if noisy:
            words = _matching_words(changed)
            self._guessed += (self.address + start + 4 * words).tolist()
            changed.reshape(-1, 4)[words], longest_hole = True, 0
        for first, last in runs(changed, longest_hole):
            yield start + first, now[first:last]


def _is_blank(page: bytes) -> bool:
    """Whether it holds nothing but zeros and one other word."""
    words = np.frombuffer(page, np.uint32)
    return bool(((words == 0) | (words == words.max())).all())


def _matching_words(changed: Mask) -> NDArray[np.intp]:
    """Those in which a byte was written with the very noise that it held, as 1 in 256 is."""
    counts = np.bitwise_count(changed.view(np.uint32))
    whole = counts >= 3
    whole[1:-1] |= (counts[1:-1] > 0) & whole[:-2] & whole[2:]
    return np.flatnonzero(whole & (counts < 4))
