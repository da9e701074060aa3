"""The output stage and the reductions, as `macsim.hdl.output` and `macsim.hdl.reduction` hold."""

from collections.abc import Sequence

from macsim.arch.area.bill import Bill, index_bits
from macsim.arch.area.memories import ram, rom
from macsim.arch.area.multipliers import long_product, multiplier
from macsim.arch.contents import Columns, Span
from macsim.arch.datapath import covering
from macsim.arch.output import Unit, table_latency
from macsim.network import Pool, Reduction, Requantize, Softmax, Table, Thresholds, Transpose


def _varying(span: Span) -> int:
    """The bits that a column of parameters takes."""
    return span.bits * (span.low != span.high)


def _shifter(bill: Bill, given: int, kept: int, reach: int) -> None:
    """The low `kept` bits of `given`, shifted right by up to `reach`, into a register."""
    levels = range(reach.bit_length())
    bill.add("shifters", sum(min(kept + (1 << level) - 1, given) for level in levels), kept)
    bill.add("lone", kept * (not reach))
    bill.path(len(levels))


def _requantize(lane: Bill, shared: Bill, unit: Unit, table: Columns, share: float) -> None:
    spans, x = table.spans, unit.format
    slopes = Span.covering(span for key, span in spans.items() if key.endswith("slope"))
    products = Span(x.min, x.max).times(slopes)
    shifts, zeros, low, high = (spans[key] for key in ("shift", "zero_point", "low", "high"))
    if "negative_slope" in spans:
        lane.add("gates", slopes.bits, slopes.bits)
    else:
        shared.registers(_varying(slopes))
    long_product(lane, x.bits, slopes, products.bits)

    whole, reach = products.bits + (not products.signed), shifts.high - shifts.low
    ends = Span(min(low.low - zeros.high, -1), high.high - zeros.low)
    bits, output = min(ends.bits, max(whole - shifts.low, 1)), Span(low.low, high.high).bits
    shared.registers(_varying(shifts) * share, 2)
    shared.add("gates", reach + reach.bit_length(), reach + reach.bit_length())
    _shifter(lane, whole + 1 - shifts.low, bits + 1, reach)
    lane.add("gates", shifts.low / 3 + reach + max(whole - bits - shifts.low, 0) * 2 / 3 + 4, 3)

    shared.registers(share * sum(map(_varying, (zeros, low, high))), 4)
    for end in (low, high):
        if _varying(zeros):
            shared.adder(ends.bits)
        if _varying(zeros) or _varying(end):
            lane.comparator(ends.bits, inverts=end is low)
        else:
            lane.add("gates", bits / 3)
    lane.adder(output, held=False)
    lane.add("gates", output * (1 + bool(_varying(low) or _varying(high))))
    lane.path(3, ends.bits)


def _thresholds(lane: Bill, shared: Bill, unit: Unit, table: Columns, share: float) -> None:
    for span in table.spans.values():
        shared.registers(share * _varying(span))
        if _varying(span):
            lane.comparator(max(unit.format.bits, span.bits), inverts=False)
            lane.add("flip_flops", 1)
        else:
            lane.add("gates", unit.format.bits / 3, 1)
    lane.inverters(unit.format.bits * bool(table.stored))
    lane.add("gates", len(table.spans) * 2 / 3)
    lane.path(1, unit.format.bits)


def look_up(bill: Bill, tables: Sequence[Table], given: int) -> None:
    """The polynomial of one of `tables`, at a code of `given` bits."""
    alike = {(one.coefficients.tobytes(), one.shift, one.output.format): one for one in tables}
    tables = list(alike.values())
    degree, shift = max(one.degree for one in tables), max(one.shift for one in tables)
    rows = [row + [0] * (degree - t.degree) for t in tables for row in t.coefficients.tolist()]
    columns = Columns.exact("", {str(k): [row[k] for row in rows] for k in range(degree + 1)})
    if contents := columns.contents:
        rom(bill, contents)
    position = index_bits(max(one.size for one in tables))
    bill.add("gates", position * len(tables) + given / 3, position * bool(given))
    widths = [span.bits for span in columns.spans.values()]
    total = widths[degree]
    for done in range(1, degree + 1):
        bill.registers(shift, min(done, 2))
        multiplier(bill, total, shift, total + shift)
        bill.registers(widths[degree - done], 2 * done - 1)
        total = max(total + shift, widths[degree - done] + shift * done) + 1
        bill.adder(total - shift * done)
        bill.registers(shift * done * (done < degree))
    bill.add("gates", sum(one.output.format.bits + 3 for one in tables))


def _pool(bill: Bill, unit: Unit, lanes: int, skew: int) -> None:
    pools = [stage for stage in unit.used if isinstance(stage, Pool)]
    windows, kinds = [pool.patches for pool in pools], {pool.reduce for pool in pools}
    bits = covering([unit.format, *(pool.output.format for pool in pools)]).bits
    channels, padded = [w.channels for w in windows], any(w.padded for w in windows)
    place = index_bits(max(channels))
    bill.counters(max(channels), *(max(w.span[k] for w in windows) for k in range(2)))
    for k in range(2 * padded):
        reach = max(w.size[k] + w.padding[k] + w.padding[k + 2] for w in windows)
        bill.counters(reach)
        bill.adder(index_bits(reach))
        bill.comparator(index_bits(reach))
    bill.registers(place + 4 + (len(unit.stages) - 1).bit_length(), 3 + skew * (lanes - 1))

    lane = bill.empty()
    ram(lane, max(channels), bits)
    lane.registers(unit.input.bits, 2)
    lane.registers(bits)
    lane.add("gates", bits * (padded + (min(channels) <= 2) + (min(channels) == 1)))
    if "max" in kinds:
        lane.comparator(bits)
    if "sum" in kinds:
        lane.adder(bits, held=False)
    lane.add("gates", bits * len(kinds), bits)
    lane.registers(max(unit.output.bits - bits, 0))
    lane.path(2 + (min(channels) == 1), bits)
    bill.include(lane, lanes)


def output_unit(
    bill: Bill, unit: Unit, table: Columns, share: float, lanes: int, skew: int
) -> None:
    """`unit` for each of `lanes` lanes, each `skew` clocks behind the one before.

    Only a `share` of the parameters' bits need registers. The others are constant, or copies.
    """
    if unit.kind is Pool:
        _pool(bill, unit, lanes, skew)
        return
    lane, shared = bill.empty(), bill.empty()
    if contents := table.contents:
        bill.counters(contents.depth, 2)
        bill.add("gates", 3 * index_bits(contents.depth) * unit.repeats)
        # The lanes' delays of a parameter are all taps of one line.
        bill.registers(share * contents.width * skew * (lanes - 1))
    lane.registers(unit.format.bits * (unit.kind is not Table))
    if unit.kind is Requantize:
        _requantize(lane, shared, unit, table, share)
    elif unit.kind is Thresholds:
        _thresholds(lane, shared, unit, table, share)
    else:
        tables = [stage for stage in unit.used if isinstance(stage, Table)]
        look_up(lane, tables, unit.format.bits)
    lane.add("flip_flops", unit.output.bits)
    if passing := [f for f, stage in zip(unit.takes, unit.stages, strict=True) if stage is None]:
        bits = covering(passing).bits
        lane.registers(bits if unit.kind is Table else max(bits - unit.format.bits, 0))
        lane.registers(bits, unit.latency - 2)
        lane.add("gates", unit.output.bits)
    bill.registers(2 + (len(unit.stages) - 1).bit_length(), unit.latency)
    bill.include(lane, lanes)
    bill.include(shared, 1)
    if skew:
        for kind in ("gates", "adders"):
            bill.add(kind, (count := shared.counts[kind] * (lanes - 1)), count * 2 / 3)


def _softmax(bill: Bill, stage: Softmax, bits: int, scale: Columns) -> None:
    weight, place = stage.weight_bits, index_bits(stage.inputs)
    total, clocks = weight + place, table_latency(stage.table.degree)
    bill.counters(*[stage.inputs] * 3)
    ram(bill, stage.inputs, bits)
    ram(bill, stage.inputs, weight)
    bill.registers(bits + total)
    bill.registers(2, clocks + stage.bits + 9)
    if stage.with_class:
        bill.registers(place, clocks + stage.bits + 12)

    furthest, slope, shift = (scale.spans[key] for key in ("furthest", "multiplier", "shift"))
    distance, scaled = furthest.bits, furthest.bits + slope.bits
    bill.registers(sum(map(_varying, scale.spans.values())))
    bill.adder(bits + 1, held=False)
    if _varying(furthest):
        bill.comparator(bits)
    else:
        bill.add("gates", bits / 3)
    bill.add("gates", distance, distance)
    if _varying(slope) or slope.low.bit_count() > 1:
        multiplier(bill, distance, slope.bits, scaled)
    bill.add("shifters", scaled * _varying(shift))
    bill.adder(max(scaled - shift.low, 0) + 1)
    look_up(bill, [stage.table], 0)
    bill.add("flip_flops", stage.table.output.format.bits)
    bill.registers(weight.bit_length(), clocks)
    _shifter(bill, weight, weight, weight)
    bill.adder(total)
    bill.add("gates", total)

    for bit in range(stage.bits + 2):
        bill.registers(bit + 1)
        if bit <= stage.bits:  # The subtraction's own carry is the comparison.
            bill.adder(total + 1, held=False)
            bill.add("gates", total, total)
            bill.registers(total)
    bill.comparator(total + 1)
    bill.adder(stage.bits + 2, held=False)
    bill.add("gates", stage.bits, stage.bits)
    bill.path(2, total)


def reducer(bill: Bill, stage: Reduction, bits: int, scale: Columns) -> None:
    """An argmax, a softmax or a transpose of codes of `bits` bits."""
    if isinstance(stage, Transpose):
        ram(bill, 2 * stage.inputs, bits)
        bill.counters(*[2 * stage.inputs] * 2, stage.inputs // stage.channels, stage.channels, 2**5)
        return
    bill.counters(stage.inputs)
    bill.comparator(bits)
    bill.registers(bits + index_bits(stage.inputs) + 1)
    bill.path(3, bits)
    if isinstance(stage, Softmax):
        _softmax(bill, stage, bits, scale)
