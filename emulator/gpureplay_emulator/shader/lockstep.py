"""A lockstep program's accesses, for the interpreter. Its arrays hold whole warps, in order."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import evolve

from gpureplay.device import PAGE_SIZE
from gpureplay_emulator.shader.arithmetic import Lanes
from gpureplay_emulator.shader.ir import FROM_OTHERS, WARP, Instruction, Op, Type, Update
from gpureplay_emulator.shader.observer import Visit
from gpureplay_emulator.shader.translation import AccessError, LanesFaultError, Use, VirtualMemory

_SIGN = 1 << 31
_NOWHERE = np.array([1 << 48], np.uint64)
_UPDATES: dict[int, Callable[[int, int, int], int]] = {
    Update.ADD: lambda old, a, _: old + a,
    Update.SUB: lambda old, a, _: old - a,
    Update.EXCHANGE: lambda _, a, __: a,
    Update.COMPARE_EXCHANGE: lambda old, a, b: b if old == a else old,
    Update.UMIN: lambda old, a, _: min(old, a),
    Update.UMAX: lambda old, a, _: max(old, a),
    Update.SMIN: lambda old, a, _: min(old, a, key=_SIGN.__xor__),
    Update.SMAX: lambda old, a, _: max(old, a, key=_SIGN.__xor__),
    Update.AND: lambda old, a, _: old & a,
    Update.OR: lambda old, a, _: old | a,
    Update.XOR: lambda old, a, _: old ^ a,
    Update.MERGE: lambda old, a, b: old & ~b | a & b,
}


def word_addresses(addresses: Lanes, words: int) -> Lanes:
    """An array of threads, words."""
    starts = addresses.astype(np.uint64)[:, None]
    moved: Lanes = starts + np.arange(0, 4 * words, 4, dtype=np.uint64)
    return starts & 0xFFFF_FFF0 | moved & 12


def as_single_threads(visit: Visit) -> Visit:
    """What a probe sees: a block of plain loads and stores, which are all that it need know.

    The first load is from nowhere, and gives what a `Stepper` needs: the words `FROM_OTHERS`.
    """
    code: list[Instruction] = []
    values: list[Lanes | None] = []

    def add(op: Op, result: Lanes | None, addresses: Lanes, *stored: Lanes) -> None:
        args = tuple(range(len(code), len(code) + 1 + len(stored)))
        code.extend(Instruction(Op.REGISTER, Type.I32) for _ in args)
        code.append(Instruction(op, Type.WORDS, args, 1))
        values.extend((addresses, *stored, result))

    results = zip(visit.block.code, visit.values, strict=True)
    rows = [row for i, value in results if i.op in FROM_OTHERS for row in np.atleast_2d(value)]
    if rows:
        add(Op.LOAD, np.array(np.broadcast_arrays(*rows), np.uint32), _NOWHERE)
    for op, _, args, count in visit.block.code:
        if op in (Op.GATHER, Op.SCATTER, Op.UPDATE):
            addresses, wanted, *operands = (visit.values[arg] for arg in args)
            for word, places in enumerate(word_addresses(addresses, count or 1).T):
                stored = [] if op is Op.GATHER else [operands[word if count else 1] * wanted]
                chosen = np.where(wanted, places, _NOWHERE)
                add(Op.STORE if stored else Op.LOAD, _NOWHERE[None], chosen, *stored)
    return visit._replace(block=evolve(visit.block, code=tuple(code), writes=()), values=values)


def _gather(memory: VirtualMemory, words: int, addresses: Lanes, wanted: Lanes) -> Lanes:
    count = max(len(addresses), len(wanted))
    chosen, places = _chosen(addresses, wanted, words, count)
    try:
        loaded = memory.load(places, 1).reshape(-1, words).T
    except LanesFaultError as error:
        raise _by_warp(
            count, {chosen[n // words]: e for n, e in _by_thread(error, words)}
        ) from None
    if len(chosen) == count:
        return np.ascontiguousarray(loaded)
    result = np.zeros((words, count), np.uint32)
    result[:, chosen] = loaded
    return result


def _scatter(
    memory: VirtualMemory, words: int, addresses: Lanes, wanted: Lanes, *values: Lanes
) -> None:
    count = max(map(len, (addresses, wanted, *values)))
    chosen, places = _chosen(addresses, wanted, words, count)
    data = np.empty((count, words), np.uint32)
    for column, value in enumerate(values):
        data[:, column] = value
    try:
        if len(chosen):
            memory.store(places, data[chosen].reshape(-1))
    except LanesFaultError as error:
        raise _by_warp(
            count, {chosen[n // words]: e for n, e in _by_thread(error, words)}
        ) from None


def update(
    memory: VirtualMemory, count: int, addresses: Lanes, wanted: Lanes, *others: Lanes
) -> Lanes:
    chosen, places = _chosen(addresses, wanted, 1, count)
    errors = {}
    for thread, address in zip(chosen.tolist(), places.tolist(), strict=True):
        try:
            memory.check(address, 4, Use.WRITE)
        except AccessError as error:
            errors[thread] = error
    if errors:
        raise _by_warp(count, errors)
    result = np.zeros(count, np.uint32)
    operands = (np.broadcast_to(x, count)[chosen].tolist() for x in others)
    for thread, address, how, a, b in zip(chosen, places.tolist(), *operands, strict=True):
        result[thread] = old = int.from_bytes(memory.read(address, 4), "little")
        memory.write(address, (_UPDATES[how](old, a, b) % (1 << 32)).to_bytes(4, "little"))
    return result


def _fetch(memory: VirtualMemory, _: int, addresses: Lanes) -> Lanes:
    words, errors = {}, {}
    for warp, address in enumerate(each := (addresses[::WARP] & 0xFFFF_FFFC).tolist()):
        try:
            if address not in words:
                words[address] = memory.snapshot(address)[address % PAGE_SIZE // 4]
        except AccessError as error:
            errors[warp * WARP] = error
    if errors:
        raise _by_warp(len(addresses), errors)
    if len(words) == 1:
        return np.array([words[each[0]]])
    return np.repeat([words[address] for address in each], WARP)


def _require(_: VirtualMemory, cause: int, condition: Lanes) -> None:
    if not condition.all():
        raise _by_warp(len(condition), dict.fromkeys(np.flatnonzero(~condition).tolist(), cause))


def _chosen(addresses: Lanes, wanted: Lanes, words: int, count: int) -> tuple[Lanes, Lanes]:
    """The threads that take part, and the addresses of their words."""
    if len(addresses) == count and wanted.all():
        return np.arange(count), word_addresses(addresses, words).reshape(-1)
    chosen = np.flatnonzero(np.broadcast_to(wanted, count))
    return chosen, word_addresses(np.broadcast_to(addresses, count)[chosen], words).reshape(-1)


def _by_thread(error: LanesFaultError, words: int) -> list[tuple[int, object]]:
    """A thread's words lie in one page, so the first speaks for them all."""
    return [(index, cause) for index, cause in error.errors.items() if index % words == 0]


def _by_warp(count: int, errors: Mapping[int, object]) -> LanesFaultError:
    """One thread's error stops its whole warp."""
    faulting = np.zeros(count, np.bool_)
    for start in {thread - thread % WARP for thread in errors}:
        faulting[start : start + WARP] = True
    return LanesFaultError(faulting, errors)


ACCESSES: dict[Op, Callable[..., Any]] = {
    Op.GATHER: _gather,
    Op.SCATTER: _scatter,
    Op.FETCH: _fetch,
    Op.REQUIRE: _require,
}
"""Each takes the memory, the instruction's `imm`, and its operands."""
