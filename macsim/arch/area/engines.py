"""The vector and systolic engines, part by part, as `macsim.hdl` builds them."""

import itertools
from collections import defaultdict
from typing import TypeAlias

from macsim.arch.area.bill import Bill, index_bits
from macsim.arch.area.dsps import blocks_for
from macsim.arch.area.memories import banked_rom, loaded, ram, rom
from macsim.arch.area.multipliers import SELECTED_BITS, product
from macsim.arch.area.output import output_unit, reducer
from macsim.arch.area.walks import rereading, walker
from macsim.arch.contents import Span
from macsim.arch.datapath import Datapath, covering
from macsim.arch.devices import Device
from macsim.arch.loading import Memories
from macsim.arch.systolic_cell import CellPlan
from macsim.arch.systolic_engine import SystolicSchedule
from macsim.arch.vector import VectorSchedule

Parts: TypeAlias = dict[str, Bill]


def _rules(bill: Bill, datapath: Datapath, term: int, products: int, sums: int) -> None:
    """What rounding each product, and limiting each sum, adds."""
    shifts = {(rule.shift, rule.rounding) for rule in datapath.rules}
    if datapath.rescales:
        kept = max(term - min(shifts)[0], 1)
        for shift, rounding in shifts:
            if shift > 0 and rounding != "floor":
                bill.adder(term, products, held=False)
        bill.add("gates" if len(shifts) > 1 else "lone", products * kept, products * kept)
    limits = {(rule.limit, rule.overflow) for rule in datapath.rules if rule.saturates}
    bill.add("gates", sums * (datapath.acc.bits + 3) * len(limits))
    bill.path(1 + 2 * len(limits), datapath.acc.bits)


def _hidden_bits(schedule: VectorSchedule | SystolicSchedule) -> int:
    hidden = [layer.formats[-1] for layer in schedule.layers[:-1]]
    return covering(hidden).bits if hidden else 0


def _has_maps(schedule: VectorSchedule | SystolicSchedule) -> bool:
    return any(layer.dense.patches for layer in schedule.layers)


def _live_lanes(schedule: VectorSchedule, device: Device, bits: int) -> int:
    """A lane that never gets a neuron has only zeros, so it goes, unless it has DSP blocks."""
    narrow, wide = sorted((schedule.datapath.x.bits, schedule.datapath.w.bits))
    each = blocks_for(wide, narrow, bits, device.family) * (narrow > SELECTED_BITS)
    served = device.resources.dsps // (each * schedule.arch.width) if each else 0
    lanes = schedule.arch.lanes
    idle = max(lanes - max(walk.filters for walk in schedule.walks), 0)
    return lanes - round(idle * max(1 - served / lanes, 0))


def _vector(
    parts: Parts, schedule: VectorSchedule, weights: float, biases: float, loadable: bool
) -> None:
    datapath, plans, arch = schedule.datapath, schedule.plans, schedule.arch
    x, w, acc = datapath.x.bits, datapath.w.bits, datapath.acc.bits
    buffers, control = parts["buffers"], parts["control"]
    ram(buffers, schedule.input_words, arch.width * schedule.network.input.format.bits)
    if schedule.whole_rows:
        buffers.counters(schedule.input_beats, 2**5)
    else:
        buffers.counters(*[schedule.input_words] * 3, 8)
    if hidden := _hidden_bits(schedule):
        ram(buffers, schedule.activation_words, arch.width * hidden, arch.width)
        buffers.counters(schedule.activation_words)
        buffers.add("gates", 2 * arch.width, arch.width)
    buffers.add("gates" if hidden else "lone", arch.width * x, arch.width * x)
    control.counters(max(max(plan.lead, plan.gap) for plan in plans) + 1, arch.lanes, 2**9)
    if _has_maps(schedule):
        words = max(schedule.activation_words, schedule.input_beats * schedule.whole_rows)
        walker(parts["addresses"], schedule.walks, words, arch.width)
        narrow = {walk.take for walk in schedule.walks} - {arch.width}
        buffers.add("selectors", x * sum(arch.width - take for take in narrow))
        buffers.add("gates", x * arch.width * any(walk.fills for walk in schedule.walks))
    else:
        beats, folds = max(plan.beats for plan in plans), max(plan.folds for plan in plans)
        control.counters(beats, folds, schedule.activation_words, len(plans))
    control.registers(5 + index_bits(len(plans)), datapath.latency)

    terms = Span.covering(Span(*one.dense.mac.product_range) for one in schedule.layers)
    terms = Span.covering([terms, Span(0, 0)])
    lanes = arch.lanes if loadable else _live_lanes(schedule, control.device, terms.bits)
    operands = round(w * min(weights * arch.lanes / lanes, 1))
    product(parts["multipliers"], x, w, terms.bits, lanes * arch.width, operands)
    sums, count = parts["accumulators"], arch.width
    for level in range((arch.width - 1).bit_length()):
        bits = terms.times(Span(0, 2 << level)).bits
        sums.adder(bits, lanes * (count // 2))
        sums.registers(lanes * (count % 2) * (bits - 1))
        count -= count // 2
    _rules(sums, datapath, terms.bits, lanes * arch.width, lanes)
    sums.adder(acc, lanes)
    sums.add("gates", lanes * acc)
    sums.registers(arch.lanes * acc * biases * (len(schedule.biases) > 32))
    sums.add("gates", (lanes - 1) * acc, (lanes - 1) * acc)
    sums.registers(acc)


def _array(parts: Parts, schedule: SystolicSchedule, biases: float) -> None:
    arch, datapath = schedule.arch, schedule.datapath
    rows, columns, cells = arch.rows, arch.columns, arch.multipliers
    plan, acc, late = CellPlan(arch, datapath), datapath.acc.bits, schedule.array.stages
    left, top = (plan.operands[name].bits for name in (plan.left, plan.top))
    grid, sums, edges = parts["operands"], parts["accumulators"], parts["array edges"]
    keeps, bias = schedule.array.keeps_sums, acc * biases

    product(parts["multipliers"], left, top, plan.product.bits, cells, 0 if keeps else top)
    grid.registers(cells * plan.product.bits * (arch.pipeline - 1))
    grid.registers(cells * (left + 1))
    _rules(sums, datapath, plan.product.bits, cells, cells)
    if keeps:
        grid.registers(cells * top)
        sums.registers(bias * columns * rows)
        sums.adder(acc, cells, held=False)
        sums.add("gates", (2 * cells - rows) * acc, cells * acc)
        sums.registers(acc * (2 * cells - rows))
    else:
        grid.registers(top * (2 * cells - columns))
        sums.add("rows", cells * acc, cells * acc)
    # Flags with equal delays share their registers.
    edges.registers(2 + index_bits(rows + 1), rows + late)
    edges.registers(3, rows + columns + late)
    for count, bits in ((rows, left), (columns, top)):
        edges.add("gates", count + bits)
        edges.registers((count - 1) * bits)
        for k in range(2, count):
            edges.registers(bits, k - 1)
    for column in range(columns - 1 if arch.dataflow == "is" else 0, columns):
        edges.registers(bias)  # A reset serves to make it zero.
        edges.registers(bias, max(late + column - keeps, 0))
    for k in range(1, schedule.array.outputs):
        edges.registers(acc, k)
    if schedule.partial_sums and not keeps:
        ram(edges, schedule.partial_sums, acc, copies=columns)
        edges.add("gates", columns * acc)
        edges.counters(schedule.partial_sums)
        edges.registers(index_bits(schedule.partial_sums) + 2, schedule.array.latency)


def _systolic(parts: Parts, schedule: SystolicSchedule, biases: float) -> None:
    _array(parts, schedule, biases)
    arch, plans, flow, lanes = schedule.arch, schedule.plans, schedule.flow, schedule.batch
    x, acc = schedule.datapath.x.bits, schedule.datapath.acc.bits
    buffers, control = parts["buffers"], parts["control"]
    result = covering(schedule.layers[-1].formats[-1:]).bits
    ram(buffers, 2 * flow.beats, schedule.network.input.format.bits, copies=lanes)
    ram(buffers, 2 * flow.results, result, copies=lanes)
    if hidden := _hidden_bits(schedule):
        ram(buffers, schedule.activation_words, hidden, copies=lanes)
    buffers.add("gates", lanes * (x + 5), lanes * 3)
    buffers.add("selectors", (lanes - 1) * result)

    neurons = max(plan.neurons for plan in plans)
    read = max(schedule.activation_words, 2 * flow.beats)
    write = max(schedule.activation_words, 2 * flow.results)
    control.counters(flow.beats, flow.results, *[lanes + 1] * 7, *[2 * lanes + 1] * 2, 2**16)
    control.counters(
        max(max(plan.period, plan.last_period) for plan in plans),
        max(plan.folds for plan in plans),
        max(plan.passes for plan in plans),
        max(plan.sweeps for plan in plans),
        max(plan.outputs for plan in plans),
        *(neurons, len(plans), len(plans), schedule.burst),
    )
    if _has_maps(schedule):
        walker(parts["addresses"], schedule.walks, read, 1)
        if any(walk.fills for walk in schedule.walks):
            buffers.add("gates", lanes * x / 2)
            control.registers(schedule.skew * (lanes - 1))
    else:
        control.counters(max(plan.folds * plan.inputs for plan in plans) + 1)
    for count in (read, read, write, write):
        control.adder(index_bits(count), held=False)
    control.add("comparators", 3 * index_bits(max(plan.period for plan in plans)))
    control.registers(4 + index_bits(arch.rows + 1), schedule.array.lead + 1)
    if schedule.skew:
        control.registers((lanes - 1) * (index_bits(read) + index_bits(write) + 9))
        buffers.registers(lanes * x * arch.rows)
        buffers.add("selectors", (lanes - 1) * x * arch.rows)
        drains = lanes * (arch.columns - 1) * acc
        parts["array edges"].add("gates", drains, drains)
        parts["array edges"].registers(acc)


def engine_parts(
    schedule: VectorSchedule | SystolicSchedule, device: Device, loadable: bool
) -> Parts:
    parts: Parts = defaultdict(lambda: Bill(device))
    memories, reduction = Memories.of(schedule, loadable), schedule.reduction
    head, weights = type(reduction).__name__.lower(), memories.weights.memories
    homes = {one.name: "weights" for one in weights}
    homes |= {"biases": "biases", "softmax": head, "fills": "addresses"}
    stored = [(parts[homes.get(one.name, "output stage")], one) for one in memories.all]
    if loadable:
        loaded(stored, device)
    shares = {
        one.name: 1.0 if loadable else (banked_rom if one.name in homes else rom)(bill, one)
        for bill, one in stored
    }
    parts["weights"].counters(*(one.depth for one in weights))
    for one in weights[1:]:
        parts["weights"].add("selectors", len(one.fields) * schedule.datapath.w.bits)
    parts["biases"].counters(memories.biases.depth if shares["biases"] else 0)
    for home, one in enumerate(weights):
        own = itertools.compress(schedule.walks, (k == home for k in memories.weights.homes))
        rereading(parts["weights"], list(own), one.depth)
    if shares["biases"]:
        rereading(parts["biases"], schedule.walks, memories.biases.depth)

    if isinstance(schedule, VectorSchedule):
        share = max(shares[one.name] for one in weights)
        _vector(parts, schedule, share, shares["biases"], loadable)
        skew = 0
    else:
        _systolic(parts, schedule, shares["biases"])
        skew = schedule.skew
    for unit, table in zip(schedule.units, memories.units, strict=True):
        share = shares.get(table.name, 0)
        output_unit(parts["output stage"], unit, table, share, schedule.batch, skew)
    if reduction:
        scores = covering(schedule.layers[-1].formats[-1:])
        reducer(parts[head], reduction, scores.bits, memories.head)
    skid = schedule.network.output.format.bits + 2
    parts["buffers"].add("gates", skid)
    parts["buffers"].registers(skid)
    if loadable:
        place = [max(one.depth for one in memories.all), max(m.word_bytes for m in memories.all)]
        rows = 3 * schedule.latency + 4 * schedule.batch
        parts["loader"].counters(*place, len(memories.all), schedule.input_beats, rows, 2**8)
        parts["loader"].registers(8 + sum(map(index_bits, place)) + len(memories.all))
    return parts
