"""The ways to multiply and accumulate a vector. `tiles` builds its loops around any of them.

On each *turn*, a lane takes `group` neighbouring inputs and its neuron's weights for them:

    x, the same in every lane   | x0  x1  x2  x3  | x0  x1  x2  x3  | ...
    w, one neuron a lane        | w00 w10 w20 w30 | w01 w11 w21 w31 | ...
    sums                        |     neuron 0    |     neuron 1    | ...

Sums wrap, so a total that fits its lane is exact whatever came before. Some instructions add into
narrower *partial* sums, which must be widened before they can overflow.
"""

from dataclasses import dataclass
from typing import ClassVar

from macsim.kernels import processor
from macsim.kernels.vectors import I16, I32, U8, U16, U32, Lane, Pointer, Value, Writer

_MULTIPLIERS = 2  # Vector multiplies or shuffles that a core starts in one cycle.


@dataclass(frozen=True)
class Instruction:
    """A plain multiply and add, which LLVM lowers for any processor.

    `lanes` counts those of `sums`, and `rows` by `vectors` is the tile that fills the registers.
    """

    x: Lane
    w: Lane
    sums: Lane
    lanes: int
    rows: int
    vectors: int

    name: ClassVar[str] = "portable"
    partial: ClassVar[Lane | None] = None
    words: ClassVar[int] = 1  #: of x, and vectors of weights, in one turn
    results: ClassVar[int] = 1  #: vectors of sums that one vector of weights leads to
    widening: ClassVar[float] = 0  #: operations to widen one partial sum

    @property
    def group(self) -> int:
        return 1

    @property
    def word(self) -> Lane:
        """The operands that one lane takes at a time, as one number."""
        return self.x if self.x.kind == "f" else Lane("i", self.group * self.x.bits)

    @property
    def neurons(self) -> int:
        """How many a vector of weights serves."""
        return self.lanes * self.results

    @property
    def registers(self) -> int:
        return 32 if self.lanes * self.sums.bits == 512 else 16

    @property
    def vector_bytes(self) -> int:
        return self.neurons * self.group * self.w.size

    @property
    def operations(self) -> tuple[float, float]:
        """The multiplies in `accumulate`, and all its operations."""
        # Without AVX-512, a 64-bit multiply is three narrower ones.
        return (3, 8) if self.x.bits == 64 else (1.5, 3)

    @property
    def cycles(self) -> float:
        multiplies, operations = self.operations
        limits = multiplies / _MULTIPLIERS, operations / processor.vector_ports()
        # Where both bind, an addition that takes a multiplier's port costs it a turn.
        return max(limits) * (1.12 if limits[0] == limits[1] else 1)

    def inputs(self, word: Pointer, tables: Pointer) -> Value:
        return word.load(self.word).splat(self.lanes)

    def weights(self, vector: Pointer) -> Value:
        return vector.load(self.word, self.lanes)

    def products(self, x: Value, w: Value) -> Value:
        return x * w if self.x.kind == "f" else x.to(self.sums) * w

    def accumulate(self, sums: Value, x: list[Value], w: list[Value]) -> Value:
        return sums + self.products(x[0], w[0])

    def zeros(self, writer: Writer, lane: Lane) -> Value:
        return writer.number(0, lane).splat(self.lanes * self.sums.bits // lane.bits)

    def widen(self, partial: Value) -> list[Value]:
        """What a partial sum adds to each of the wider sums that stand behind it."""
        return [partial]

    def finish(self, sums: list[Value]) -> list[Value]:
        """Those as vectors of `sums`, in the order of their neurons."""
        return sums


@dataclass(frozen=True)
class Grouped(Instruction):
    """An x86 instruction that sums the products within 32 bits of operands."""

    @property
    def group(self) -> int:
        return 32 // self.x.bits

    @property
    def operations(self) -> tuple[float, float]:
        return 1, 2

    def _unsigned_first(self, x: Value, w: Value) -> tuple[Value, Value]:
        return (w, x) if self.w == U8 else (x, w)

    def _call(self, avx2: str, avx512: str, lane: Lane, *arguments: Value) -> Value:
        name = f"llvm.x86.avx512.{avx512}.512" if self.lanes == 16 else f"llvm.x86.avx2.{avx2}"
        raw = (argument.raw for argument in arguments)
        return arguments[0].writer.call(name, lane, self.lanes * 32 // lane.bits, *raw)

    def _pairs_of_words(self, x: Value, w: Value) -> Value:
        return self._call("pmadd.wd", "pmaddw.d", I32, x.view(I16), w.view(I16))


@dataclass(frozen=True)
class Words(Grouped):
    name = "vpmaddwd"

    def products(self, x: Value, w: Value) -> Value:
        return self._pairs_of_words(x, w)


@dataclass(frozen=True)
class Bytes(Grouped):
    """Each pair of byte products goes into 16 bits, where the instruction would saturate."""

    name = "vpmaddubsw"
    partial = I16
    widening = 4

    def products(self, x: Value, w: Value) -> Value:
        first, second = (operand.view(U8) for operand in self._unsigned_first(x, w))
        return self._call("pmadd.ub.sw", "pmaddubs.w", I16, first, second)

    def widen(self, partial: Value) -> list[Value]:
        return [self._pairs_of_words(partial, partial.like(1))]


@dataclass(frozen=True)
class Vnni(Grouped):
    """Bytes or words, multiplied and added in one instruction."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return "vpdpbusd" if self.x.bits == 8 else "vpdpwssd"

    @property
    def operations(self) -> tuple[float, float]:
        return 1, 1

    def accumulate(self, sums: Value, x: list[Value], w: list[Value]) -> Value:
        first, second = self._unsigned_first(x[0], w[0])
        name = f"llvm.x86.avx512.{self.name}.{32 * self.lanes}"
        return sums.writer.call(name, I32, self.lanes, sums.raw, first.raw, second.raw)


@dataclass(frozen=True)
class Paired(Grouped):
    """Winograd's inner product, which trades every second multiply of `base` for two additions.

        (x0 + w1) * (x1 + w0) = x0*w0 + x1*w1  +  x0*x1  +  w0*w1

    The third term is taken back once for each row, and the fourth once for each neuron. It pays
    where the operands leave a bit spare for the sums, on a core with more adders than multipliers.
    """

    base: Grouped

    name = "winograd"
    words = 2

    @classmethod
    def of(cls, base: Grouped) -> "Paired":
        """With a smaller tile, to leave registers for twice the operands."""
        return cls(base.x, base.w, base.sums, base.lanes, 4, base.vectors, base)

    @property
    def operations(self) -> tuple[float, float]:
        return 1, self.base.operations[1] + 2

    def accumulate(self, sums: Value, x: list[Value], w: list[Value]) -> Value:
        pairs = zip(x, reversed(w), strict=True)
        first, second = ((a.view(self.x) + b.view(self.x)).view(I32) for a, b in pairs)
        return self.base.accumulate(sums, [first], [second])


@dataclass(frozen=True)
class Lookup(Instruction):
    """A byte shuffle. Several inputs choose a table, and a neuron's weights for them an entry.

    `x` is the table's offset and `w` the index. Entries add up in bytes, and those in 16 bits.
    Byte `4 * i + j` of a vector ends in lane `i` of result `j`, so weights are packed that way.
    """

    entries: int

    name = "lookup"
    partial = U8
    results = 4
    widening = 11

    @classmethod
    def here(cls) -> "Lookup":
        """With AVX-512, a smaller tile leaves registers for the 16-bit sums."""
        lanes, *tile = full_tile()
        rows, vectors = (3, 3) if lanes == 16 else tile
        entries = 64 if processor.features() >= processor.AVX512 | {"avx512vbmi"} else 16
        return cls(U16, U8, I32, lanes, rows, vectors, entries)

    @property
    def operations(self) -> tuple[float, float]:
        return 1, 2

    def inputs(self, word: Pointer, tables: Pointer) -> Value:
        table = (tables + word.load(U16).to(Lane("i", 64))).load(U8, self.entries)
        return table.repeat(self.neurons // self.entries)

    def weights(self, vector: Pointer) -> Value:
        return vector.load(U8, self.neurons)

    def products(self, x: Value, w: Value) -> Value:
        if self.entries == 64:
            name = "avx512.permvar.qi.512"
        else:
            name = "avx512.pshuf.b.512" if self.neurons == 64 else "avx2.pshuf.b"
        return x.writer.call(f"llvm.x86.{name}", U8, self.neurons, x.raw, w.raw)

    def widen(self, partial: Value) -> list[Value]:
        # The first holds the odd bytes too, times 256. `finish` takes them out.
        return [partial.view(U16), partial.view(U16) >> 8]

    def finish(self, sums: list[Value]) -> list[Value]:
        both, odd = sums
        halves = (both - (odd << 8)).view(U32), odd.view(U32)
        return [half & 0xFFFF for half in halves] + [half >> 16 for half in halves]


def full_tile() -> tuple[int, int, int]:
    """Lanes of 32 bits, rows and vectors. Sums fill three quarters of the registers."""
    bits = processor.vector_bits()
    return bits // 32, 6, 4 if bits == 512 else 2


def portable(operands: Lane, sums: Lane, rows: int) -> Instruction:
    if sums.bits > 64:
        return Instruction(operands, operands, sums, lanes=1, rows=1, vectors=1)
    bits = processor.vector_bits()
    return Instruction(operands, operands, sums, bits // sums.bits, rows, 4 if bits == 512 else 2)
