"""General memory access through the texture unit, as IR.

Where the queue's length and the settings are known while lifting, as they nearly always are, the
builder folds all of the bookkeeping away.
"""

from gpureplay_emulator.shader.builder import Builder, Value
from gpureplay_emulator.shader.ir import Op, Update
from gpureplay_emulator.v3d.lifter.meaning import across_quad
from gpureplay_emulator.v3d.lifter.stalls import Stall, StallError
from gpureplay_emulator.v3d.lifter.state import QUEUE_WORDS, STAGE_WORDS, Hidden, require

DEFAULT_CONFIG = 0xFFFF_FFFF

# Operations. With staged words, those up to XOR are the IR's updates of the same number.
_LAST_FOR_CACHES = 4
_INCREMENT, _INVERT = 8, 10  # Between them lies the decrement.
_REGULAR = 15
_PER_LANE = 0x80
"""Without it, all lanes of a quad take part if any does. Mesa spills registers so."""

# Types: a signed byte or short, 2 to 4 words, an unsigned byte or short, or one word.
_SIGNED_BYTE, _SIGNED_SHORT, _TWO_WORDS, _FOUR_WORDS, _BYTE, _ONE_WORD = 0, 1, 2, 4, 5, 7


class _Setting:
    """One byte of the configuration."""

    def __init__(self, config: Value) -> None:
        kind, self.operation = config & 7, config >> 3 & 15
        self.per_quad = (config & _PER_LANE).equals(0)
        self.regular = self.operation.equals(_REGULAR)
        is_vector = _between(kind, _TWO_WORDS, _FOUR_WORDS)
        self.words = is_vector.select(kind, 1)
        self.whole = is_vector | kind.equals(_ONE_WORD)
        self.signed = _between(kind, _SIGNED_BYTE, _SIGNED_SHORT)
        self.bits = (kind.equals(_SIGNED_BYTE) | kind.equals(_BYTE)).select(8, 16)
        """Of an access that is not `whole`."""
        compares = self.operation.equals(Update.COMPARE_EXCHANGE) & kind.equals(_TWO_WORDS)
        self.suits_atomic = (kind.equals(_ONE_WORD) | compares) & ~self.per_quad

    def shift(self, address: Value) -> Value:
        """Where in its word a byte or a short lies."""
        return address << 3 & -self.bits + 32


class Tmu:
    def __init__(self, builder: Builder, staged: int, threads: int) -> None:
        self._builder = builder
        self._room = QUEUE_WORDS // threads
        """A QPU's threads have an equal share of its queue."""
        self.staged = staged
        """How many words tmud has been given since the last request."""
        self.loaded = self.stored = 0
        """The words that the cycle model counts: those of loads, and of stores of whole words."""

    def stage(self, word: Value) -> None:
        if self.staged == STAGE_WORDS:
            raise StallError(Stall.TMU_FULL)
        self._builder.write(Hidden.STAGE + self.staged, word)
        self.staged += 1

    def request(self, address: Value, wanted: Value) -> None:
        """Store the staged words, or without any, load. Uses one setting up."""
        builder = self._builder
        config = builder.read(Hidden.TMU_CONFIG)
        builder.write(Hidden.TMU_CONFIG, config >> 8 | 0xFF00_0000)
        words, self.staged = [builder.read(Hidden.STAGE + n) for n in range(self.staged)], 0
        setting = _Setting(config)
        if setting.per_quad.constant != 0:
            wanted = setting.per_quad.select(across_quad(wanted.select(1, 0)).equals(1), wanted)
        if words:
            self._write(setting, address, wanted, words)
        else:
            self._read(setting, address, wanted)

    def take(self) -> Value:
        builder = self._builder
        queued, first = builder.read(Hidden.QUEUED), builder.read(Hidden.QUEUE)
        require(builder, ~queued.equals(0), Stall.TMU_EMPTY)
        for n in range(1, queued.constant or self._room):
            builder.write(Hidden.QUEUE + n - 1, builder.read(Hidden.QUEUE + n))
        builder.write(Hidden.QUEUED, queued - 1)
        return first

    def _read(self, setting: _Setting, address: Value, wanted: Value) -> None:
        """Queue a load's words. If their count is unknown it loads four, from the same 16 bytes."""
        builder, operation, regular = self._builder, setting.operation, setting.regular
        atomic = _between(operation, _INCREMENT, _INVERT) & setting.suits_atomic
        require(
            builder, regular | atomic | _between(operation, 0, _LAST_FOR_CACHES), Stall.TMU_SETTING
        )
        end = self._reserve(regular.select(setting.words, atomic.select(1, 0)))
        words = [builder.constant(0)]
        if regular.constant != 0:
            self.loaded = setting.words.constant or STAGE_WORDS
            if setting.whole.constant == 0 and (bits := setting.bits.constant):
                # Just its own bytes, for the checkers' sake: a tensor may end inside a word.
                words = builder.load(address & -bits // 8, bits // 8, wanted & regular)
                lowest = words[0]
            else:
                words = builder.load(address & -4, 4 * self.loaded, wanted & regular)
                lowest = words[0] >> setting.shift(address)
            spare = -setting.bits + 32
            top = lowest << spare
            part = setting.signed.select(top.apply(Op.ASHR, spare), top >> spare)
            words[0] = setting.whole.select(words[0], part)
        if atomic.constant != 0:
            inverts = operation.equals(_INVERT)
            operand = [operation.equals(_INCREMENT).select(1, -1)]
            update = inverts.select(Update.XOR, Update.ADD)
            (old,) = builder.atomic(address & -4, 4, update, operand, operand, wanted & atomic)
            words[0] = atomic.select(old, words[0])
        self._enqueue(end, words)

    def _write(self, setting: _Setting, address: Value, wanted: Value, words: list[Value]) -> None:
        builder, regular = self._builder, setting.regular
        atomic = _between(setting.operation, 0, Update.XOR) & setting.suits_atomic
        part = regular & ~setting.whole
        require(builder, regular | atomic, Stall.TMU_SETTING)
        end = self._reserve(atomic.select(1, 0))
        if (whole := regular & setting.whole).constant != 0:
            self.stored = len(words)
            builder.store(address & -4, 4 * len(words), words, wanted & whole)
        for size in (1, 2):
            if (is_size := part & setting.bits.equals(8 * size)).constant != 0:
                builder.store(address & -size, size, words[:1], wanted & is_size)
        if atomic.constant != 0:
            operands = setting.operation, words[:1], words[-1:]
            self._enqueue(end, builder.atomic(address & -4, 4, *operands, wanted & atomic))

    def _reserve(self, count: Value) -> Value:
        """Lengthen the queue, and return where it ended."""
        end = self._builder.read(Hidden.QUEUED)
        if count.constant != 0:
            require(self._builder, _between(end + count, 0, self._room), Stall.TMU_FULL)
            self._builder.write(Hidden.QUEUED, end + count)
        return end

    def _enqueue(self, end: Value, words: list[Value]) -> None:
        """Put words in the queue from `end` on. Those with no room reserved do no harm there."""
        builder = self._builder
        for start in range(self._room) if end.constant is None else [end.constant]:
            for place, word in zip(range(start, self._room), words, strict=False):
                before = builder.read(Hidden.QUEUE + place)
                builder.write(Hidden.QUEUE + place, end.equals(start).select(word, before))


def _between(value: Value, low: int, high: int) -> Value:
    return (value - low).apply(Op.ULT, high - low + 1)
