import itertools

import numpy as np
import pytest

from macsim import Encoding, Mac, MacsimError
from macsim.arch import VectorSchedule
from macsim.arch.defects import Defects, Fault
from macsim.cycle import Traffic, run_vector
from macsim.hdl import VectorEngine
from macsim.hdl import mac as hdl_mac
from macsim.network import IntegerNetwork, MacStage, golden
from tests.hdl.simulation import on_port, simulate
from tests.networks import CHAINS, Chain, network, rows_for


def some_faults(rng, schedule, count, names=("x", "w", "product", "acc")):
    registers, arch = Defects().registers(schedule.datapath), schedule.arch
    faults = {}
    for name in rng.choice(names, count).tolist():
        row = 0 if name == "acc" else rng.integers(arch.width)
        where = row, rng.integers(arch.lanes), name, rng.integers(registers[name].bits)
        faults[where] = Fault(*where, rng.integers(2))
    return list(faults.values())


def by_hand(schedule, rows, multiply, faults):
    """One layer, bit by bit. A row's last beat repeats its last code, against zero weights."""
    dense, arch, path = schedule.layers[0].dense, schedule.arch, schedule.datapath
    sizes = {
        "x": (path.x.bits, path.x.signed),
        "w": (path.w.bits, path.w.signed),
        "product": (path.x.bits + path.w.bits, True),
        "acc": (path.acc.bits, path.acc.signed),
    }

    def held(code, *where):
        count, signed = sizes[where[-1]]
        bits = [code >> bit & 1 for bit in range(count)]
        for fault in faults:
            if (fault.row, fault.column, fault.register) == where:
                bits[fault.bit] = fault.value
        return sum(bit << n for n, bit in enumerate(bits)) - (signed * bits[-1] << count)

    def neuron(row, lane, weights, acc):
        for start in range(0, len(row), arch.width):
            for k, i in enumerate(range(start, start + arch.width)):
                x, w = (row[i], weights[i]) if i < len(row) else (row[-1], 0)
                product = multiply(held(x, k, lane, "x"), held(w, k, lane, "w"))
                acc += held(product, k, lane, "product")
            acc = held(acc, 0, lane, "acc")
        return acc

    neurons = list(enumerate(zip(dense.weights.T.tolist(), dense.bias.tolist(), strict=True)))
    return [[neuron(row, n % arch.lanes, *own) for n, own in neurons] for row in rows.tolist()]


def sloppy(x, w):
    """Not even zero times anything is zero."""
    return (x * w & ~7) + (x & 3) + 1


@pytest.mark.parametrize("seed", range(24))
def test_a_layer_equals_a_plain_model(seed):
    rng = np.random.default_rng(seed)
    chain = Chain(seed, int(rng.integers(1, 14)), rng.choice(["u8.0", "s5.0"]))
    net = chain.dense(int(rng.integers(1, 25)), "s6.0").network()
    schedule = VectorSchedule(net, f"vector:{rng.integers(1, 20)}x{rng.integers(1, 5)}")
    faults, rows = some_faults(rng, schedule, seed % 8 * 3), rows_for(net, 5)
    multiply = sloppy if seed % 2 or not faults else None
    traffic = Traffic.random(seed, schedule.latency)
    run = run_vector(schedule, rows, traffic, defects=Defects.of(multiply, faults))
    assert run.codes.tolist() == by_hand(schedule, rows, multiply or int.__mul__, faults)


def test_a_worked_fault():
    stage = MacStage([[2, 1], [-1, 1], [4, 1]], [10, 0], Mac("s4.0", "s4.0"))
    schedule = VectorSchedule(IntegerNetwork(Encoding("s4.0", channels=3), [stage]), "vector:2")
    outputs = {
        fault: run_vector(schedule, [[3, 5, -2]], defects=Defects.of(faults=fault)).codes.tolist()
        for fault in ("0,0:w:0=1", "0,1:x:3=0", "0,1:product:0=0", "0,1:acc:0=0")
    }
    assert outputs == {
        "0,0:w:0=1": [[10 + 9 - 5 - 10, 6]],
        "0,1:x:3=0": [[3, 3 + 5 + 6]],
        "0,1:product:0=0": [[3, 2 + 4 - 2]],
        "0,1:acc:0=0": [[3, 4]],
    }


@pytest.mark.parametrize("name", sorted(set(CHAINS) - {"wide", "smooth", "mixed"}))
def test_an_exact_multiplier_changes_nothing(name):
    schedule = VectorSchedule(network(name), "vector:3")
    rows = rows_for(schedule.network)
    run = run_vector(schedule, rows, defects=Defects.of(np.multiply))
    assert np.array_equal(run.codes, golden.run(schedule.network, rows))
    assert run.timing == schedule.timing(len(rows))


def test_an_exact_unsigned_table_serves_signed_weights():
    schedule = VectorSchedule(network("relu"), "vector:4x3")
    rows, table = rows_for(schedule.network), np.outer(range(256), range(256))
    run = run_vector(schedule, rows, defects=Defects.of(table))
    assert np.array_equal(run.codes, golden.run(schedule.network, rows))


def test_a_table_that_does_not_fit_names_the_layer():
    schedule = VectorSchedule(network("relu"), "vector:4")
    defects = Defects.of(np.outer(range(-128, 128), range(-128, 128)))
    with pytest.raises(MacsimError, match=r"'dense0' multiplies u8.0 inputs .* --layer all=7:8"):
        run_vector(schedule, rows_for(schedule.network), defects=defects)


def force_bits(monkeypatch, schedule, faults):
    """Tie bits of the Amaranth design's weight, product and accumulator registers."""

    def forced(value, chosen):
        for fault in chosen:
            value = value | 1 << fault.bit if fault.value else value & ~(1 << fault.bit)
        return value

    def register(m, value, name, shape=None):
        chosen = [f for f in faults if name == f"lane{f.column}_{f.register}{f.row}"]
        return real_register(m, forced(value, chosen), name, shape or value.shape())

    # Each lane chooses a rule for each product, if any is rounded, and last of all for its sum.
    calls, each = itertools.count(1), 1 + schedule.datapath.rescales * schedule.arch.width

    def choose(index, options):
        done, rest = divmod(next(calls), each)
        chosen = [f for f in faults if (f.register, f.column + 1, 0) == ("acc", done, rest)]
        return forced(real_choose(index, options), chosen)

    real_register, real_choose = hdl_mac.register, hdl_mac.choose
    # The modelled unit keeps the bits that no true product needs, which the Verilog drops.
    monkeypatch.setattr(hdl_mac, "shape_holding", lambda span: None)
    monkeypatch.setattr(hdl_mac, "register", register)
    monkeypatch.setattr(hdl_mac, "choose", choose)


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("relu", "vector:5x4"),
        ("mixed", "vector:4x3"),
        ("saturating", "vector:3"),
        ("back_to_back", "vector:2x2"),
        ("tables", "vector:3"),
        ("wide", "vector:2"),
    ],
)
def test_the_hardware_with_bits_tied_gives_the_same_outputs(monkeypatch, rng, name, arch):
    engine = VectorEngine(network(name), arch)
    schedule, format = engine.schedule, engine.schedule.network.input.format
    faults = some_faults(rng, schedule, 6, ("w", "product"))
    # The first reaches the padding, and the second takes sums out of their layers' ranges.
    faults += [Fault(schedule.arch.width - 1, 0, "w", 1, 1)]
    faults += [Fault(0, 1, "acc", schedule.datapath.acc.bits - 2, 1)]
    faults = list({(f.row, f.column, f.register, f.bit): f for f in faults}.values())
    rows = rows_for(schedule.network, 4)
    run = run_vector(schedule, rows, defects=Defects.of(faults=faults))
    force_bits(monkeypatch, schedule, faults)
    beats, outputs = schedule.beats(rows).tolist(), []

    async def testbench(context, reset):
        context.set(engine.o.ready, 1)
        for _ in range(run.timing.cycles):
            context.set(engine.i.valid, bool(beats))
            if beats and context.get(engine.i.ready):
                context.set(engine.i.payload, [on_port(code, format) for code in beats.pop(0)])
            if context.get(engine.o.valid):
                outputs.append(context.get(engine.o.payload.code))
            await context.tick()

    simulate(engine, testbench)
    assert outputs == run.codes.ravel().tolist()
    assert not np.array_equal(run.codes, golden.run(schedule.network, rows))
