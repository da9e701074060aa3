"""Casts, encodings and output stages as chains of operations, in lanes proven wide enough."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from macsim.fixed import Encoding, Format, Overflow, Rounding
from macsim.fixed.modes import rounding_offsets
from macsim.kernels import operations as do
from macsim.kernels.step import Constant, Op
from macsim.kernels.vectors import F32, F64, I16, I32, I64, I128, Lane
from macsim.network import ChannelStage, Requantize, Table, Thresholds

#: One integer for all channels, or one for each.
Integers: TypeAlias = int | NDArray[np.int64]

EXACT_IN_FLOAT = 2**53
_MOST_THRESHOLDS_TRIED = 32


def check_codes(format: Format, lane: Lane) -> list[Op]:
    """Refuse the elements of type `lane` that are not codes of `format`."""
    if format.min <= lane.min and lane.max <= format.max:
        return []
    low, high = Constant(max(format.min, lane.min), lane), Constant(min(format.max, lane.max), lane)
    return [Op(do.accept_range, low=low, high=high, zero=not format.bipolar)]


def fit(format: Format, overflow: Overflow, lane: Lane) -> list[Op]:
    """The overflow rule on integers. A narrow format cannot wrap this way."""
    low, high = (Constant(limit, lane) for limit in format.limits(overflow))
    return [Op(do.wrap if overflow == "wrap" else do.clamp, low=low, high=high)]


class Rescaling(NamedTuple):
    """Operations that shift and round, and a lane that holds their result plus any code."""

    ops: list[Op]
    lane: Lane


def rescale(
    largest: int, shift: int, rounding: Rounding, format: Format, least: int = 16
) -> Rescaling:
    """`n * 2**-shift` for `abs(n) <= largest`, on its way into `format`."""
    # Longer shifts change nothing: all is below a quarter, or else beyond every bit of the format.
    right, left = min(max(shift, 0), largest.bit_length() + 2), min(max(-shift, 0), format.bits + 1)
    total = (largest << left >> right) + 1 + max(format.max, -format.min)
    lane = Lane.holding(largest + (1 << right), total, least=least)
    if right:
        return Rescaling(_shift_right(right, rounding, lane), lane)
    return Rescaling([Op(do.multiply, factor=Constant(1 << left, lane))] if left else [], lane)


def _shift_right(shift: Integers, rounding: Rounding, lane: Lane) -> list[Op]:
    offsets: Any
    if isinstance(shift, int):
        offsets = rounding_offsets(rounding, shift)
    else:
        offsets = np.array([rounding_offsets(rounding, one) for one in shift.tolist()]).T
    positive, negative, odd = offsets
    op = Op(
        do.shift_right,
        shift=Constant(shift, lane),
        positive=Constant(positive, lane),
        negative=_unless_equal(negative, positive, lane),
        odd=_unless_equal(odd, 0 * odd, lane),
    )
    return [op]


def _unless_equal(data: Any, other: Any, lane: Lane) -> Constant | None:
    return None if np.array_equal(data, other) else Constant(data, lane)


def _clamp(low: Any, high: Any, lane: Lane) -> Op:
    return Op(do.clamp, low=Constant(low, lane), high=Constant(high, lane))


def _ends(*data: Integers) -> list[int]:
    return [int(end) for item in data for end in (np.min(item), np.max(item))]


def _reach(low: Integers, high: Integers, zero: Integers) -> int:
    """The furthest that a limit lies from a zero point."""
    ends, zeros = _ends(low, high), _ends(zero)
    return max(max(zeros) - min(ends), max(ends) - min(zeros))


def _plus(term: Integers, lane: Lane) -> list[Op]:
    return [Op(do.add, term=Constant(term, lane))] if np.any(term) else []


def to_integer(rounding: Rounding, lane: Lane) -> list[Op]:
    """Round a float that `lane` holds."""
    first = [] if rounding == "half_even" else [Op(do.round_real, rounding=rounding)]
    return [*first, Op(do.nearest, lane=lane)]


def _saturate_real(
    rounding: Rounding, low: Integers, high: Integers, zero: Integers, real: Lane = F64
) -> list[Op]:
    """`clamp(round(x) + zero, low, high)` for any float. A float32 must hold the limits."""
    reach, rounded = _reach(low, high, zero), Op(do.round_real, rounding=rounding)
    if reach > EXACT_IN_FLOAT:
        shifted = Op(do.add, term=Constant(zero, I128))
        return [_clamp(-(2**66), 2**66, F64), rounded, shifted, _clamp(low, high, I128)]
    # The limits are whole, so clamping before rounding gives the same code.
    lane = Lane.holding(*_ends(low, high), -reach, reach)
    return [_clamp(low - zero, high - zero, real), *to_integer(rounding, lane), *_plus(zero, lane)]


def cast_real(format: Format, rounding: Rounding, overflow: Overflow) -> list[Op]:
    """`quantize` for numbers that a float64 holds exactly."""
    ops = [Op(do.accept_real, infinite=overflow != "wrap")]
    if format.bipolar:
        return [*ops, Op(do.sign)]
    underflow_matters = format.frac < 0 and rounding in ("floor", "ceil")
    scale = do.shrink if underflow_matters else do.multiply
    ops.append(Op(scale, factor=Constant(2.0**format.frac, F64)))
    if overflow != "wrap":
        return ops + _saturate_real(rounding, *format.limits(overflow), 0)
    # The clamp keeps scaling from reaching infinity. The low bits are zero long before it acts.
    lane = Lane("i", 32 if format.bits <= 32 else 64)
    ops += [_clamp(-(2**128), 2**128, F64), Op(do.round_real, rounding=rounding)]
    return [*ops, Op(do.wrap_real, lane=lane), *fit(format, overflow, lane)]


def cast_integer(format: Format, rounding: Rounding, overflow: Overflow) -> list[Op]:
    """`quantize` for integers of up to 64 bits."""
    if format.bipolar:
        return [Op(do.sign)]
    ops, lane = rescale(2**64, -format.frac, rounding, format)
    return ops + fit(format, overflow, lane)


def encode(encoding: Encoding, source: np.dtype[Any]) -> list[Op]:
    """From real values of the type `source` to codes."""
    format, accept = encoding.format, Op(do.accept_real, infinite=False)
    if format.bipolar:
        return [accept, Op(do.sign)]
    low, high, zero, step = format.min, format.max, encoding.zero_point, encoding.step
    reach = _reach(low, high, zero)
    if reach >= 2**30 or format.bits > 30 or not 2.0**-100 < step.min() <= step.max() < 2.0**100:
        codes = _saturate_real("half_even", low, high, zero)
        return [accept, Op(do.divide, divisor=Constant(step, F64)), *codes]
    single = np.can_cast(source, np.float32) and reach <= 2**12
    real, epsilon = (F32, 2.0**-23) if single else (F64, 2.0**-52)
    quotient = Op(
        do.nearest_quotient,
        # With two axes, it is loaded only when it is needed.
        divisor=Constant(step[None], F64, by_channel=True),
        inverse=Constant(1 / step, real),
        low=Constant(low - zero, real),
        high=Constant(high - zero, real),
        # The inverse, the product and the true quotient are each off by at most half an epsilon.
        sure=Constant(0.5 - 2 * epsilon * (reach + 1), real),
    )
    return [accept, quotient, *_plus(zero, I32)]


def decode(encoding: Encoding) -> list[Op]:
    """From codes to real values."""
    return [
        Op(do.add, term=Constant(-encoding.zero_point, F64)),
        Op(do.multiply, factor=Constant(encoding.step, F64)),
    ]


def channel_stage(stage: ChannelStage, low: int, high: int) -> list[Op]:
    """A stage whose input codes lie in `low..high`."""
    match stage:
        case Requantize():
            return _requantize(stage, max(-low, high))
        case Thresholds():
            return _thresholds(stage, low, high)
        case Table():
            return table(stage, low, high)


def _requantize(stage: Requantize, largest: int) -> list[Op]:
    def slopes(unit: Any, lane: Lane) -> Op:
        factor, negative = stage.multiplier * unit, stage.negative_multiplier * unit
        return Op(
            do.multiply,
            factor=Constant(factor, lane),
            negative=_unless_equal(negative, factor, lane),
        )

    zero = stage.output.zero_point
    product = largest * max(1, *map(abs, _ends(stage.multiplier, stage.negative_multiplier)))
    # A float32 rounds only products that the clamp would catch anyway, if the limits are this near.
    if (_reach(stage.low, stage.high, zero) + 1) << int(stage.shift.max()) <= 2**24:
        scaled = slopes(np.ldexp(1.0, -stage.shift), F32)
        ends = _reach(stage.low, stage.high, zero), *map(abs, _ends(stage.low, stage.high))
        if max(ends) <= I16.max and product >> int(stage.shift.min()) < 2**30:
            # One instruction saturates to 16 bits, where twice as many are clamped at once.
            limits = _clamp(stage.low - zero, stage.high - zero, I16)
            return [
                scaled,
                *to_integer(stage.rounding, I32),
                Op(do.saturate, lane=I16),
                limits,
                *_plus(zero, I16),
            ]
        return [scaled, *_saturate_real(stage.rounding, stage.low, stage.high, zero, F32)]
    if product <= EXACT_IN_FLOAT:
        # Exact, and quicker: AVX2 has no 64-bit integer multiply, arithmetic shift or minimum.
        scaled = slopes(np.ldexp(1.0, -stage.shift), F64)
        return [scaled, *_saturate_real(stage.rounding, stage.low, stage.high, zero)]
    total = product + (1 << int(stage.shift.max())) + int(np.abs(zero).max())
    lane = Lane.holding(total, least=64)
    return [
        slopes(1, lane),
        *_shift_right(stage.shift, stage.rounding, lane),
        Op(do.add, term=Constant(zero, lane)),
        _clamp(stage.low, stage.high, lane),
    ]


def table(stage: Table, low: int, high: int) -> list[Op]:
    format = stage.output.format
    lane = Lane.holding(
        stage.largest, 1 << stage.dropped, 3 * stage.size, format.min, min(format.max, I64.max)
    )
    value = Op(
        do.polynomial,
        table=Constant(stage.coefficients, lane),
        degree=stage.degree,
        last=Constant(stage.size - 1, Lane.holding(low, high, stage.size)),
        shift=Constant(stage.shift, lane),
        dropped=Constant(stage.dropped, lane),
    )
    return [value, _clamp(format.min, min(format.max, I64.max), lane)]


def _thresholds(stage: Thresholds, low: int, high: int) -> list[Op]:
    # Thresholds beyond the input's range act as those at its edge do, which fit a narrower lane.
    levels = stage.thresholds.T.clip(min(low, I64.max), min(high + 1, I64.max))
    lane = Lane.holding(low, high, *_ends(levels))
    count = len(levels)
    table = {"table": Constant(levels, lane, by_channel=True), "count": Constant(count)}
    if count <= _MOST_THRESHOLDS_TRIED:
        reached = Op(do.count_reached, **table)
    else:
        reached = Op(do.search_reached, **table, halvings=Constant(count.bit_length()))
    format = stage.output.format
    codes = Lane.holding(format.min, format.min + count * format.spacing)
    spaced = Op(do.multiply, factor=Constant(format.spacing, codes))
    return [reached, spaced, Op(do.add, term=Constant(format.min, codes))]
