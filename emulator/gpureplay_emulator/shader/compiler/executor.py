"""Runs a round of a batch in compiled code, on several host threads."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from gpureplay_emulator.shader.batch import Batch, Work
from gpureplay_emulator.shader.compiler.context import COUNT_BITS, UNIFORM_WORDS, Slot
from gpureplay_emulator.shader.compiler.helpers import call_on_helpers
from gpureplay_emulator.shader.ir import Op, Trap
from gpureplay_emulator.shader.launch import Launch
from gpureplay_emulator.shader.translation import AccessError, Use, VirtualMemory

_ROUND = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint64)
_ON_MISS = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64)
_NONE = (1 << 64) - 1
_CHUNKS_PER_THREAD = 16
_FEWEST_SHARED_THREADS = 64


class CompiledShader:
    def __init__(self, address: int, library: object) -> None:
        self._function = _ROUND(address)
        self._library = library  # Dropping it would unmap the code.

    def run_round(self, launch: Launch, batch: Batch, memory: VirtualMemory, threads: int) -> Work:
        threads = min(threads, batch.groups) if batch.threads >= _FEWEST_SHARED_THREADS else 1
        on_miss = _ON_MISS(partial(_walk, memory))
        context = _context(launch, batch, memory, on_miss, threads)
        with _interrupt_deferred():
            # A helper that turns up after the round finds no work, and touches only `context`.
            call_on_helpers(threads - 1, partial(self._enter, context, leader=False))
            self._enter(context, leader=True)
        issues, instructions, words, longest, lane = context[Slot.ISSUES :][:5].tolist()
        if lane != _NONE:
            address, block = batch.registers[lane, :4].view(np.uint64).tolist()
            batch.note_fault(lane, block, _cause(launch, memory, block, address))
        return Work(issues, instructions, 4 * words, longest)

    def _enter(self, context: np.ndarray, *, leader: bool) -> None:
        self._function(_address(context), leader)


def _address(array: np.ndarray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]


def _context(
    launch: Launch, batch: Batch, memory: VirtualMemory, on_miss: Any, threads: int
) -> np.ndarray:
    context = np.zeros(Slot.END, np.uint64)
    context[: Slot.UNIFORMS] = (
        _address(memory.ram.bytes),
        memory.ram.size,
        _address(memory.ram.written),
        _address(memory.entries[Use.READ]),
        _address(memory.entries[Use.WRITE]),
        ctypes.cast(on_miss, ctypes.c_void_p).value or 0,
        _address(batch.resume),
        _address(batch.registers),
        batch.fresh,
        batch.quantum << 2 * COUNT_BITS,
        batch.first_group,
        batch.groups,
        -(-batch.groups // (threads * _CHUNKS_PER_THREAD)),
        launch.group_size,
        *launch.local_size,
        *launch.group_count[:2],
        *(launch.stack.base, launch.stack.stride, launch.shared.base, launch.shared.stride),
    )
    uniforms = launch.uniforms[:UNIFORM_WORDS]
    context[Slot.UNIFORMS :].view(np.uint32)[: len(uniforms)] = uniforms
    context[Slot.FAULTING_LANE] = _NONE
    return context


def _walk(memory: VirtualMemory, address: int, write: int) -> int:
    try:
        return memory.resolve(address, Use.WRITE if write else Use.READ)
    except AccessError:
        return _NONE


def _cause(launch: Launch, memory: VirtualMemory, address_of_block: int, address: int) -> object:
    """Compiled code says only where a thread faulted. Trying its access again says why."""
    block = launch.shader.program.blocks[address_of_block]
    if isinstance(block.exit, Trap):
        return block.exit.cause
    use = Use.WRITE if any(instruction.op is Op.STORE for instruction in block.code) else Use.READ
    try:
        memory.check(address, block.traffic, use)
    except AccessError as error:
        return error
    raise AssertionError(f"compiled code was refused the valid address {address:#x}")


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Python would raise Ctrl+C inside the TLB-miss callback, where ctypes swallows it."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or not callable(handler := signal.getsignal(signal.SIGINT)):
        yield
        return
    caught = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        handler(*caught[0])
