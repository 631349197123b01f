"""Runs a round of a batch in compiled code, on several host threads."""

import _signal  # type: ignore[import-not-found]
import ctypes
import struct
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from gpureplay_emulator.shader.batch import Batch, Work
from gpureplay_emulator.shader.compiler.context import COUNT_BITS, UNIFORM_WORDS, Refusal, Slot
from gpureplay_emulator.shader.compiler.helpers import call_on_helpers
from gpureplay_emulator.shader.ir import WARP, Trap
from gpureplay_emulator.shader.launch import Launch
from gpureplay_emulator.shader.translation import AccessError, Use, VirtualMemory

_ROUND = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint64)
_ON_MISS = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64, ctypes.py_object)
_CONTEXT = ctypes.c_uint64 * Slot.END
_SETTINGS = struct.Struct(f"={Slot.UNIFORMS}Q{4 * UNIFORM_WORDS}s")
_RESULTS = slice(Slot.ISSUES, Slot.FAULTING_LANE + 1)
_NONE = (1 << 64) - 1
_CHUNKS_PER_THREAD = 16
_FEWEST_SHARED_THREADS = 64


class CompiledShader:
    def __init__(self, address: int, library: object) -> None:
        self._function = _ROUND(address)
        self._library = library  # Dropping it would unmap the code.

    def run_round(self, launch: Launch, batch: Batch, memory: VirtualMemory, threads: int) -> Work:
        threads = min(threads, batch.groups) if batch.threads >= _FEWEST_SHARED_THREADS else 1
        context = _context(launch, batch, memory, threads)

        def run() -> None:
            # A helper that turns up after the round finds no work, and touches only `context`.
            call_on_helpers(threads - 1, partial(self._enter, context, leader=False))
            self._enter(context, leader=True)

        _defer_interrupt(run)
        issues, instructions, words, stored, longest, lane = context[_RESULTS]
        width = WARP if launch.shader.lockstep else 1  # Compiled code takes a warp for a thread.
        if lane != _NONE:
            address, block = struct.unpack_from("=Qq", batch.registers[lane].data)
            within, address = divmod(address, 1 << 40) if width > 1 else (0, address)
            batch.note_fault(width * lane + within, block, _cause(launch, memory, block, address))
        return Work(width * issues, width * instructions, width * 4 * words, stored, longest)

    def _enter(self, context: "ctypes.Array[ctypes.c_uint64]", *, leader: bool) -> None:
        self._function(context, leader)


def _walk(address: int, write: int, memory: VirtualMemory) -> int:
    try:
        return memory.resolve(address, Use.WRITE if write else Use.READ)
    except AccessError:
        return _NONE


def _find_snapshot(address: int, _: int, memory: VirtualMemory) -> int:
    try:
        return _address(memory.snapshot(address))
    except AccessError:
        return 0


_CALLBACKS = _ON_MISS(_walk), _ON_MISS(_find_snapshot)
_WALK, _FIND_SNAPSHOT = (ctypes.cast(callback, ctypes.c_void_p).value for callback in _CALLBACKS)


def _address(array: np.ndarray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]


def _context(
    launch: Launch, batch: Batch, memory: VirtualMemory, threads: int
) -> "ctypes.Array[ctypes.c_uint64]":
    context = _CONTEXT()
    read_tlb, write_tlb = map(_address, memory.entries.values())
    x, y, z = launch.local_size
    width = WARP if launch.shader.lockstep else 1
    _SETTINGS.pack_into(
        context,
        0,
        *(_address(memory.ram.bytes), memory.ram.size, _address(memory.ram.written)),
        *(read_tlb, write_tlb, _WALK, id(memory)),
        *(_address(batch.resume), _address(batch.registers), batch.fresh),
        batch.quantum << 2 * COUNT_BITS,
        *(batch.first_group, batch.groups, -(-batch.groups // (threads * _CHUNKS_PER_THREAD))),
        *(launch.group_size // width, x // width, y, z, *launch.group_count[:2]),
        *(launch.stack.base, launch.stack.stride, launch.shared.base, launch.shared.stride),
        _FIND_SNAPSHOT,
        launch.uniforms.tobytes(),
    )
    context[Slot.FAULTING_LANE] = _NONE
    return context


def _cause(launch: Launch, memory: VirtualMemory, address_of_block: int, address: int) -> object:
    """Compiled code says only where a thread faulted. Trying its access again says why."""
    block = launch.shader.program.blocks[address_of_block]
    refusal, size, stores = None, block.traffic, block.stores
    if launch.shader.lockstep:
        refusal, address = divmod(address, 1 << 32)
        size, stores = 1, refusal == Refusal.WRITE
    if refusal == Refusal.REQUIREMENT:
        return address
    if isinstance(block.exit, Trap) and not refusal:
        return block.exit.cause
    try:
        memory.check(address, size, Use.WRITE if stores else Use.READ)
    except AccessError as error:
        return error
    raise AssertionError(f"compiled code was refused the valid address {address:#x}")


def _defer_interrupt(run: Callable[[], None]) -> None:
    """Python would raise Ctrl+C inside the TLB-miss callback, where ctypes swallows it.

    The `signal` module's wrappers would cost more than a small round does.
    """
    handler = _signal.getsignal(_signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        run()
        return
    caught = []
    _signal.signal(_signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        run()
    finally:
        _signal.signal(_signal.SIGINT, handler)
    if caught:
        handler(*caught[0])
