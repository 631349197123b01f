"""Finds loads at fixed distances from each other, which one check can cover."""

from typing import NamedTuple

from gpureplay_emulator.shader.compiler.floats import constant
from gpureplay_emulator.shader.compiler.graph import Chain, Node
from gpureplay_emulator.shader.ir import MAY_FAULT, Machine, Op, Type

WIDEST_BURST = 1024
_WIDEST_IN_A_GANG = 1 << 20


class Burst(NamedTuple):
    """Loads, and each one's distance from `base`."""

    base: Node
    distances: dict[Node, int]
    subscript: Node | None = None
    """The distances hold only if this integer is far from overflowing."""

    @property
    def start(self) -> int:
        return min(self.distances.values())

    @property
    def size(self) -> int:
        return max(at + load.imm for load, at in self.distances.items()) - self.start

    def with_load(self, load: Node, distance: int) -> "Burst":
        return self._replace(distances=self.distances | {load: distance})


def is_plain(node: Node, machine: Machine) -> bool:
    return (
        node.op in (Op.LOAD, Op.STORE)
        and (machine.warp, machine.wraps) == (1, False)
        and (node.args[0].type, constant(node.args[1])) == (Type.I64, 1)
    )


def find_bursts(chain: Chain, machine: Machine) -> list[Burst]:
    """With no other access between its loads, so that faults keep their order."""
    bursts: list[Burst] = []
    open_to_more = False
    for node in chain.nodes:
        joins = node.op is Op.LOAD and is_plain(node, machine)
        if joins:
            base, distance = _split(node.args[0])
            if open_to_more and bursts[-1].base is base:
                longer = bursts[-1].with_load(node, distance)
                if longer.size <= WIDEST_BURST:
                    bursts[-1] = longer
                    continue
            bursts.append(Burst(base, {node: distance}))
        if node.op in MAY_FAULT:
            open_to_more = joins
    return bursts


def find_gang_bursts(chain: Chain) -> list[Burst]:
    """A gang never faults, so order does not matter. It also sees through `pointer[index + n]`."""
    bursts: list[Burst] = []
    latest: dict[tuple[object, ...], tuple[int, int]] = {}
    for load in (node for node in chain.nodes if node.op is Op.LOAD):
        base, distance = _split(load.args[0])
        key, index, skipped = _indexing(base)
        if key in latest:
            number, first_skipped = latest[key]
            longer = bursts[number].with_load(load, distance + skipped - first_skipped)
            if longer.size <= _WIDEST_IN_A_GANG and abs(skipped - first_skipped) < 1 << 24:
                bursts[number] = longer
                continue
        latest[key] = len(bursts), skipped
        bursts.append(Burst(base, {load: distance}, index))
    return bursts


def _indexing(address: Node) -> tuple[tuple[object, ...], Node | None, int]:
    """What it shares with others, its index, and the bytes that the index's constant stands for."""
    if address.op is Op.ADD and _is_argument(address.args[0]):
        pointer, offset, shift = *address.args, 0
        if offset.op is Op.SHL and constant(offset.args[1]) in range(5):
            offset, shift = offset.args[0], offset.args[1].imm
        if offset.op is Op.SEXT and offset.args[0].type is Type.I32:
            root, skipped = _split(offset.args[0])
            return (pointer, root, shift), offset.args[0], skipped << shift
    return (address,), None, 0


def _is_argument(pointer: Node) -> bool:
    return pointer.op is Op.PACK and all(half.op is Op.UNIFORM for half in pointer.args)


def _split(value: Node) -> tuple[Node, int]:
    """What a constant is added to, and that constant."""
    distance, half = 0, 1 << value.type.value - 1
    while value.op is Op.ADD and value.args[1].op is Op.CONSTANT:
        value, distance = value.args[0], distance + value.args[1].imm
    return value, (distance + half) % (2 * half) - half
