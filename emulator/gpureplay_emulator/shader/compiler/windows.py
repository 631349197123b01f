"""A quicker way for the plain loads and stores of threads that run singly, without a call.

A store looks its page up in the TLB. A load is far more frequent, so it keeps a *window*: the run
of readable, physically adjacent pages that it last read from. One comparison then checks it,
together with the loads that follow it at fixed distances.
"""

from gpureplay.device import PAGE_SIZE
from gpureplay_emulator.shader.compiler.accesses import Refuse
from gpureplay_emulator.shader.compiler.bursts import Burst, find_bursts
from gpureplay_emulator.shader.compiler.graph import Chain, Node
from gpureplay_emulator.shader.compiler.text import LIKELY, Term, Writer, vector_type
from gpureplay_emulator.shader.compiler.values import Values
from gpureplay_emulator.shader.ir import Machine, Op, word_count
from gpureplay_emulator.shader.translation import PAGE_BITS

WINDOW_WORDS = 3
"""Its first address, how many addresses a burst may start at, and the host's address less ours."""

_BUFFER, _VERDICT = Term("ptr", 1, "%buffer"), Term("ptr", 1, "%verdict")
_OWN_WINDOWS = 1024  # They live on the host's stack, so the loads of a huge shader share them.


def load_words(out: Writer, place: Term, size: int) -> Term:
    count = word_count(size)
    vector = vector_type("i32", count)
    if size % 4 == 0:
        return out.value("i32", count, f"load {vector}, {place}, align 1")
    bits = out.value(f"i{8 * size}", 1, f"load i{8 * size}, {place}, align 1")
    return out.value("i32", count, f"bitcast {out.widen(bits, f'i{32 * count}')} to {vector}")


class Windows:
    """They take `size` bytes of the host's stack at `%windows`, zeroed."""

    def __init__(self, out: Writer) -> None:
        self._out = out
        self._indices: dict[tuple[int, int], int] = {}

    @property
    def size(self) -> int:
        return 8 * WINDOW_WORDS * len(self._indices)

    def new(self, burst_size: int) -> Term:
        key = min(len(self._indices), _OWN_WINDOWS), burst_size
        index = self._indices.setdefault(key, len(self._indices))
        return self._out.at(Term("ptr", 1, "%windows"), 8 * WINDOW_WORDS * index)

    def measure(self, window: Term, start: Term) -> tuple[Term, Term]:
        """How far into the window a burst starts, and the distance that it must stay below."""
        out = self._out
        first, room = (out.value("i64", 1, f"load i64, {out.at(window, at)}") for at in (0, 8))
        return out.binary("sub", start, first), room

    def place(self, window: Term, start: Term) -> Term:
        out = self._out
        return out.at(out.value("ptr", 1, f"load ptr, {out.at(window, 16)}"), start)


class PlainAccesses:
    def __init__(
        self,
        out: Writer,
        values: Values,
        chains: list[Chain],
        machine: Machine,
        refuse: Refuse,
    ) -> None:
        self._out = out
        self._values = values
        self._refuse = refuse
        bursts = (burst for chain in chains for burst in find_bursts(chain, machine))
        self._bursts = {next(iter(burst.distances)): burst for burst in bursts}
        self._places: dict[Node, Term] = {}
        self._windows = Windows(out)

    @property
    def window_bytes(self) -> int:
        return self._windows.size

    def emit(self, node: Node) -> None:
        (self._load if node.op is Op.LOAD else self._store)(node)

    def _load(self, node: Node) -> None:
        if node in self._bursts:
            self._check(self._bursts[node])
        words = load_words(self._out, self._places.pop(node), node.imm)
        self._values.words[node] = [self._out.lane(words, n) for n in range(words.width)]

    def _store(self, node: Node) -> None:
        out, size = self._out, node.imm
        address, data = self._values.bits((node.args[0],)), self._values.bits(tuple(node.args[2:]))
        if size % 4:
            whole = f"i{32 * data.width}"
            data = out.cast(
                "trunc", out.value(whole, 1, f"bitcast {data} to {whole}"), f"i{8 * size}"
            )
        slow, refused, done = (out.fresh("b") for _ in range(3))
        in_page = out.binary("and", address, PAGE_SIZE - 1)
        out.unless(out.binary("icmp ule", in_page, PAGE_SIZE - size), slow)
        offset = out.value("i64", 1, f"call i64 @look_up(ptr %write_tlb, {address})")
        out.unless(out.binary("icmp ult", offset, Term("i64", 1, "%ram_size")), slow)
        # Only the first store marks a page, or cores would fight over the flags.
        flag = out.at(Term("ptr", 1, "%written"), out.binary("lshr", offset, PAGE_BITS))
        out.unless(out.binary("icmp ne", out.value("i8", 1, f"load i8, {flag}"), 0), slow)
        out.line(f"store {data}, {out.at(Term('ptr', 1, '%ram'), offset)}, align 1")
        out.line(f"br label %{done}")

        out.label(slow)
        out.line(f"store {data}, ptr %buffer")
        out.call_rarely("store_slowly", address, Term("i64", 1, str(size)), _BUFFER, _VERDICT)
        allowed = out.value("i1", 1, "load i1, ptr %verdict")
        out.line(f"br {allowed}, label %{done}, label %{refused}, {LIKELY}")
        out.label(refused)
        self._refuse(node, address)
        out.label(done)

    def _check(self, burst: Burst) -> None:
        out, window = self._out, self._windows.new(burst.size)
        start = out.binary("add", self._values.bits((burst.base,)), burst.start)
        inside = out.binary("icmp ult", *self._windows.measure(window, start))
        slow, done = out.fresh("b"), out.fresh("b")
        out.line(f"br {inside}, label %{done}, label %{slow}, {LIKELY}")

        out.label(slow)
        offsets = {load: distance - burst.start for load, distance in burst.distances.items()}
        self._move_window(window, start, burst.size, offsets, done)

        out.label(done)
        place = self._windows.place(window, start)
        self._places |= {load: out.at(place, offset) for load, offset in offsets.items()}

    def _move_window(
        self, window: Term, start: Term, size: int, offsets: dict[Node, int], done: str
    ) -> None:
        out = self._out
        words = [size, len(offsets)]
        for load, offset in offsets.items():
            words += offset, load.imm
        plan = "@burst." + ".".join(map(str, words))
        items = ", ".join(f"i16 {word}" for word in words)
        out.declarations.add(f"{plan} = private constant [{len(words)} x i16] [{items}]")
        out.call_rarely("move_window", start, Term("ptr", 1, plan), window, _BUFFER, _VERDICT)
        refused = out.value("i64", 1, "load i64, ptr %verdict")
        labels = [out.fresh("b") for _ in offsets]
        cases = " ".join(f"i64 {n}, label %{label}" for n, label in enumerate(labels))
        out.line(f"switch {refused}, label %{done} [{cases}]")
        for label, (load, offset) in zip(labels, offsets.items(), strict=True):
            out.label(label)
            self._refuse(load, out.binary("add", start, offset))
