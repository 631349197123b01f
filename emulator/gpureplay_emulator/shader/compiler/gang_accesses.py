"""A gang's loads and stores. One check covers all of its threads, and often one instruction."""

from gpureplay_emulator.shader.compiler.bursts import Burst
from gpureplay_emulator.shader.compiler.context import GANG
from gpureplay_emulator.shader.compiler.graph import Node
from gpureplay_emulator.shader.compiler.lanes import GangValues, Line
from gpureplay_emulator.shader.compiler.text import LIKELY, Term, Writer, indices
from gpureplay_emulator.shader.compiler.values import Forms
from gpureplay_emulator.shader.compiler.windows import Windows, load_words
from gpureplay_emulator.shader.ir import Op, word_count

_LOG, _SCATTERED = Term("ptr", 1, "%log"), Term("ptr", 1, "%scattered")


class GangAccesses:
    def __init__(self, out: Writer, values: GangValues, bursts: list[Burst]) -> None:
        self._out = out
        self._values = values
        self._bursts = {next(iter(burst.distances)): burst for burst in bursts}
        self._windows = Windows(out)
        self._places: dict[Node, Line] = {}
        self._loaded: dict[Node, Forms] = {}

    @property
    def window_bytes(self) -> int:
        return self._windows.size

    def emit(self, node: Node) -> None:
        if node in self._bursts:
            self._check(self._bursts[node])
        if node.op is Op.STORE:
            self._store(node)
        elif node.op is Op.WORD:
            self._values.hold((node,), self._word(node.args[0], node.imm))
        elif node in self._values.varying:
            words = self._load(self._places[node], node.imm)
            self._loaded[node] = Forms(words, self._out.cast("bitcast", words, "float"))

    def _word(self, load: Node, index: int) -> Forms:
        """What all threads share is loaded word by word, for the host to spread as it loads."""
        out, count = self._out, word_count(load.imm)
        if load in self._loaded:
            return Forms(*(form and out.column(form, index, count) for form in self._loaded[load]))
        place = out.at(self._places[load].first, 4 * index)
        return Forms(load_words(out, place, min(4, load.imm - 4 * index)))

    def _check(self, burst: Burst) -> None:
        out, line = self._out, self._values.line((burst.base,))
        if burst.subscript and len(burst.distances) > 1:  # The window keeps the other threads near.
            raised = out.binary("add", self._values.line((burst.subscript,)).first, 1 << 30)
            out.unless(out.binary("icmp sge", raised, 0), "bail")
        window = self._windows.new(burst.size)
        start, extent = out.binary("add", line.first, burst.start), self._values.extent(line)
        slow, done = out.fresh("b"), out.fresh("b")
        distance, room = self._windows.measure(window, start)
        out.unless(out.binary("icmp ult", distance, room), slow)
        inside = out.binary("icmp ult", extent, out.binary("sub", room, distance))
        out.line(f"br {inside}, label %{done}, label %{slow}, {LIKELY}")

        out.label(slow)
        out.call_rarely("widen_window", start, start.literal(burst.size), extent, window)
        shown = out.binary("icmp ne", self._windows.measure(window, start)[1], 0)
        out.line(f"br {shown}, label %{done}, label %bail, {LIKELY}")

        out.label(done)
        place = self._windows.place(window, start)
        for load, at in burst.distances.items():
            self._places[load] = Line(out.at(place, at - burst.start), line.offsets)

    def _load(self, place: Line, size: int) -> Term:
        out = self._out

        def thread_by_thread() -> Term:
            offsets = (out.lane(place.offsets, thread) for thread in range(1, GANG))
            places = [place.first, *(out.at(place.first, offset) for offset in offsets)]
            return out.concatenate([load_words(out, each, size) for each in places])

        if size % 4:
            return thread_by_thread()
        apart, done = out.fresh("b"), out.fresh("b")
        out.unless(self._adjacent(place, size), apart)
        together = load_words(out, place.first, GANG * size)
        sources = [f"[{together.name}, %{out.block}]"]
        out.line(f"br label %{done}")
        out.label(apart)
        sources.append(f"[{thread_by_thread().name}, %{apart}]")
        out.line(f"br label %{done}")
        out.label(done)
        return out.value("i32", together.width, f"phi {together.type} {', '.join(sources)}")

    def _store(self, node: Node) -> None:
        out, size, line = self._out, node.imm, self._values.line((node.args[0],))
        data = self._values.bits(tuple(node.args[2:]), wide=True)
        apart, done = out.fresh("b"), out.fresh("b")
        if size % 4 == 0 or size < 3:
            out.unless(self._adjacent(line, size), apart)
            narrow = out.cast("trunc", data, f"i{8 * size}") if size < 4 else data
            out.line(f"store {narrow}, ptr %together")
            arguments = f"{line.first}, ptr %together, i64 {GANG * size}, {_LOG}"
            stored = out.value("i1", 1, f"call i1 @put(ptr %context, {arguments})")
            out.line(f"br {stored}, label %{done}, label %{apart}, {LIKELY}")
        else:
            out.line(f"br label %{apart}")

        out.label(apart)
        out.line(f"store {self._values.bits((node.args[0],), wide=True)}, {_SCATTERED}")
        out.line(f"store {data}, {out.at(_SCATTERED, 64)}")
        stored = out.call("put_each", _SCATTERED, line.first.literal(size), _LOG)
        out.line(f"br {out.binary('icmp ne', stored, 0)}, label %{done}, label %bail, {LIKELY}")
        out.label(done)

    def _adjacent(self, line: Line, size: int) -> Term:
        steps = indices(range(0, GANG * size, size), "i64")
        return self._out.everywhere(self._out.binary("icmp eq", line.offsets, steps))
