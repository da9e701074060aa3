"""Each way to add up exact products, with the proof of the ranges in which it may be used."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Format
from macsim.fixed.arrays import Codes
from macsim.fixed.formats import bits_needed
from macsim.fixed.mac import Survey
from macsim.kernels import operands, processor
from macsim.kernels import operations as do
from macsim.kernels.instructions import (
    Bytes,
    Instruction,
    Lookup,
    Paired,
    Vnni,
    Words,
    full_tile,
    portable,
)
from macsim.kernels.packing import turn_depth
from macsim.kernels.program import Product
from macsim.kernels.step import LINE, Constant, Op, round_up
from macsim.kernels.tiling import UNLIMITED, Plane, Tiler, Tiling, tiled
from macsim.kernels.vectors import I8, I16, I32, I64, U8, U16, Lane

_MOST_TABLES = 256  # Their number then fits a byte, and all of them the nearest cache.


class Span(NamedTuple):
    """A range of integers."""

    low: int
    high: int

    def times(self, other: "Span") -> "Span":
        corners = [a * b for a in self for b in other]
        return Span(min(corners), max(corners))

    def plus(self, offset: int) -> "Span":
        return Span(self.low + offset, self.high + offset)

    def within(self, lane: Lane) -> bool:
        return lane.min <= self.low and self.high <= lane.max

    def copies_in(self, lane: Lane) -> int:
        """How many numbers of this range can be added up in a signed lane."""
        return min(lane.max // max(self.high, 1), lane.min // min(self.low, -1))


@dataclass(frozen=True)
class Problem:
    """Sums are wanted modulo `total`, so one of 32 bits never has to be widened."""

    x: Format
    weights: Codes
    w: Span
    spacing: int  #: between the values that the weights can have
    survey: Survey
    total: Lane
    tiled: Tiler  #: makes the step, for plans that read x as it lies

    @property
    def xs(self) -> Span:
        return Span(self.x.min, self.x.max)


@dataclass(frozen=True)
class Plan:
    """`build` packs the weights, given what the sums start from. A lane does `macs` a turn."""

    name: str
    tiling: Tiling
    cycles: float
    macs: float
    proof: str
    build: Callable[[Codes], Product]


def plans(problem: Problem) -> Iterator[Plan]:
    """Every plan that is exact on this processor. There is always one."""
    if processor.features() >= processor.AVX2:
        tile = full_tile()
        kinds = (Vnni,) * processor.has_vnni()
        for kind, (x, w) in itertools.product((*kinds, Bytes), ((U8, I8), (I8, U8))):
            yield from _whole(problem, kind(x, w, I32, *tile))
        for words in (kind(I16, I16, I32, *tile) for kind in (*kinds, Words)):
            yield from _whole(problem, words)
            yield from _split(problem, words)
            yield from _paired(problem, Paired.of(words))
        if processor.has_vnni():
            yield from _paired(problem, Paired.of(Vnni(U8, I8, I32, *tile)))
        yield from _lookups(problem, Lookup.here())
    for lane in (I16, I32, I64):
        if lane.bits <= problem.total.bits:
            yield from _whole(problem, portable(lane, problem.total, rows=4))


def _most_turns(problem: Problem, instruction: Instruction, products: Span, along: bool) -> int:
    if instruction.sums.bits >= problem.total.bits:
        return UNLIMITED
    return products.copies_in(instruction.sums) // (
        instruction.group * (instruction.lanes if along else 1)
    )


def _offset(problem: Problem, lane: Lane) -> int | None:
    """What moves x into `lane`, if anything does. The start of the sums takes it back."""
    xs = problem.xs
    if xs.within(lane):
        return 0
    offset = -xs.low if lane.kind == "u" else -((xs.low + xs.high + 1) // 2)
    return offset if xs.plus(offset).within(lane) else None


def _moved(problem: Problem, offset: int, lane: Lane, start: Codes) -> tuple[list[Op], Codes]:
    before = [Op(do.add, term=Constant(offset, lane))] if offset else []
    return before, start - (problem.survey.positive + problem.survey.negative) * offset


def _whole(problem: Problem, instruction: Instruction) -> Iterator[Plan]:
    """Each operand fits the instruction's lane."""
    offset = _offset(problem, instruction.x)
    # Operands as wide as the sums may wrap just as those do.
    if instruction.x.bits == problem.total.bits:
        offset = 0
    elif offset is None or not problem.w.within(instruction.w):
        return
    products, period = problem.xs.plus(offset).times(problem.w), UNLIMITED
    proof = f"a product lies in {products.low}..{products.high}"
    if instruction.partial:
        period = products.copies_in(instruction.partial) // 2
        if period < 16:  # Widened this often, the wider sums are better off in registers too.
            instruction = replace(instruction, rows=3)
        proof += f", so 16-bit sums are widened every {period * instruction.group} inputs"

    def build(tiling: Tiling, start: Codes) -> Product:
        before, start = _moved(problem, offset, instruction.x, start)
        whole_turns = len(problem.weights) % turn_depth(instruction, tiling.along) == 0
        step = problem.tiled(tiling, [problem.weights], start)
        return Product(before, instruction.x, [step], [], whole_turns)

    for along in (False, True):
        most = _most_turns(problem, instruction, products, along)
        if most and period:
            tiling = Tiling(instruction, problem.total, along, most, period)
            cycles = tiling.cycles(*problem.weights.shape)
            yield Plan(
                instruction.name, tiling, cycles, instruction.group, proof, partial(build, tiling)
            )


def _digits(span: Span, count: int) -> tuple[int, Span]:
    """The width of `count` digits for numbers in `span`, and a range that holds each digit."""
    bits = -(-bits_needed(*span, signed=span.low < 0) // count)
    top = Span(*(end >> bits * (count - 1) for end in span))
    return bits, top if count == 1 else Span(min(top.low, 0), max(top.high, (1 << bits) - 1))


def _split(problem: Problem, instruction: Instruction) -> Iterator[Plan]:
    """Operands go in as digits, whose products can be added up for longer in 32 bits."""
    depth, neurons = problem.weights.shape

    def build(
        tiling: Tiling, offset: int, counts: tuple[int, int], bits: tuple[int, int], start: Codes
    ) -> Product:
        lane = I32 if counts[0] > 1 else I16
        before, start = _moved(problem, offset, lane, start)
        rest, matrices = problem.weights.astype(np.int64) if counts[1] > 1 else problem.weights, []
        for _ in range(counts[1] - 1):
            matrices.append((rest & (1 << bits[1]) - 1).astype(np.int16))
            rest = rest >> bits[1]
        steps = [operands.digits(depth, counts[0], bits[0])] if counts[0] > 1 else []
        return Product(before, lane, [*steps, problem.tiled(tiling, [*matrices, rest], start)], [])

    narrow = problem.x.bits <= 16 and problem.w.within(I16)
    if narrow and problem.xs.times(problem.w).copies_in(I32) > 2**10:
        return  # Whole operands already run long passes.
    for counts in ((2, 1), (1, 2), (3, 1), (1, 3), (2, 2)):
        if (offset := _offset(problem, I32 if counts[0] > 1 else I16)) is None:
            continue
        (x_bits, x), (w_bits, w) = map(_digits, (problem.xs.plus(offset), problem.w), counts)
        most = _most_turns(problem, instruction, x.times(w), False)
        planes = tuple(
            Plane(i * operands.plane_bytes(depth), j, shift)
            for i, j in itertools.product(*map(range, counts))
            if (shift := i * x_bits + j * w_bits) < problem.total.bits
        )
        if most and x.within(I16) and w.within(I16):
            tiling = Tiling(instruction, problem.total, most_turns=most, planes=planes)
            proof = f"{instruction.name} takes x in {counts[0]} digit(s) and w in {counts[1]}"
            cycles = tiling.cycles(depth, neurons) + depth / 4
            made = partial(build, tiling, offset, counts, (x_bits, w_bits))
            yield Plan("split", tiling, cycles, instruction.group / len(planes), proof, made)


def _paired(problem: Problem, instruction: Paired) -> Iterator[Plan]:
    """A sum of an input and a weight must fit a lane. Offsets in the weights bring it there."""
    depth, neurons = problem.weights.shape
    low, high = problem.x.min + min(problem.w.low, 0), problem.x.max + max(problem.w.high, 0)
    if problem.total != I32 or high - low > instruction.x.max - instruction.x.min:
        return
    # The second word's weights join the first word's inputs, in the instruction's first operand.
    offsets = instruction.w.min - low, instruction.x.min - low
    tiling = Tiling(instruction, I32, planes=(Plane(LINE),), row_term=True)

    def build(start: Codes) -> Product:
        group = instruction.group
        padded = np.zeros((round_up(depth, 2 * group), neurons), np.int32)
        padded[:depth] = problem.weights
        halves = padded.reshape(len(padded) // (2 * group), 2, group, neurons)
        first, second = halves[:, 0], halves[:, 1]
        own = np.einsum("tgn,tgn->n", first, second, dtype=np.int32).astype(np.int64)
        for half, offset in zip((first, second), offsets[::-1], strict=True):
            own += offset * half.sum(axis=(0, 1), dtype=np.int32).astype(np.int64)
        for half, offset in zip((first, second), offsets, strict=True):
            half += offset
        # The row term also covers the pairs that only fill its last vector.
        filling = (round_up(depth, instruction.lanes * group) - len(padded)) // 2
        start = start - own + filling * offsets[0] * offsets[1]
        steps = [operands.pairs(instruction, depth, offsets), tiled(tiling, [padded], start)]
        return Product([], instruction.x, steps, [])

    cycles = tiling.cycles(depth, neurons) + depth * instruction.x.size / 24 + 8 + neurons / 32
    proof = f"an input plus a weight lies in {low}..{high}, which fits {instruction.x.bits} bits"
    yield Plan(instruction.name, tiling, cycles, 2 * instruction.group, proof, build)


def _longest_period(largest: NDArray[np.uint8], least: int) -> int:
    """The most turns in a row whose `largest[turn][neuron]` entries always fit a byte."""
    running = np.cumsum(largest, axis=0, dtype=np.uint16)  # Small differences survive wrapping.
    running = np.concatenate([np.zeros_like(running[:1]), running])

    def overflows(period: int) -> bool:
        return bool((running[period:] - running[:-period]).max(initial=0) > U8.max)

    longer = range(least + 1, min(2 * least, len(largest)) + 1)
    return least + bisect.bisect_left(longer, True, key=overflows)


def _lookups(problem: Problem, instruction: Lookup) -> Iterator[Plan]:
    """A table holds sums of a group of products, each less the least that its weight allows."""
    (depth, neurons), x, w = problem.weights.shape, problem.x, problem.w
    levels = max(2, (w.high - w.low) // problem.spacing + 1)
    spread = max(1, (x.levels - 1) * max(-w.low, w.high))

    def build(tiling: Tiling, group: int, start: Codes) -> Product:
        turns = -(-depth // group)
        ranks = np.zeros((group * turns, neurons), np.uint8)
        ranks[:depth] = problem.weights.astype(np.uint8) - np.uint8(w.low % 256)
        ranks //= problem.spacing
        one = np.outer(range(x.levels), w.low + problem.spacing * np.arange(levels))
        one -= one.min(axis=0)
        index, tables = np.zeros((turns, neurons), np.uint8), np.zeros((1, 1), np.int64)
        for member in ranks.reshape(group, turns, neurons):
            index = index * np.uint8(levels) + member
            both = tables[:, None, :, None] + one[None, :, None, :]
            tables = both.reshape(len(tables) * x.levels, -1)
        table_bytes = np.zeros((len(tables), instruction.entries), np.uint8)
        table_bytes[:, : tables.shape[1]] = tables
        # The actual weights seldom all have the largest size, so the period can often be longer.
        period = _longest_period(table_bytes.max(axis=0).take(index), tiling.period)
        # Places past the last input hold the lowest code and the lowest weight.
        filling = (group * turns - depth) * int(one[0, 0]) * x.spacing
        start = start + problem.survey.positive * x.min + problem.survey.negative * x.max - filling
        before = [Op(do.add, term=Constant(-x.min, U8))] if x.min else []
        indices = operands.indices(depth, group, x.levels, x.bipolar, instruction.entries)
        step = tiled(replace(tiling, period=period), [index], start, table_bytes)
        return Product(before, U8, [indices, step], [])

    for group in itertools.count(1):
        most = group * spread
        if levels**group > instruction.entries or x.levels**group > _MOST_TABLES or most > U8.max:
            return
        limits = U16.max // most, U8.max // most
        tiling = Tiling(instruction, problem.total, False, *limits, (Plane(shift=x.spacing - 1),))
        cycles = tiling.cycles(-(-depth // group), neurons) + depth / 24 + 4
        proof = f"a table of {instruction.entries} holds sums of {group}, each at most {most}"
        yield Plan(instruction.name, tiling, cycles, group, proof, partial(build, tiling, group))
