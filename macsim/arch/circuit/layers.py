"""A layer as logic: exact sums, fused with the requantizing or the thresholds that follow."""

from collections.abc import Iterator, Sequence

from macsim.arch.circuit.cost import FABRICS, trailing_zeros
from macsim.arch.circuit.graph import Circuit
from macsim.arch.circuit.sums import lower_sums
from macsim.arch.devices import Family
from macsim.errors import MacsimError
from macsim.fixed.modes import rounding_offsets
from macsim.network import MacStage, Requantize, Thresholds


def lower_layer(
    circuit: Circuit,
    inputs: Sequence[int],
    stages: Sequence[MacStage | Requantize | Thresholds],
    family: Family,
    *,
    pipelined: bool = False,
) -> list[int]:
    """The nodes for the codes that `stages` give, one after another, for the codes `inputs`.

    `pipelined` asks for trees of the least depth, at the price of a few more cells. A convolution
    is built at one position, from the codes of one window.
    """
    codes, pending = list(inputs), list(stages)
    while pending:
        stage, added = pending.pop(0), [0] * len(codes)
        if isinstance(stage, MacStage):
            if stage.mac.acc is not None:
                raise MacsimError(
                    f"{stage.name} rounds or saturates as it adds, so its products cannot be "
                    "regrouped; leave out its accumulator format, or use a vector unit"
                )
            after = pending.pop(0) if pending and not isinstance(pending[0], MacStage) else None
            added = [_wanted(after, channel) for channel in range(len(stage.bias))]
            constants = [b + more for b, more in zip(stage.bias.tolist(), added, strict=True)]
            columns = stage.weights.T.tolist()
            codes = [
                total
                for x, own in groups_of(stage, codes)
                for total in lower_sums(
                    circuit, x, columns[own], constants[own], family, pipelined=pipelined
                )
            ]
            if after is None:
                continue
            stage = after
        for channel, (a, more) in enumerate(zip(codes, added, strict=True)):
            if isinstance(stage, Requantize):
                codes[channel] = _requantize(circuit, a, more, stage, channel, family)
            elif isinstance(stage, Thresholds):
                levels = [level + more for level in stage.thresholds[channel].tolist()]
                count, format = _count(circuit, a, levels, family), stage.output.format
                if format.bipolar:
                    codes[channel] = circuit.table([count], lambda fires: 2 * fires - 1)
                else:
                    codes[channel] = circuit.offset(count, format.min)
    return codes


def groups_of(stage: MacStage, window: Sequence[int]) -> Iterator[tuple[list[int], slice]]:
    """For each group, its inputs among the codes `window[tap][channel]`, and its neurons."""
    channels = stage.patches.channels if stage.patches else len(window)
    each, neurons = channels // stage.groups, len(stage.bias) // stage.groups
    for group in range(stage.groups):
        starts = range(group * each, len(window), channels)
        own = slice(group * neurons, (group + 1) * neurons)
        yield [a for start in starts for a in window[start : start + each]], own


def _wanted(stage: object, channel: int) -> int:
    """What `stage` would add to its input first. The sum before it adds that for nothing."""
    if isinstance(stage, Thresholds):
        return -int(stage.thresholds[channel, (stage.thresholds.shape[1] - 1) // 2])
    if isinstance(stage, Requantize) and _slopes(stage, channel) == (1, 1):
        positive, negative, _ = _offsets(stage, channel)
        return positive if positive == negative else 0
    return 0


def _rectifies(stage: Requantize, channel: int) -> bool:
    """Whether every negative input ends at the low end of the clamp."""
    rising = min(stage.multiplier[channel], stage.negative_multiplier[channel]) >= 0
    return bool(rising and stage.low[channel] >= stage.output.zero_point[channel])


def _common_zeros(stage: Requantize, channel: int) -> int:
    numbers = int(stage.multiplier[channel]) | 1 << int(stage.shift[channel])
    if not _rectifies(stage, channel):
        numbers |= int(stage.negative_multiplier[channel])
    return trailing_zeros(numbers)


def _slopes(stage: Requantize, channel: int) -> tuple[int, int]:
    """The slopes above and below zero, in lowest terms with the shift."""
    below = stage.multiplier if _rectifies(stage, channel) else stage.negative_multiplier
    zeros = _common_zeros(stage, channel)
    return int(stage.multiplier[channel]) >> zeros, int(below[channel]) >> zeros


def _offsets(stage: Requantize, channel: int) -> tuple[int, int, int]:
    """What is added to a positive and to a negative product, and the shift after that.

    Ties to even go to whichever side leaves only the lowest bit to put right.
    """
    shift = int(stage.shift[channel]) - _common_zeros(stage, channel)
    zero = int(stage.output.zero_point[channel])
    positive, negative, odd = rounding_offsets(stage.rounding, shift)
    if _rectifies(stage, channel):
        negative = positive
    more = (zero << shift) + (odd and not zero & 1)
    return positive + more, negative + more, shift


def _requantize(
    circuit: Circuit, a: int, added: int, stage: Requantize, channel: int, family: Family
) -> int:
    """The code for the input `a - added`."""
    positive, negative, shift = _offsets(stage, channel)
    above, below = _slopes(stage, channel)
    x = circuit[a]

    def side(slope: int, sign: int) -> int:
        """The product and its offset, for inputs of this sign."""
        constant = (positive if slope * sign >= 0 else negative) - added * slope
        return lower_sums(circuit, [a], [[slope]], [constant], family)[0]

    if x.low >= added or (above, positive) == (below, negative):
        total = side(above, 1)
    elif x.high < added:
        total = side(below, -1)
    else:
        total = circuit.select(circuit.reaches(a, added), side(above, 1), side(below, -1))
    code = circuit.shift(total, -shift)

    # A tie needs an input that is an odd multiple of 2**place.
    places = [shift - 1 - trailing_zeros(slope) for slope in (above, below) if slope]
    reach = max(added - x.low, x.high - added)
    if stage.rounding == "half_even" and any(0 <= p < reach.bit_length() for p in places):
        fraction, last = circuit.wrap(total, shift), circuit.bits(code, 0)
        if stage.output.zero_point[channel] & 1:
            tie = circuit.reaches(fraction, (1 << shift) - 1)
            last = circuit.table([last, tie], lambda bit, tie: bit | tie)
        else:
            no_tie = circuit.reaches(fraction, 1)
            last = circuit.table([last, no_tie], lambda bit, no_tie: bit & no_tie)
        code = circuit.add(last, circuit.shift(code, -1), 1)
    return circuit.clamp(code, int(stage.low[channel]), int(stage.high[channel]))


def _count(circuit: Circuit, a: int, levels: list[int], family: Family) -> int:
    """How many of the ascending `levels` the node `a` reaches, by a binary search."""
    x = circuit[a]
    always = sum(level <= x.low for level in levels)
    levels = [level for level in levels if x.low < level <= x.high]
    if not levels:
        return circuit.constant(always)
    if len(levels) > 1 and x.width <= FABRICS[family].lut_inputs:
        return circuit.table([a], lambda code: always + sum(code >= level for level in levels))
    if 1 < len(levels) <= 3:
        flags = [circuit.reaches(a, level) for level in levels]
        return circuit.table(flags, lambda *reached: always + sum(reached))
    bits = len(levels).bit_length()
    padded = levels + [x.high + 1] * ((1 << bits) - 1 - len(levels))
    count = circuit.reaches(a, padded[len(padded) // 2])
    for place in range(bits - 2, -1, -1):
        middles = padded[(1 << place) - 1 :: 2 << place]
        flag = circuit.compare(a, circuit.table([count], middles.__getitem__))
        count = circuit.add(flag, count, 1, within=(0, len(levels) >> place))
    return circuit.offset(count, always)
