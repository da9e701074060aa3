"""The ways to multiply and accumulate a vector, best first. `tiles` builds a loop around any.

Each lane of sums takes `group` neighbouring inputs at a time:

    x, the same in every lane   | x0  x1  x2  x3  | x0  x1  x2  x3  | ...
    w, one neuron a lane        | w00 w10 w20 w30 | w01 w11 w21 w31 | ...
    sums                        |     neuron 0    |     neuron 1    | ...

None of them saturates. Sums wrap, so a total that fits its lane is exact whatever came before.
"""

from collections.abc import Iterator
from typing import NamedTuple

from macsim.kernels import processor
from macsim.kernels.processor import AVX2, AVX512
from macsim.kernels.vectors import I8, I16, I32, I64, U8, Lane, Value


class Instruction(NamedTuple):
    """An instruction at one vector width, and the tile of `rows` by `vectors` that suits it."""

    name: str
    x: Lane
    w: Lane
    sums: Lane
    group: int
    lanes: int
    rows: int
    vectors: int

    @property
    def word(self) -> Lane:
        """The operands that one lane takes at a time, as one integer."""
        return Lane("i", self.group * self.x.bits)

    def products(self, x: Value, w: Value) -> Value:
        """Each lane's sum of `group` products, for instructions that do not also accumulate."""
        if self.name == "vpmaddwd":
            name = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}[self.lanes]
            return x.writer.call(name, I32, self.lanes, x.view(I16).raw, w.view(I16).raw)
        return x.to(self.sums) * w

    def accumulate(self, sums: Value, x: Value, w: Value) -> Value:
        if self.name not in ("vpdpbusd", "vpdpwssd"):
            return sums + self.products(x, w)
        first, second = (w, x) if self.w == U8 else (x, w)  # The unsigned bytes go first.
        name = f"llvm.x86.avx512.{self.name}.{32 * self.lanes}"
        return x.writer.call(name, I32, self.lanes, sums.raw, first.raw, second.raw)


def available() -> Iterator[Instruction]:
    """The exact instructions of this processor. The last takes any operands."""
    features, bits = processor.features(), processor.vector_bits()
    # The sums of a tile fill three quarters of the registers, of which AVX-512 has 32.
    shape = bits // 32, 6, 4 if bits == 512 else 2
    vnni = "avx512vnni" if features >= AVX512 else "avxvnni"
    if features >= AVX2 | {vnni}:
        yield Instruction("vpdpbusd", U8, I8, I32, 4, *shape)
        yield Instruction("vpdpbusd", I8, U8, I32, 4, *shape)
        yield Instruction("vpdpwssd", I16, I16, I32, 2, *shape)
    elif features >= AVX2:
        yield Instruction("vpmaddwd", I16, I16, I32, 2, *shape)
    for operands, sums in ((I16, I32), (I32, I32), (I32, I64), (I64, I64)):
        yield portable(operands, sums, rows=4)


def portable(operands: Lane, sums: Lane, rows: int) -> Instruction:
    """A plain multiply and add, which LLVM lowers for any processor."""
    if sums.bits > 64:
        return Instruction("portable", operands, operands, sums, 1, lanes=1, rows=1, vectors=1)
    lanes = processor.vector_bits() // sums.bits
    return Instruction("portable", operands, operands, sums, 1, lanes, rows, vectors=2)
