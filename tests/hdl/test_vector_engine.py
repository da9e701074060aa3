# amaranth: UnusedElaboratable=no
import re
from concurrent.futures import Future

import numpy as np
import pytest
from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFO

from macsim import MacsimError
from macsim.cycle import Traffic, run_vector
from macsim.cycle.traffic import S_READY, S_VALID
from macsim.flow.designs import design_for
from macsim.flow.progress import silent
from macsim.flow.simulators import ICARUS
from macsim.flow.vectors import Answers
from macsim.hdl import VectorEngine
from macsim.network import golden
from tests.hdl.simulation import on_port, simulate
from tests.networks import Chain, network, rows_for


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("relu", "vector:5"),
        ("mixed", "vector:4x3"),
        ("saturating", "vector:3"),
        ("bipolar", "vector:16x2"),
    ],
)
def test_accumulators_equal_the_cycle_model_on_every_clock(rng, name, arch):
    engine = VectorEngine(network(name), arch)
    schedule, format = engine.schedule, engine.schedule.network.input.format
    codes = rows_for(schedule.network, 4)
    resets = tuple(rng.integers(0, 3 * engine.latency, 6).tolist())
    traffic = Traffic.random(1, engine.latency, resets)
    run = run_vector(schedule, codes, traffic, pins=True, trace=range(10**4))
    beats, trace = schedule.beats(codes).tolist(), run.trace

    async def testbench(context, reset):
        sent = 0
        for clock, pins in enumerate(run.pins.tolist()):
            context.set(reset, int(trace["rst"][clock]))
            context.set(engine.i.valid, int(trace["s_axis_tvalid"][clock]))
            context.set(engine.o.ready, int(trace["m_axis_tready"][clock]))
            context.set(engine.i.payload, [on_port(c, format) for c in beats[sent % len(beats)]])
            for lane, acc in enumerate(engine.accumulators):
                assert context.get(acc) == trace[f"lane{lane}_acc"][clock], (clock, lane)
            assert context.get(engine.i.ready) == trace["s_axis_tready"][clock], clock
            assert context.get(engine.o.valid) == trace["m_axis_tvalid"][clock], clock
            sent += pins & (S_VALID | S_READY) == S_VALID | S_READY
            sent *= not trace["rst"][clock]
            await context.tick()

    simulate(engine, testbench)


def test_it_connects_to_amaranths_streams_and_keeps_its_latency():
    net = network("relu")
    engine, [row] = VectorEngine(net, "vector:4"), rows_for(net)[2:3].tolist()
    m = Module()
    m.submodules.engine = engine
    m.submodules.fifo = fifo = SyncFIFO(width=8, depth=4)
    wiring.connect(m, fifo.r_stream, engine.i)

    async def testbench(context, reset):
        context.set(engine.o.ready, 1)
        waiting, outputs, clocks = list(row), [], 0
        while len(outputs) < net.outputs:
            context.set(fifo.w_en, bool(waiting))
            context.set(fifo.w_data, waiting.pop(0) if waiting else 0)
            clocks += bool(clocks or context.get(engine.i.valid))
            if context.get(engine.o.valid):
                outputs.append(context.get(engine.o.payload.code))
            await context.tick()
        assert np.array_equal([outputs], golden.run(net, [row]))
        assert clocks == engine.latency

    simulate(m, testbench)


def test_too_many_multipliers_are_refused():
    with pytest.raises(MacsimError, match="8,192 multipliers"):
        VectorEngine(network("relu"), "vector:128x64")


@pytest.mark.parametrize("arch", ["vector:2", "systolic:2x2:is", "systolic:2x2:os"])
def test_weights_in_several_widths_and_banks(tool, arch):
    tool("iverilog")
    chain = Chain(1, 70, "u2.0").dense(36, "s8.0").thresholds("u2.0").dense(24, "bipolar")
    design = design_for(chain.thresholds("u2.0").dense(3, "s8.0").network(), arch, "macsim_top")
    memories = design.top.engine.memories.weights.memories
    assert len(memories) > 1
    assert len(memories[0].banks()) > 1
    answers = Answers.of(design.network, rows_for(design.network, 3), golden.apply)
    assert ICARUS.run(design, design.vectors(answers)[0], silent) == (0, "")


@pytest.mark.parametrize(
    "arch", ["vector:2", "vector:16x2", "systolic:2x2:os", "systolic:2x3:ws", "systolic:3x2:is"]
)
def test_no_word_is_needed_on_the_clock_that_writes_it(tool, arch):
    """Block RAM gives anything on that clock, so here it gives X."""
    tool("iverilog")
    chain = Chain(1, 5, "u4.0").dense(3, "s4.0").thresholds("u2.0").dense(4, "s4.0")
    design = design_for(chain.thresholds("u2.0").dense(2).network(), arch, "macsim_top")

    def spoil(module):
        def read(found):
            text, data, memory, address = found.groups()
            writes = re.findall(rf"if \((.*)\)\n +{memory}\[(.*?)\](?:\[\d+:\d+\])? <=", module[0])
            assert writes, memory
            clash = " || ".join(f"({enable}) && {place} == {address}" for enable, place in writes)
            return f"{data} <= {clash} ? 'bx : {text};"

        return re.sub(r"(?=\S+ <= (\S+);)(\S+) <= (\w+_ram)\[(.*)\];", read, module[0])

    verilog = re.sub(r"(?ms)^module .*?^endmodule", spoil, design.verilog.result())
    assert verilog.count("'bx :") == verilog.count("no_rw_check") > 1
    design.verilog = Future()
    design.verilog.set_result(verilog)
    answers = Answers.of(design.network, rows_for(design.network, 40), golden.apply)
    assert ICARUS.run(design, design.vectors(answers)[0], silent) == (0, "")
