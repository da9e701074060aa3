"""Typed scalars and vectors over llvmlite's IR builder, so that generators read as arithmetic.

Nothing here computes: `a + b` writes an instruction. Integers wrap and are never widened unasked,
and LLVM lowers a vector of any size to what the processor has.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from macsim.fixed.formats import bits_needed


class Lane(NamedTuple):
    """The type of one element: a kind as in NumPy (`i`, `u` or `f`), and a width."""

    kind: str
    bits: int

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> Lane:
        return cls(dtype.kind, 8 * dtype.itemsize)

    @classmethod
    def holding(cls, *numbers: int, least: int = 32) -> Lane:
        """The narrowest signed lane of at least `least` bits that holds all of `numbers`."""
        bits = bits_needed(min(numbers), max(numbers), signed=True)
        return cls("i", max(least, 1 << (bits - 1).bit_length()))

    @property
    def size(self) -> int:
        return self.bits // 8

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.size}")

    @property
    def min(self) -> int:
        return -(1 << self.bits - 1) if self.kind == "i" else 0

    @property
    def max(self) -> int:
        return self.min + (1 << self.bits) - 1

    def type(self, count: int = 0) -> Any:
        """LLVM's type for `count` lanes, or for a scalar if that is 0."""
        if self.kind == "f":
            element = ir.DoubleType() if self.bits == 64 else ir.FloatType()
        else:
            element = ir.IntType(self.bits)
        return ir.VectorType(element, count) if count else element

    def suffix(self, count: int) -> str:
        """How the name of an LLVM intrinsic spells a vector of these lanes."""
        return f"v{count}{'f' if self.kind == 'f' else 'i'}{self.bits}"


FLAG, U8, I8, I16 = Lane("u", 1), Lane("u", 8), Lane("i", 8), Lane("i", 16)
U16, U32, F32 = Lane("u", 16), Lane("u", 32), Lane("f", 32)
I32, I64, I128, F64 = Lane("i", 32), Lane("i", 64), Lane("i", 128), Lane("f", 64)

Operand: TypeAlias = "Value | float"


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar or a vector. An operator's right side is converted to the type of its left."""

    writer: Writer
    raw: Any
    lane: Lane

    @property
    def count(self) -> int:
        return int(getattr(self.raw.type, "count", 0))

    def like(self, other: Operand) -> Value:
        """`other` with this lane type and count."""
        value = other if isinstance(other, Value) else self.writer.number(other, self.lane)
        return value.to(self.lane).splat(self.count)

    def splat(self, count: int) -> Value:
        """A scalar in each of `count` lanes."""
        if self.count == count:
            return self
        builder, blank = self.writer.builder, self.lane.type(count)(ir.Undefined)
        first = builder.insert_element(blank, self.raw, I32.type()(0))
        raw = builder.shuffle_vector(first, blank, I32.type(count)(None))
        return Value(self.writer, raw, self.lane)

    def repeat(self, times: int) -> Value:
        """A vector, `times` over."""
        order = I32.type(self.count * times)(list(range(self.count)) * times)
        return Value(
            self.writer, self.writer.builder.shuffle_vector(self.raw, self.raw, order), self.lane
        )

    def to(self, lane: Lane) -> Value:
        """The same number in another type. Integers wrap; a float must be whole and fit."""
        old = self.lane
        if old.kind == "f" and lane.bits > 64:
            # In two halves, since Numba does not link the routine that LLVM would call.
            top = (self * 2.0**-32).unary("trunc")
            return (top.to(I64).to(lane) << 32) + (self - top * 2.0**32).to(I64)
        if lane.kind == "f" and old.bits > 64:
            return self.to(I64).to(lane)  # Only codes become floats, and every code fits.
        if old.kind == "f":
            name = "fptosi" if lane.kind != "f" else "fpext" if lane.bits > old.bits else "fptrunc"
        elif lane.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        else:
            name = "trunc" if lane.bits < old.bits else "sext" if old.kind == "i" else "zext"
        # The builder writes nothing where the two types are the same to LLVM.
        raw = getattr(self.writer.builder, name)(self.raw, lane.type(self.count))
        return Value(self.writer, raw, lane)

    def view(self, lane: Lane) -> Value:
        """A vector's bits, divided into other lanes."""
        vector = lane.type(self.count * self.lane.bits // lane.bits)
        return Value(self.writer, self.writer.builder.bitcast(self.raw, vector), lane)

    def unary(self, name: str) -> Value:
        """One of LLVM's functions of a vector, such as `floor`."""
        name = f"llvm.{name}.{self.lane.suffix(self.count)}"
        return self.writer.call(name, self.lane, self.count, self.raw)

    def least(self, other: Operand) -> Value:
        """`other` where either is NaN, as x86's minimum has it."""
        return (self < other).choose(self, other)

    def most(self, other: Operand) -> Value:
        return (self > other).choose(self, other)

    def saturating_add(self, other: Value) -> Value:
        name = f"llvm.sadd.sat.{self.lane.suffix(self.count)}"
        return self.writer.call(name, self.lane, self.count, self.raw, other.raw)

    def any(self) -> Value:
        """Whether any of these flags is set."""
        bits = Lane("u", self.count)
        return ~Value(self.writer, self.writer.builder.bitcast(self.raw, bits.type()), bits).equals(
            0
        )

    def nearest(self, lane: Lane) -> Value:
        """The nearest integer, with ties to even. It must fit `lane`."""
        if lane != I32:
            return self.unary("rint").to(lane)
        name = f"llvm.lrint.{lane.suffix(self.count)}.{self.lane.suffix(self.count)}"
        return self.writer.call(name, lane, self.count, self.raw)

    def sum(self) -> Value:
        return self.reduce("add")

    def reduce(self, operation: str) -> Value:
        """One of LLVM's reductions across the lanes, such as `smax`."""
        name = f"llvm.vector.reduce.{operation}.{self.lane.suffix(self.count)}"
        return self.writer.call(name, self.lane, 0, self.raw)

    def choose(self, chosen: Value, otherwise: Operand) -> Value:
        """`chosen` in the lanes where this flag is set, and `otherwise` in the rest."""
        chosen = chosen.splat(self.count)
        raw = self.writer.builder.select(self.raw, chosen.raw, chosen.like(otherwise).raw)
        return Value(self.writer, raw, chosen.lane)

    def _binary(self, other: Operand, integer: str, real: str = "") -> Value:
        write = getattr(self.writer.builder, real if self.lane.kind == "f" else integer)
        return Value(self.writer, write(self.raw, self.like(other).raw), self.lane)

    def _compare(self, relation: str, other: Operand) -> Value:
        name = {"i": "icmp_signed", "u": "icmp_unsigned", "f": "fcmp_ordered"}[self.lane.kind]
        raw = getattr(self.writer.builder, name)(relation, self.raw, self.like(other).raw)
        return Value(self.writer, raw, FLAG)

    def __add__(self, other: Operand) -> Value:
        return self._binary(other, "add", "fadd")

    def __sub__(self, other: Operand) -> Value:
        return self._binary(other, "sub", "fsub")

    def __mul__(self, other: Operand) -> Value:
        return self._binary(other, "mul", "fmul")

    def __truediv__(self, other: Operand) -> Value:
        return self._binary(other, "", "fdiv")

    def __floordiv__(self, other: Operand) -> Value:
        return self._binary(other, "udiv")

    def __mod__(self, other: Operand) -> Value:
        return self._binary(other, "urem")

    def __and__(self, other: Operand) -> Value:
        return self._binary(other, "and_")

    def __or__(self, other: Operand) -> Value:
        return self._binary(other, "or_")

    def __invert__(self) -> Value:
        return self._binary(-1, "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._binary(other, "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._binary(other, "ashr" if self.lane.kind == "i" else "lshr")

    def __lt__(self, other: Operand) -> Value:
        return self._compare("<", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare(">=", other)

    def equals(self, other: Operand) -> Value:
        return self._compare("==", other)


@dataclass(frozen=True)
class Pointer:
    """An address, which need not be aligned. Adding to it counts bytes."""

    writer: Writer
    raw: Any

    @classmethod
    def at(cls, address: Value) -> Pointer:
        return cls(address.writer, address.writer.builder.inttoptr(address.raw, ir.PointerType()))

    def __add__(self, offset: Value | int) -> Pointer:
        index = offset.raw if isinstance(offset, Value) else I64.type()(offset)
        return Pointer(
            self.writer, self.writer.builder.gep(self.raw, [index], source_etype=I8.type())
        )

    def address(self) -> Value:
        return Value(self.writer, self.writer.builder.ptrtoint(self.raw, I64.type()), I64)

    def unless(self, flag: Value, other: Pointer) -> Pointer:
        return Pointer(self.writer, self.writer.builder.select(flag.raw, other.raw, self.raw))

    def pinned(self) -> Pointer:
        """The same address in a register of its own, which a loop will not work out anew."""
        signature = ir.FunctionType(self.raw.type, [self.raw.type])
        raw = self.writer.builder.asm(signature, "", "=r,0", [self.raw], side_effect=False)
        return Pointer(self.writer, raw)

    def load(self, lane: Lane, count: int = 0, mask: Value | None = None) -> Value:
        """A scalar or `count` lanes. Those outside `mask` are zero, and are not read."""
        if mask is None:
            raw = self.writer.builder.load(self.raw, align=1, typ=lane.type(count))
            return Value(self.writer, raw, lane)
        name, zeros = f"llvm.masked.load.{lane.suffix(count)}.p0", lane.type(count)(None)
        return self.writer.call(name, lane, count, self.raw, I32.type()(1), mask.raw, zeros)

    def store(self, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            self.writer.builder.store(value.raw, self.raw, align=1)
        else:
            name = f"llvm.masked.store.{value.lane.suffix(value.count)}.p0"
            self.writer.invoke(name, ir.VoidType(), value.raw, self.raw, I32.type()(1), mask.raw)

    def gather(self, lane: Lane, offsets: Value) -> Value:
        """The element at each of a vector of offsets."""
        builder, raw = self.writer.builder, lane.type(offsets.count)(ir.Undefined)
        for index in map(I32.type(), range(offsets.count)):
            offset = Value(self.writer, builder.extract_element(offsets.raw, index), offsets.lane)
            raw = builder.insert_element(raw, (self + offset).load(lane).raw, index)
        return Value(self.writer, raw, lane)


class Variable:
    """A value that a loop changes. LLVM keeps it in a register."""

    def __init__(self, first: Value) -> None:
        self._first, self._builder = first, first.writer.builder
        self._slot = cgutils.alloca_once_value(self._builder, first.raw)

    def get(self) -> Value:
        return Value(self._first.writer, self._builder.load(self._slot), self._first.lane)

    def set(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


class Cell:
    """A vector that a loop changes, kept in memory. Spilling a register would cost more."""

    def __init__(self, place: Pointer, first: Value) -> None:
        self._place, self._first = place, first
        self.set(first)

    def get(self) -> Value:
        return self._place.load(self._first.lane, self._first.count)

    def set(self, value: Value) -> None:
        self._place.store(value)


class Writer:
    """The function being written."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def number(self, number: float, lane: Lane = I64) -> Value:
        return Value(self, lane.type()(float(number) if lane.kind == "f" else number), lane)

    def stack(self, size: int) -> Pointer:
        """Memory that starts on a cache line, and that LLVM will not turn into registers."""
        memory = cgutils.alloca_once(self.builder, ir.ArrayType(I8.type(), size), zfill=False)
        memory.align = 64
        return Pointer.at(Value(self, self.builder.ptrtoint(memory, I64.type()), I64)).pinned()

    def indices(self, count: int, lane: Lane = I64) -> Value:
        """The vector 0, 1, 2, ..."""
        return Value(self, lane.type(count)(list(range(count))), lane)

    def first(self, wanted: Value, count: int) -> Value:
        """A mask of the first `wanted` of `count` lanes, or of all if there are no more."""
        lane = Lane.holding(count, least=8) if count > 16 else I32
        return self.indices(count, lane) < wanted.least(count).most(0)

    def invoke(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def call(self, name: str, lane: Lane, count: int, *arguments: Any) -> Value:
        """The result of one of LLVM's intrinsics."""
        return Value(self, self.invoke(name, lane.type(count), *arguments), lane)

    def call_at(self, address: Value, *arguments: Value) -> Value:
        """The result of the C function at `address`, from int64s to one."""
        signature = ir.FunctionType(I64.type(), [I64.type()] * len(arguments))
        function = self.builder.inttoptr(address.raw, signature.as_pointer())
        return Value(self, self.builder.call(function, [one.raw for one in arguments]), I64)

    @contextlib.contextmanager
    def loop(self, start: Value | int, stop: Value, step: Value | int = 1) -> Iterator[Value]:
        """`for index in range(start, stop, step)`, never unrolled."""
        builder, index = self.builder, Variable(stop.like(start))
        test, body, done = (builder.append_basic_block(name) for name in ("test", "body", "done"))
        builder.branch(test)
        builder.position_at_end(test)
        current = index.get()
        builder.cbranch((current < stop).raw, body, done)
        builder.position_at_end(body)
        yield current
        following = builder.add(current.raw, stop.like(step).raw, flags=["nsw"])
        index.set(Value(self, following, stop.lane))
        builder.branch(test).set_metadata("llvm.loop", self._rolled())
        builder.position_at_end(done)

    def _rolled(self) -> Any:
        # Unrolled, a loop is slower to compile, and LLVM regroups a tile's sums until they spill.
        module = self.builder.module
        hint = module.add_metadata(["llvm.loop.unroll.disable"])
        node = ir.MDValue(module, [], name=str(len(module.metadata)))
        node.operands = (node, hint)  # A loop's metadata must start with itself.
        return node
