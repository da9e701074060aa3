"""The choice of a kernel for a MAC and its weights, by proof of range."""

from dataclasses import dataclass

import numpy as np

from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes
from macsim.kernels import instructions, lowering
from macsim.kernels import operations as do
from macsim.kernels.instructions import Instruction
from macsim.kernels.program import Product
from macsim.kernels.step import Constant, Op
from macsim.kernels.tiles import tiled
from macsim.kernels.vectors import Lane


@dataclass(frozen=True)
class Strategy:
    """Which kernel runs a MAC, and why.

    `name` is an x86 instruction, `portable`, or `stepwise` for an accumulator that must round or
    saturate at every addition. `tile` is the rows and neurons whose sums share the registers.
    """

    name: str
    lanes: int
    lane_bits: int
    tile: tuple[int, int]
    reason: str

    def __str__(self) -> str:
        shape = f"{self.lanes} lanes of {self.lane_bits} bits, {self.tile[0]}x{self.tile[1]} tile"
        return f"{self.name} ({shape}): {self.reason}"


def choose(weights: Codes, mac: Mac, bias: Codes, accumulator: Format) -> tuple[Strategy, Product]:
    """The fastest kernel that is exact for `weights[inputs][neurons]` and every valid input."""
    overflows = mac.can_overflow(weights, bias)
    if mac.shift > 0:
        return _stepwise(weights, mac, bias, accumulator, f"each product loses {mac.shift} bits")
    if overflows and mac.overflow != "wrap":
        return _stepwise(weights, mac, bias, accumulator, f"a sum can saturate {accumulator}")
    return _modular(weights, mac, bias, accumulator, overflows)


def result_lane(accumulator: Format) -> Lane:
    """int32 if it holds every code, or else int64, or else uint64."""
    lane = Lane.holding(accumulator.min, accumulator.max)
    return lane if lane.bits <= 64 else Lane("u", 64)


def _extremes(weights: Codes) -> tuple[int, int]:
    return int(weights.min(initial=0)), int(weights.max(initial=0))


def _describe(name: str, instruction: Instruction, along: bool, reason: str) -> Strategy:
    tile = instruction.rows, 1 if along else instruction.vectors * instruction.lanes
    return Strategy(name, instruction.lanes, instruction.sums.bits, tile, reason)


def _sum_bits(weights: Codes, mac: Mac, accumulator: Format) -> tuple[int, str]:
    """How many low bits of the sum of products determine the result, and the proof."""
    if accumulator.bits <= 32:
        return 32, f"the accumulator is {accumulator}"
    low, high = Mac(mac.x, mac.w).reach(weights)
    return min(Lane.holding(low, high).bits, 64), f"the products sum to {low}..{high}"


def _modular(
    weights: Codes, mac: Mac, bias: Codes, accumulator: Format, wraps: bool
) -> tuple[Strategy, Product]:
    """Products are whole and nothing saturates, so they may be added in any order."""
    (depth, neurons), (low, high), x = weights.shape, _extremes(weights), mac.x
    bits, proof = _sum_bits(weights, mac, accumulator)
    instruction = next(
        one
        for one in instructions.available()
        if one.sums.bits >= bits
        and one.w.min <= low <= high <= one.w.max
        and x.max - x.min <= one.x.max - one.x.min
    )
    # Inputs of the wrong sign are moved into the instruction's range, and the bias takes it back.
    offset = (
        0 if instruction.x.min <= x.min <= x.max <= instruction.x.max else instruction.x.min - x.min
    )
    start = weights.sum(axis=0, dtype=np.int64) * -offset if offset else np.zeros(neurons, np.int64)
    before = [Op(do.add, term=Constant(offset, instruction.x))]

    target, after = result_lane(accumulator), []
    if wraps or mac.shift or target.bits > instruction.sums.bits:
        after = [
            Op(do.multiply, factor=Constant(1 << -mac.shift, target)),
            Op(do.add, term=Constant(bias, target)),
            *lowering.fit(accumulator, "wrap", target),
        ]
        target = instruction.sums
    else:
        start += bias.astype(np.int64)

    # Along the inputs no lane is idle, but each result costs a sum across the lanes.
    along = 2 * neurons <= instruction.lanes and depth >= 16 * neurons * instruction.group
    reason = f"x is {x}, the weights lie in {low}..{high}, and {proof}"
    step = tiled(instruction, weights, start, target, along)
    return (
        _describe(instruction.name, instruction, along, reason),
        Product(before, instruction.x, step, after),
    )


def _stepwise(
    weights: Codes, mac: Mac, bias: Codes, accumulator: Format, reason: str
) -> tuple[Strategy, Product]:
    """Each lane follows one neuron through its products, in index order."""
    low, high = _extremes(weights)
    largest = max(-mac.x.min, mac.x.max) * max(-low, high, 1)
    each_product, lane = lowering.rescale(largest, mac.shift, mac.rounding, accumulator)
    operands = lane if lane.bits <= 32 else Lane.holding(mac.x.min, mac.x.max, low, high)
    instruction = instructions.portable(operands, lane, rows=2)
    each_sum = lowering.fit(accumulator, mac.overflow, lane)
    target = result_lane(accumulator)
    step = tiled(instruction, weights, bias, target, each_product=each_product, each_sum=each_sum)
    return _describe("stepwise", instruction, False, reason), Product([], operands, step, [])
