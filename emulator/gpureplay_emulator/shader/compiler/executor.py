"""Runs a round of a batch in compiled code, on several host threads."""

import ctypes
import struct
from functools import partial
from typing import NamedTuple

import numpy as np

from gpureplay_emulator.shader.batch import Batch, Work
from gpureplay_emulator.shader.compiler.context import (
    COUNT_BITS,
    MOST_CHUNKS,
    NO_FAULT,
    Context,
    fault_sites,
)
from gpureplay_emulator.shader.host_threads import HostThreads
from gpureplay_emulator.shader.ir import ACCESSES, WIDEST_WARP, Op, Program, Trap
from gpureplay_emulator.shader.launch import Launch
from gpureplay_emulator.shader.translation import AccessError, Use, VirtualMemory

_ROUND = ctypes.CFUNCTYPE(None, ctypes.POINTER(Context), ctypes.c_uint64)
_ON_MISS = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64, ctypes.py_object)
_CHUNKS_PER_THREAD = 16
_FEWEST_SHARED_THREADS = 64
_LEAST_SHARED_WORK = 2_000_000
"""In instructions. A shorter round is over before another host thread has woken up and helped."""
_THREAD_START = 100
_SETTINGS = slice(Context.settings.offset, Context.settings.offset + Context.settings.size)


class Code(NamedTuple):
    address: int
    kept_bytes: int
    libraries: object
    """Dropping them would unmap the code."""


class CompiledShader:
    def __init__(self, warps: Code) -> None:
        self._warps = warps
        self._function = _ROUND(warps.address)
        self.gangs: Code | None = None
        self._work_per_thread = _LEAST_SHARED_WORK
        """In its last round."""

    def run_round(
        self, launch: Launch, batch: Batch, memory: VirtualMemory, host: HostThreads
    ) -> Work:
        threads = min(host.count, batch.groups) if batch.threads >= _FEWEST_SHARED_THREADS else 1
        batch.context = batch.context or _context(launch, batch, memory, threads)
        # A copy, for a host thread that turns up late finds no work in it, and touches no other.
        context = Context.from_buffer(words := bytearray(batch.context))
        words[_SETTINGS] = launch.settings.data.cast("B")
        context.fresh, context.first_group = batch.fresh, batch.first_group
        if self.gangs:
            context.gangs, context.gang_bytes, _ = self.gangs
        if threads > 1 and batch.threads * self._work_per_thread >= _LEAST_SHARED_WORK:
            host.call_on_others(threads - 1, partial(self._help, context))
        self._function(context, True)

        batch.states = context.states
        warp = launch.shader.machine.warp
        self._work_per_thread = _THREAD_START + warp * context.instructions // batch.threads
        if context.faulting_warp != NO_FAULT:
            program = launch.shader.program
            address, place = struct.unpack_from("=QQ", batch.registers[context.faulting_warp].data)
            site, thread = divmod(place, WIDEST_WARP)
            block, index = fault_sites(program)[site]
            cause = _cause(program, memory, block, index, address)
            batch.note_fault(warp * context.faulting_warp + thread, block, cause)
        return Work(
            issues=warp * context.issues,
            instructions=warp * context.instructions,
            traffic=warp * 4 * context.words_moved,
            stored=warp * 4 * context.words_stored,
            longest=context.longest,
        )

    def _help(self, context: Context) -> None:
        """A method, so that the code stays mapped for a host thread that turns up late."""
        self._function(context, False)


def _walk(address: int, write: int, memory: VirtualMemory) -> int:
    try:
        return memory.resolve(address, Use.WRITE if write else Use.READ)
    except AccessError:
        return memory.ram.size


def _find_snapshot(address: int, _: int, memory: VirtualMemory) -> int:
    try:
        return _address(memory.uniform_page(address))
    except AccessError:
        return 0


_CALLBACKS = _ON_MISS(_walk), _ON_MISS(_find_snapshot)
_WALK, _FIND_SNAPSHOT = (ctypes.cast(callback, ctypes.c_void_p).value for callback in _CALLBACKS)


def _address(array: np.ndarray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]


def _context(launch: Launch, batch: Batch, memory: VirtualMemory, threads: int) -> bytes:
    chunks = min(threads * _CHUNKS_PER_THREAD, MOST_CHUNKS)
    warp = launch.shader.machine.warp
    read_tlb, write_tlb = memory.entries.values()
    context = Context(
        ram=_address(memory.ram.bytes),
        ram_size=memory.ram.size,
        written=_address(memory.ram.written),
        read_tlb=_address(read_tlb),
        write_tlb=_address(write_tlb),
        on_miss=_WALK,
        on_snapshot=_FIND_SNAPSHOT,
        memory=id(memory),
        resume=_address(batch.resume),
        registers=_address(batch.registers),
        quantum=batch.quantum << 2 * COUNT_BITS,
        groups=batch.groups,
        chunk=-(-batch.groups // chunks),
        group_size=launch.group_size // warp,
        size_x=launch.local_size[0] // (warp if launch.shader.machine.counter is None else 1),
        size_y=launch.local_size[1],
        size_z=launch.local_size[2],
        count_x=launch.group_count[0],
        count_y=launch.group_count[1],
        stack=launch.stack.base,
        stack_stride=launch.stack.stride,
        shared=launch.shared.base,
        shared_stride=launch.shared.stride,
        faulting_warp=NO_FAULT,
    )
    fields = bytes(context)[: Context.uniforms.offset]
    return fields + launch.uniforms.tobytes().ljust(Context.uniforms.size, b"\0")


def _cause(
    program: Program, memory: VirtualMemory, block: int, index: int | None, address: int
) -> object:
    """Compiled code says only where a warp faulted. Trying its access again says why."""
    if index is None:
        exit = program.blocks[block].exit
        assert isinstance(exit, Trap)
        return exit.cause
    op, _, _, imm = program.blocks[block].code[index]
    if op is Op.REQUIRE:
        return imm
    size = imm if op in ACCESSES and not program.machine.wraps else 1
    try:
        memory.check(address, size, Use.WRITE if op in (Op.STORE, Op.ATOMIC) else Use.READ)
    except AccessError as error:
        return error
    raise AssertionError(f"compiled code was refused the valid address {address:#x}")
