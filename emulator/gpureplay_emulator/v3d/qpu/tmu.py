"""General memory access through the texture unit, as IR.

Where the queue's length and the settings are known while lifting, as they nearly always are, the
builder folds all of the bookkeeping away.
"""

from gpureplay_emulator.shader.builder import Builder, Value
from gpureplay_emulator.shader.ir import Op
from gpureplay_emulator.v3d.qpu.stalls import Stall, StallError
from gpureplay_emulator.v3d.qpu.state import QUEUE_WORDS, STAGE_WORDS, Hidden, require

DEFAULT_CONFIG = 0xFFFF_FFFF

_REGULAR = 15
_CACHE_OPERATIONS = 5
"""The first few only prefetch, flush or clear a line, and return nothing."""
_FIRST_VECTOR, _VECTORS, _ONE_WORD = 2, 3, 7


class Tmu:
    def __init__(self, builder: Builder, staged: int) -> None:
        self._builder = builder
        self.staged = staged
        """How many words tmud has been given since the last request."""
        self.has_stored = False

    def stage(self, word: Value) -> None:
        if self.staged == STAGE_WORDS:
            raise StallError(Stall.TMU_FULL)
        self._builder.write(Hidden.STAGE + self.staged, word)
        self.staged += 1

    def request(self, address: Value, wanted: Value) -> list[Value]:
        """Store the staged words and return them, or without any, load. Uses one setting up."""
        builder = self._builder
        config = builder.read(Hidden.TMU_CONFIG)
        builder.write(Hidden.TMU_CONFIG, config >> 8 | 0xFF00_0000)
        kind = config & 7
        is_vector = (kind - _FIRST_VECTOR).apply(Op.ULT, _VECTORS)
        operation = config >> 3 & 15
        regular = operation.equals(_REGULAR) & (is_vector | kind.equals(_ONE_WORD))
        words = [builder.read(Hidden.STAGE + n) for n in range(self.staged)]
        only_caches = operation.apply(Op.ULT, 0 if words else _CACHE_OPERATIONS)
        require(builder, regular | only_caches, Stall.TMU_SETTING)
        if words:
            builder.access(Op.SCATTER, address, wanted, *words, imm=len(words))
            self.staged, self.has_stored = 0, True
        elif regular.constant != 0:
            self._load(address, wanted & regular, regular.select(is_vector.select(kind, 1), 0))
        return words

    def take(self) -> Value:
        builder = self._builder
        queued, first = builder.read(Hidden.QUEUED), builder.read(Hidden.QUEUE)
        require(builder, ~queued.equals(0), Stall.TMU_EMPTY)
        for n in range(1, queued.constant or QUEUE_WORDS):
            builder.write(Hidden.QUEUE + n - 1, builder.read(Hidden.QUEUE + n))
        builder.write(Hidden.QUEUED, queued - 1)
        return first

    def _load(self, address: Value, wanted: Value, count: Value) -> None:
        """If the count is not known, it loads four words, which lie in one page all the same."""
        builder, most = self._builder, count.constant or STAGE_WORDS
        queued = builder.read(Hidden.QUEUED)
        require(builder, (queued + count).apply(Op.ULT, QUEUE_WORDS + 1), Stall.TMU_FULL)
        loaded = builder.access(Op.GATHER, address, wanted, imm=most)
        ends = range(QUEUE_WORDS) if queued.constant is None else [queued.constant]
        for end in ends:
            for n in range(min(most, QUEUE_WORDS - end)):
                place, word = Hidden.QUEUE + end + n, loaded.apply(Op.WORD, imm=n)
                builder.write(place, queued.equals(end).select(word, builder.read(place)))
        builder.write(Hidden.QUEUED, queued + count)
