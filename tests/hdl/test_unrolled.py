# amaranth: UnusedElaboratable=no
"""Unrolled networks as components."""

import numpy as np
import pytest
from amaranth.hdl import Fragment

import macsim as ms
from macsim.cycle import Traffic, run_engine
from macsim.hdl import UnrolledEngine, UnrolledLogic
from macsim.network import golden
from tests.hdl.simulation import simulate
from tests.networks import network, rows_for


def test_a_row_every_clock_after_the_latency():
    net = network("back_to_back")
    engine, codes, seen = UnrolledEngine(net, "unrolled:4"), rows_for(net, 9), {}

    async def testbench(context, reset):
        context.set(engine.o.ready, 1)
        for clock in range(20):
            context.set(engine.i.valid, clock < len(codes))
            context.set(engine.i.payload, codes[clock % len(codes)].tolist())
            assert context.get(engine.i.ready)
            if context.get(engine.o.valid):
                seen[clock + 1] = list(context.get(engine.o.payload.code))
            await context.tick()

    simulate(engine, testbench)
    assert list(seen) == list(range(engine.latency, engine.latency + len(codes)))
    assert np.array_equal(list(seen.values()), golden.run(net, codes))


def test_every_register_is_the_cycle_models_on_every_clock():
    net = network("back_to_back")
    engine = UnrolledEngine(net, "unrolled:3")
    traffic = Traffic.random(0, 4, resets=(9,))
    trace = run_engine(engine.schedule, rows_for(net), traffic, trace=range(30)).trace
    fragment = Fragment.get(engine, None)
    statements = fragment.find_subfragment("pipeline").statements["sync"]
    registers = list(statements._lhs_signals())
    names = [one.name.removesuffix("_not") for one in registers]
    assert set(names) == {name for name in trace.signals if "_stage" in name}

    async def testbench(context, reset):
        for clock in trace.clocks:
            context.set(engine.i.payload, [int(trace[f"x{k}"][clock]) for k in range(net.inputs)])
            context.set(engine.i.valid, int(trace["s_axis_tvalid"][clock]))
            context.set(engine.o.ready, int(trace["m_axis_tready"][clock]))
            context.set(reset, int(trace["rst"][clock]))
            # A complemented register also starts at zero, so the first values must pass through.
            if trace["s_axis_tready"][:clock].sum() >= engine.schedule.stages:
                held = [context.get(~one if "_not" in one.name else one) for one in registers]
                assert held == [trace[name][clock] for name in names], clock
            await context.tick()

    simulate(fragment, testbench)


@pytest.mark.parametrize(
    ("component", "arch", "message"),
    [
        (UnrolledLogic, "unrolled:1", "has registers"),
        (UnrolledEngine, "unrolled:0", "has no clock"),
        (UnrolledEngine, "vector:8", "is not unrolled"),
    ],
)
def test_the_wrong_architecture_is_refused(component, arch, message):
    with pytest.raises(ms.MacsimError, match=message):
        component(network("steps"), arch)
