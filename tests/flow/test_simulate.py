import numpy as np
import pytest

import macsim as ms
from macsim.network import golden

ARCHS = ["vector:4", "systolic:4x3:os", "systolic:4x3:ws", "systolic:4x3:is"]


@pytest.fixture(scope="module")
def work():
    rng = np.random.default_rng(0)
    hidden, last = ms.Dense(rng.normal(size=(12, 9)), 0, "relu"), ms.Dense(rng.normal(size=(9, 4)))
    model, x = ms.Model([hidden, last], head="softmax"), rng.normal(size=(50, 12))
    return ms.convert(model, x, bits=6, max_drop=100), x, model.predict(x)


@pytest.mark.parametrize("arch", ARCHS)
def test_slow_memory_adds_stalls_and_changes_no_output(work, arch):
    net, x, _ = work
    ideal = ms.simulate(net, x, arch)
    slow = ms.simulate(net, x, arch, memory=ms.Memory(64, 32, 128, bandwidth=0.25, latency=9))
    assert ideal.memory.stall_cycles == 0
    assert ideal.memory.dram_bytes == ideal.memory.compulsory_bytes < slow.memory.dram_bytes
    assert slow.cycles == ideal.cycles + slow.memory.stall_cycles >= 4 * slow.memory.dram_bytes
    assert slow.latency > ideal.latency
    assert slow.cycles_per_row > ideal.cycles_per_row
    assert np.array_equal(slow.outputs, net.run(x))


def test_zero_skipping_counts_the_real_operands(work):
    net, x, _ = work
    codes, expected = net.encode(x), []
    for layer in net.layers:
        expected.append(np.count_nonzero(codes[:, :, None].astype(int) * layer.dense.weights))
        for stage in (layer.dense, *layer.after):
            codes = golden.apply(stage, codes)
    plain, skipping = ms.simulate(net, x), ms.simulate(net, x, skip_zeros=True)
    assert [cost.nonzero for cost in skipping.costs] == expected
    assert skipping.energy.multiply < plain.energy.multiply
    assert (skipping.cycles, skipping.energy.dram) == (plain.cycles, plain.energy.dram)


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("argmax", [False, True])
def test_each_defect_has_its_own_effect(work, arch, argmax):
    net, x, y = work
    scores, net = net, net.with_head(argmax=True) if argmax else net
    result = ms.simulate(net, x, arch, multiplier=np.multiply, faults="0,1:w:5=1", labels=y)
    exact, stuck, both = result.effects.each
    assert (exact.name, stuck.name, both.name) == ("multiplier", "0,1:w:5=1", "all")
    assert (exact.agreement, exact.changed_outputs) == (1, 0)
    assert exact.accuracy == result.effects.exact_accuracy == np.mean(scores.predict(x) == y)
    classes = result.codes[:, 0] if argmax else result.outputs.argmax(axis=1)
    assert both.accuracy == stuck.accuracy == np.mean(classes == y)
    assert both.changed_outputs > 0


@pytest.mark.parametrize("settings", [{"skip_zeros": True}, {"faults": "0,0:x:0=1"}])
def test_what_needs_values_is_refused_without_rows(work, settings):
    with pytest.raises(ms.MacsimError, match="needs rows"):
        ms.simulate(work[0], **settings)


def test_a_long_run_is_refused_before_it_starts(work):
    with pytest.raises(ms.MacsimError, match=r"would take about .* give fewer rows"):
        ms.simulate(*work[:2], max_hours=1e-12)


def test_no_rows_give_no_reports_or_pictures(work, tmp_path):
    net, x, _ = work
    result = ms.simulate(net, x[:0])
    with pytest.raises(ms.MacsimError, match="no reports"):
        result.save_reports(tmp_path / "out")
    with pytest.raises(ms.MacsimError, match="no pictures"):
        ms.pictures(result)
    with pytest.raises(ms.MacsimError, match="of a Simulation"):
        ms.pictures(net)


@pytest.mark.parametrize("arch", ARCHS)
def test_the_default_trace_ends_with_the_first_batchs_outputs(work, arch):
    net, x, _ = work
    result = ms.simulate(net, x, arch, trace=True)
    assert result.trace["m_axis_tvalid"].sum() == result.batch * net.outputs
    assert result.trace["m_axis_tvalid"][-1]
