"""Writes LLVM assembly. Text is several times faster to build than llvmlite's object model."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

LIKELY = "!prof !1"
"""Marks a branch's first target as the usual one."""


class Term(NamedTuple):
    """An LLVM value: one element, or a vector of them."""

    element: str
    width: int
    name: str

    @property
    def type(self) -> str:
        return vector_type(self.element, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def literal(self, number: int | float) -> "Term":
        """A constant of this value's type."""
        text = str(number)
        if self.element in ("float", "double"):
            text = "0x" + struct.pack(">d", number).hex()
        return self._replace(name=text if self.width == 1 else f"splat ({self.element} {text})")


def vector_type(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def indices(numbers: Iterable[int], element: str = "i32") -> Term:
    items = [f"{element} {number}" for number in numbers]
    return Term(element, len(items), f"<{', '.join(items)}>")


class Writer:
    def __init__(self, *, converts_halves: bool = False) -> None:
        self.converts_halves = converts_halves
        """Whether the host has instructions for that."""
        self.calls: set[str] = set()
        """The runtime's functions that the code needs."""
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.block = ""
        self._names = 0
        self._picks: dict[str, tuple[Term, list[int]]] = {}
        """What each shuffle took from where. LLVM would not merge them from block to block."""

    def fresh(self, prefix: str = "%v") -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def line(self, text: str) -> None:
        self.lines.append(text)

    def label(self, name: str) -> None:
        self.block = name
        self.lines.append(f"{name}:")

    def value(self, element: str, width: int, instruction: str) -> Term:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return Term(element, width, name)

    def unless(self, condition: Term, rare: str) -> None:
        """Leave for the label `rare` if the condition fails, and otherwise carry on."""
        usual = self.fresh("b")
        self.line(f"br {condition}, label %{usual}, label %{rare}, {LIKELY}")
        self.label(usual)

    def at(self, pointer: Term, offset: Term | int) -> Term:
        distance = offset if isinstance(offset, Term) else f"i64 {offset}"
        return self.value("ptr", 1, f"getelementptr i8, {pointer}, {distance}")

    def binary(self, operation: str, a: Term, b: Term | int | float) -> Term:
        """Arithmetic, or a comparison such as "icmp ult"."""
        b = b if isinstance(b, Term) else a.literal(b)
        element = "i1" if " " in operation else a.element
        return self.value(element, a.width, f"{operation} {a}, {b.name}")

    def cast(self, operation: str, a: Term, element: str) -> Term:
        return self.value(element, a.width, f"{operation} {a} to {vector_type(element, a.width)}")

    def select(self, condition: Term, a: Term, b: Term) -> Term:
        return self.value(a.element, a.width, f"select {condition}, {a}, {b}")

    def intrinsic(self, name: str, *args: Term, element: str | None = None) -> Term:
        def suffix(of: str) -> str:
            short = {"float": "f32", "double": "f64"}.get(of, of)
            return short if args[0].width == 1 else f"v{args[0].width}{short}"

        suffixes = [suffix(of) for of in (element, args[0].element) if of]
        element = element or args[0].element
        callee = f"{vector_type(element, args[0].width)} @llvm.{name}.{'.'.join(suffixes)}"
        self.declarations.add(f"declare {callee}({', '.join(arg.type for arg in args)})")
        return self.value(element, args[0].width, f"call {callee}({', '.join(map(str, args))})")

    def call(self, function: str, *args: Term) -> Term:
        """One of the runtime's functions, which all take the context first."""
        return self.value("i64", 1, self._call(f"i64 @{function}", "", args))

    def call_rarely(self, function: str, *args: Term) -> None:
        """One that gives nothing back, and spares its caller from saving any register."""
        self.line(self._call(f"preserve_allcc void @{function}", "cold ", args))

    def need(self, callee: str, *types: str, attributes: str = "") -> None:
        self.calls.add(callee.partition("@")[2])
        self.declarations.add(
            f"declare {callee}({', '.join(['ptr', *types])}) {attributes}nounwind"
        )

    def _call(self, callee: str, attributes: str, args: tuple[Term, ...]) -> str:
        self.need(callee, *(arg.type for arg in args), attributes=attributes)
        return f"call {callee}({', '.join(['ptr %context', *map(str, args)])})"

    def reduce(self, operation: str, vector: Term) -> Term:
        callee = f"{vector.element} @llvm.vector.reduce.{operation}.v{vector.width}{vector.element}"
        self.declarations.add(f"declare {callee}({vector.type})")
        return self.value(vector.element, 1, f"call {callee}({vector})")

    def everywhere(self, conditions: Term) -> Term:
        return self.binary("icmp eq", self.mask(conditions), -1)

    def widen(self, a: Term, element: str) -> Term:
        return a if a.element == element else self.cast("zext", a, element)

    def mask(self, conditions: Term) -> Term:
        """An integer with a bit for each."""
        element = f"i{conditions.width}"
        return self.value(element, 1, f"bitcast {conditions} to {element}")

    def shuffle(self, vector: Term, order: list[int]) -> Term:
        return vector if vector.width == 1 else self._pick([(vector, n) for n in order])

    def _pick(self, elements: list[tuple[Term, int]]) -> Term:
        """A vector made of elements of others."""
        for place, (vector, index) in enumerate(elements):
            if vector.name in self._picks:
                source, order = self._picks[vector.name]
                elements[place] = source, order[index]
        if transposed := self._transposed(elements):
            return transposed
        result, count = None, len(elements)
        for source in dict.fromkeys(vector for vector, _ in elements):
            order = [index if vector == source else 0 for vector, index in elements]
            shuffle = f"shufflevector {source}, {source.type} poison, {indices(order)}"
            placed = self.value(source.element, count, shuffle)
            self._picks[placed.name] = source, order
            if result:
                blend = indices(n + count * (each[0] == source) for n, each in enumerate(elements))
                placed = self.value(
                    source.element, count, f"shufflevector {result}, {placed}, {blend}"
                )
            result = placed
        assert result
        return result

    def _transposed(self, elements: list[tuple[Term, int]]) -> Term | None:
        """One word of each thread's four vectors, in two steps. Other words share the first."""
        sources, word = [vector for vector, _ in elements[:4]], elements[0][1]
        starts = range(0, sources[0].width, 4)
        wanted = [(source, start + word) for start in starts for source in sources]
        if len(elements) % 4 or elements != wanted or len({source.width for source in sources}) > 1:
            return None

        def merge(a: Term, b: Term, order: tuple[int, ...]) -> Term:
            picks = indices(start + n for start in starts for n in order)
            return self.value(a.element, a.width, f"shufflevector {a}, {b}, {picks}")

        n, other = word & 2, len(elements)
        order = n, other + n, n + 1, other + n + 1
        pairs = [merge(sources[at], sources[at + 1], order) for at in (0, 2)]
        n = 2 * (word & 1)
        return merge(pairs[0], pairs[1], (n, n + 1, other + n, other + n + 1))

    def concatenate(self, parts: list[Term]) -> Term:
        if parts[0].width == 1:
            return self.gather(parts)
        if len(parts) > 2:
            parts = [self.concatenate(parts[:2]), self.concatenate(parts[2:])]
        order = indices(range(2 * parts[0].width))
        return self.value(
            parts[0].element, order.width, f"shufflevector {parts[0]}, {parts[1]}, {order}"
        )

    def part(self, vector: Term, index: int, length: int) -> Term:
        """One of the parts that were concatenated."""
        if length == 1:
            return self.lane(vector, index)
        return self.shuffle(vector, list(range(index * length, (index + 1) * length)))

    def column(self, vector: Term, index: int, count: int) -> Term:
        """One of the `count` lanes that were gathered."""
        if vector.width == count:
            return self.lane(vector, index)
        return self.shuffle(vector, list(range(index, vector.width, count)))

    def spread(self, scalar: Term, width: int) -> Term:
        if width == 1:
            return scalar
        first = f"insertelement {vector_type(scalar.element, width)} poison, {scalar}, i32 0"
        return self.shuffle(self.value(scalar.element, width, first), [0] * width)

    def lane(self, vector: Term, index: int) -> Term:
        if vector.width == 1:
            return vector
        return self.value(vector.element, 1, f"extractelement {vector}, i32 {index}")

    def gather(self, lanes: list[Term]) -> Term:
        """Lanes that are vectors themselves take turns."""
        if len(lanes) == 1:
            return lanes[0]
        if lanes[0].width > 1:
            return self._pick([(lane, n) for n in range(lanes[0].width) for lane in lanes])
        vector = Term(lanes[0].element, len(lanes), "poison")
        for index, lane in enumerate(lanes):
            insertion = f"insertelement {vector}, {lane}, i32 {index}"
            vector = self.value(vector.element, vector.width, insertion)
        return vector
