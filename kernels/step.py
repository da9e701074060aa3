"""Steps: compiled loops over a block of rows, and the constants that they read.

An `Op` is a generator and its arguments. Arguments that are a `Constant` are read at run time, so
only their types affect the code; all others are compiled in. A step's constants lie in one block:

    | slot 0 | slot 1 | ... | array | slack | array | slack | ...
      32 bytes each: a number,  each starts on a cache line, and the zeros after it
      or an array's offset      let a whole vector be read at its last element
      and channels
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from macsim.kernels.jit import generated
from macsim.kernels.vectors import I64, Lane, Pointer, Value, Variable, Writer

LINE = 64
_SLOT = 32
_SLACK = 512


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def aligned(memory: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """All but `LINE` of these bytes, starting on a cache line."""
    skip = -memory.ctypes.data % LINE
    return memory[skip : skip + len(memory) - LINE]


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    return aligned(np.zeros(size + LINE, np.uint8))


class Constant:
    """A number for all channels, an array, or bytes in pieces. Integers wrap into the lane.

    An array with one axis has an entry for each of `channels`, as has the last axis of one that
    is `by_channel`.
    """

    def __init__(
        self,
        data: float | NDArray[Any] | list[NDArray[np.uint8]],
        lane: Lane = I64,
        by_channel: bool = False,
    ) -> None:
        self.lane = self.stored = lane
        self.channels = 0
        self.dimensions = data.ndim if isinstance(data, np.ndarray) else 0
        self.bytes: list[NDArray[np.uint8]] | bytes
        if isinstance(data, list):
            self.dimensions, self.bytes = 1, data
        elif isinstance(data, np.ndarray):
            array = np.ascontiguousarray(data, lane.dtype if lane.bits <= 64 else None)
            self.stored, self.bytes = Lane.of(array.dtype), [array.reshape(-1).view(np.uint8)]
            self.channels = array.shape[-1] if by_channel or data.ndim == 1 else 0
        elif lane.kind == "f":
            self.bytes = struct.pack("d" if lane.bits == 64 else "f", data)
        else:
            self.bytes = (int(data) % (1 << lane.bits)).to_bytes(lane.size, "little")

    def repeated(self, channels: int) -> Constant:
        """With its channels going round until there are this many."""
        if self.channels in (0, channels):
            return self
        assert isinstance(self.bytes, list)
        longer, lines = copy.copy(self), self.bytes[0].reshape(-1, self.channels * self.stored.size)
        longer.bytes = [np.tile(lines, channels // self.channels).reshape(-1)]
        longer.channels = channels
        return longer


@dataclass(frozen=True)
class Array:
    """An array constant, as compiled code sees it."""

    start: Pointer
    stored: Lane
    lane: Lane
    dimensions: int
    channels: Value

    def load(self, index: Value, count: int) -> Value:
        return (self.start + index * self.stored.size).load(self.stored, count).to(self.lane)

    def gather(self, indices: Value) -> Value:
        return self.start.gather(self.stored, indices * self.stored.size).to(self.lane)


class Op:
    """A function that writes code, and its keyword arguments, which may hold lists of `Op`."""

    def __init__(self, function: Callable[..., Any], **arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def replace(self, swap: Callable[[Constant], object]) -> Op:
        """A copy with each constant swapped, always in the same order."""

        def visit(item: object) -> object:
            if isinstance(item, list):
                return [op.replace(swap) for op in item]
            return swap(item) if isinstance(item, Constant) else item

        return Op(self.function, **{name: visit(item) for name, item in self.arguments.items()})

    def __repr__(self) -> str:
        return f"{self.function.__module__}.{self.function.__name__}({self.arguments})"


@dataclass(frozen=True)
class Block:
    """A step's arguments at run time. Strides are in bytes. It does one `part` of `2**parts`."""

    writer: Writer
    source: Pointer
    source_stride: Value
    target: Pointer
    target_stride: Value
    rows: Value
    part: Value
    parts: Value
    refused: Variable

    @contextlib.contextmanager
    def each_row(self) -> Iterator[tuple[Pointer, Pointer]]:
        with self.writer.loop(0, self.rows) as row:
            yield self.source + row * self.source_stride, self.target + row * self.target_stride

    def share(self, begin: Value, end: Value, size: int) -> tuple[Value, Value]:
        """This part's whole pieces of `begin..end`."""
        pieces = (end - begin + (size - 1)) // size
        first, last = ((pieces * (self.part + k)) >> self.parts for k in (0, 1))
        return begin + first * size, begin + last * size


@dataclass(frozen=True)
class Place:
    """Where a vector lies: its first channel, and its lanes that exist, if not all do."""

    block: Block
    channel: Value
    mask: Value | None = None

    def refuse(self, flags: Value) -> None:
        """Make the step report bad input if any of `flags` is set."""
        flags = flags if self.mask is None else flags & self.mask
        seen = self.block.refused
        seen.set(seen.get() | flags.any())

    def bind(self, ops: Iterable[Op], count: int) -> list[Op]:
        """`ops` with their constants loaded for `count` channels from here."""

        def loaded(item: object) -> object:
            if isinstance(item, Array) and item.dimensions == 1:
                return item.load(self.channel, count)
            return item

        return [Op(op.function, **{k: loaded(v) for k, v in op.arguments.items()}) for op in ops]

    def apply(self, ops: Iterable[Op], x: Value) -> Value:
        """Put `x` through `ops`, each of which is given its constants for these channels."""
        for op in self.bind(ops, x.count):
            x = op.function(x, self, **op.arguments)
        return x


_compiled: dict[str, Any] = {}


class Step:
    """`loop` compiled, with its constants laid out. It writes `channels` of `lane` a row.

    `cost` is a rough count of processor cycles a row, which decides whether threads pay.
    A `divisible` step can write just a part of its channels. Any other writes them all.
    """

    spare = 0  #: bytes after each row of its output that it works in

    def __init__(
        self, loop: Op, channels: int, lane: Lane, cost: float, divisible: bool = False
    ) -> None:
        self.channels, self.lane, self.cost, self.divisible = channels, lane, cost, divisible
        constants: list[Constant] = []

        def describe(constant: Constant) -> object:
            constants.append(constant)
            return (*constant.lane, *constant.stored, constant.dimensions)

        self._variant = repr(loop.replace(describe))
        self._memory = _lay_out(constants)
        self._loop = loop.replace(_without_data)
        self._link()

    def _link(self) -> None:
        if self._variant not in _compiled:
            # Where two threads race, the first function stays, as its address is in use.
            _compiled.setdefault(self._variant, generated(self._variant, self._emit))
        self.function: int = _compiled[self._variant].address
        self.constants: int = self._memory.ctypes.data

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Addresses mean nothing in a copy, or in another process.
        vars(self).update(state)
        self._memory = aligned_zeros(len(self._memory))
        self._memory[:] = state["_memory"]
        self._link()

    def _emit(self, builder: Any, arguments: Any) -> Any:
        writer = Writer(builder)
        constants, source, source_stride, target, target_stride, rows, part, parts = (
            Value(writer, argument, I64) for argument in arguments
        )
        memory, slots = Pointer.at(constants), itertools.count(0, _SLOT)

        def read(constant: Constant) -> Value | Array:
            slot = memory + next(slots)
            if not constant.dimensions:
                return slot.load(constant.lane)
            start, channels = memory + slot.load(I64), (slot + I64.size).load(I64)
            return Array(start, constant.stored, constant.lane, constant.dimensions, channels)

        loop, refused = self._loop.replace(read), Variable(writer.number(0))
        block = Block(
            writer,
            Pointer.at(source),
            source_stride,
            Pointer.at(target),
            target_stride,
            rows,
            part,
            parts,
            refused,
        )
        loop.function(block, **loop.arguments)
        return refused.get().raw


def _without_data(constant: Constant) -> Constant:
    bare = copy.copy(constant)
    bare.bytes = b""
    return bare


def _lay_out(constants: list[Constant]) -> NDArray[np.uint8]:
    slots, arrays, end = [], [], round_up(_SLOT * len(constants), LINE)
    for constant in constants:
        if isinstance(constant.bytes, bytes):
            slots.append(constant.bytes.ljust(_SLOT, b"\0"))
        else:
            slots.append((end | constant.channels << 64).to_bytes(_SLOT, "little"))
            for piece in constant.bytes:
                arrays.append((end, piece))
                end += len(piece)
            end = round_up(end + _SLACK, LINE)
    memory = aligned_zeros(end)
    for start, data in [(0, np.frombuffer(b"".join(slots), np.uint8)), *arrays]:
        memory[start : start + len(data)] = data
    return memory
