"""A whole network as one circuit, and the logic of the stages that are no exact sum."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby, takewhile

from macsim.arch import unrolled_maps as maps
from macsim.arch.circuit import Circuit, lower_layer, lower_sums
from macsim.arch.circuit.layers import groups_of
from macsim.arch.circuit.maximum import tree
from macsim.arch.datapath import Rule
from macsim.arch.devices import Family
from macsim.fixed import Mac
from macsim.fixed.modes import rounding_offsets
from macsim.network import (
    Argmax,
    IntegerNetwork,
    MacStage,
    Pool,
    Requantize,
    Softmax,
    Stage,
    Table,
    Thresholds,
    Transpose,
)
from macsim.network.stages import ChannelStage

#: Up to here, listing a function's values takes fewer cells than its multipliers would.
_LISTED_BITS = 8


def lower_network(network: IntegerNetwork, family: Family, pipelined: bool) -> Circuit:
    """The finished circuit from what the input ports carry to what the output ports do."""
    circuit, masks, done = Circuit(), maps.needed(network), 0
    codes = [circuit.input(network.input.format) for _ in range(network.inputs)]
    while done < len(network.stages):
        first, *rest = network.stages[done:]
        run = [first, *takewhile(partial(_continues, first), rest)]
        done += len(run)
        build = partial(_lower, stages=run, family=family, pipelined=pipelined)
        if isinstance(first, Pool):
            codes = maps.pool(circuit, codes, first, masks[done - 1], family, pipelined)
        elif isinstance(first, MacStage) and first.patches:
            codes = maps.convolve(circuit, codes, first, masks[done - 1], build)
        elif first.inputs < len(codes):
            codes = maps.each_pixel(circuit, codes, first.inputs, masks[done - 1], build)
        else:
            codes = build(circuit, codes)
    return circuit.finish([circuit.to_port(a, network.output.format) for a in codes])


def _continues(first: Stage, stage: Stage) -> bool:
    """Whether `stage` is built with `first`, on each row or pixel that it gives."""
    alike = isinstance(stage, ChannelStage) and stage.inputs == first.output.channels
    return alike and not isinstance(first, Pool)


def _lower(
    circuit: Circuit, codes: list[int], stages: Sequence[Stage], family: Family, pipelined: bool
) -> list[int]:
    for fused, run in groupby(map(_exact_if_equal, stages), _is_fused):
        if fused:
            codes = lower_layer(circuit, codes, list(run), family, pipelined=pipelined)  # type: ignore[arg-type]
            continue
        for stage in run:
            match stage:
                case MacStage():
                    codes = [
                        total
                        for x, own in groups_of(stage, codes)
                        for total in _stepwise(circuit, x, stage, own, family, pipelined)
                    ]
                case Table():
                    codes = [_look_up(circuit, a, stage) for a in codes]
                case Transpose():
                    codes = [a for k in range(stage.channels) for a in codes[k :: stage.channels]]
                case Argmax():
                    codes = [_largest(circuit, codes)[1]]
                case Softmax():
                    codes = _softmax(circuit, codes, stage, family)
    return codes


def rule_of(stage: MacStage) -> Rule:
    return Rule.of(stage.mac, stage.mac.can_overflow(stage.weights, stage.bias))


def _exact_if_equal(stage: Stage) -> Stage:
    """An accumulator that never rounds or overflows gives the exact sum."""
    if isinstance(stage, MacStage) and stage.mac.acc is not None and rule_of(stage) == Rule():
        mac = Mac(stage.mac.x, stage.mac.w)
        return MacStage(stage.weights, stage.bias, mac, 1, stage.name, stage.patches, stage.groups)
    return stage


def _is_fused(stage: Stage) -> bool:
    if isinstance(stage, MacStage):
        return stage.mac.acc is None
    return isinstance(stage, Requantize | Thresholds)


def _products(
    circuit: Circuit, x: int, weights: Sequence[int], rule: Rule, family: Family
) -> dict[int, int]:
    """By weight, the node for its rounded product with `x`. The products share their adders."""
    positive, negative, odd = rounding_offsets(rule.rounding, rule.shift)
    distinct = sorted(set(weights) - {0})
    columns, start = [[weight] for weight in distinct], min(positive, negative)
    sums = lower_sums(circuit, [x], columns, [start] * len(distinct), family) if distinct else []
    products = {0: circuit.constant(0)}
    for weight, a in zip(distinct, sums, strict=True):
        if odd:
            # Only a tie feels this bit, and at a tie the offset has not yet carried into it.
            a = circuit.add(a, circuit.bits(a, rule.shift))
        elif positive != negative:
            above, below = (circuit.constant(end - start) for end in (positive, negative))
            # A product of zero stays zero under either offset.
            sides = (above, below) if weight > 0 else (below, above)
            a = circuit.add(a, circuit.select(circuit.reaches(x, 0), *sides))
        products[weight] = circuit.shift(a, -rule.shift)
    return products


def _stepwise(
    circuit: Circuit, x: Sequence[int], stage: MacStage, own: slice, family: Family, pipelined: bool
) -> list[int]:
    """The sums of the neurons `own`, for a Mac that rounds, wraps or saturates at each step."""
    weights = stage.weights[:, own]
    rule, columns, biases = rule_of(stage), weights.T.tolist(), stage.bias[own].tolist()
    if rule.shift <= 0 and not rule.saturates:
        scaled = [[weight << -rule.shift for weight in column] for column in columns]
        sums = lower_sums(circuit, x, scaled, biases, family, pipelined=pipelined)
    else:
        rows = zip(x, weights.tolist(), strict=True)
        products, sums = [_products(circuit, a, row, rule, family) for a, row in rows], []
        for column, bias in zip(columns, biases, strict=True):
            terms = [of[weight] for of, weight in zip(products, column, strict=True)]
            if rule.limit and rule.saturates:
                total = circuit.constant(bias)
                for term in terms:
                    total = circuit.clamp(
                        circuit.add(total, term), *rule.limit.limits(rule.overflow)
                    )
            else:
                total = circuit.offset(tree(terms, circuit.add), bias)
            sums.append(total)
    if rule.limit and not rule.saturates:
        return [circuit.wrap(a, rule.limit.bits, rule.limit.signed) for a in sums]
    return sums


def _times(circuit: Circuit, a: int, t: int) -> int:
    """`a * t` for an unsigned `t`, as rows of adders between which a pipeline can cut."""
    zero = circuit.constant(0)
    rows = [(circuit.select(circuit.bits(t, k), a, zero), k) for k in range(circuit[t].width)]
    return tree(rows, lambda p, q: (circuit.add(p[0], q[0], q[1] - p[1]), p[1]))[0]


def _look_up(circuit: Circuit, a: int, table: Table) -> int:
    rows, shift, format = table.coefficients.tolist(), table.shift, table.output.format
    x = circuit.clamp(a, 0, table.size - 1)
    if not table.degree:
        x, shift = circuit.shift(x, -shift), 0

    def listed(code: int) -> int:
        t = code & (1 << shift) - 1
        terms = enumerate(rows[code >> shift])
        total: int = sum(c * t**power << shift * (table.degree - power) for power, c in terms)
        return min(max(total >> table.dropped, format.min), format.max)

    if not shift or circuit[x].width <= _LISTED_BITS:
        return circuit.table([x], listed)
    segment, t = circuit.shift(x, -shift), circuit.wrap(x, shift)
    *lower, total = (circuit.table([segment], c.__getitem__) for c in zip(*rows, strict=True))
    for step, coefficient in enumerate(reversed(lower), start=1):
        total = circuit.add(_times(circuit, total, t), coefficient, shift * step)
    return circuit.clamp(circuit.shift(total, -table.dropped), format.min, format.max)


def _largest(circuit: Circuit, codes: Sequence[int]) -> tuple[int, int]:
    """The first largest code and its index, by a tournament."""

    def match(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
        wins = circuit.compare(first[0], second[0])
        return circuit.select(wins, first[0], second[0]), circuit.select(wins, first[1], second[1])

    return tree([(a, circuit.constant(index)) for index, a in enumerate(codes)], match)


def _weight(circuit: Circuit, a: int, top: int, stage: Softmax, family: Family) -> int:
    below = circuit.subtract(top, a, within=(0, circuit[top].high - circuit[a].low))
    distance, half = circuit.clamp(below, 0, stage.furthest), 1 << stage.shift >> 1
    [scaled] = lower_sums(circuit, [distance], [[stage.multiplier]], [half], family, pipelined=True)
    exponent, part_bits = circuit.shift(scaled, -stage.shift), stage.table.size.bit_length() - 1
    entry = _look_up(circuit, circuit.wrap(exponent, part_bits), stage.table)
    whole = circuit.clamp(circuit.shift(exponent, -part_bits), 0, stage.weight_bits)
    weight = circuit.shift(entry, stage.guard)
    for k in range(circuit[whole].width):
        weight = circuit.select(circuit.bits(whole, k), circuit.shift(weight, -(1 << k)), weight)
    return weight


def _share(circuit: Circuit, weight: int, total: int, bits: int) -> int:
    """Long division, with one more bit than is kept, for the rounding."""
    rest, quotient = weight, circuit.constant(0)
    for _ in range(bits + 2):
        less = circuit.subtract(rest, total)
        fits = circuit.reaches(less, 0)
        quotient = circuit.add(fits, quotient, 1)
        rest = circuit.shift(circuit.select(fits, less, rest, within=(0, circuit[total].high)), 1)
    return circuit.clamp(circuit.shift(circuit.offset(quotient, 1), -1), 0, (1 << bits) - 1)


def _softmax(circuit: Circuit, codes: Sequence[int], stage: Softmax, family: Family) -> list[int]:
    top, index = _largest(circuit, codes)
    weights = [_weight(circuit, a, top, stage, family) for a in codes]
    total = tree(weights, circuit.add)
    shares = [_share(circuit, weight, total, stage.bits) for weight in weights]
    return shares + [index] * stage.with_class
