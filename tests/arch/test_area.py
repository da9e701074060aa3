"""Area estimates: the rules that they follow, and their distance from synthesis."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from macsim.arch import Unrolled
from macsim.arch.area import describe_area, estimate_area
from macsim.arch.area.bill import Bill
from macsim.arch.area.lookups import shrunk_cells
from macsim.arch.area.memories import loaded, ram, rom
from macsim.arch.circuit import Circuit
from macsim.arch.contents import Contents, Span
from macsim.arch.devices import DEVICES
from macsim.arch.unrolled import UnrolledSchedule
from macsim.errors import MacsimError
from macsim.fixed import Format
from macsim.report.area import area_section
from tests.convolutions import CONVOLUTIONS, Maps
from tests.networks import CHAINS, Chain, network

ARCHS = ("vector:3", "systolic:3x2:os", "systolic:2x3:ws:p2", "systolic:2x2:is:p0", "unrolled")


def dense(inputs, neurons, format="s8.0"):
    return Chain(0, inputs, format).dense(neurons, format).network()


def words(depth, fields, bits=8):
    codes = np.random.default_rng(0).integers(0, 1 << bits, (depth, fields))
    return Contents.uniform("weights", Span(0, (1 << bits) - 1), codes)


@pytest.mark.parametrize("name", CHAINS)
def test_every_stage_has_an_estimate_on_every_architecture_and_device(name):
    net = network(name)
    for arch, device in itertools.product(ARCHS, DEVICES.values()):
        estimate = estimate_area(net, arch, device)
        assert estimate.resources.flip_flops > 0
        assert estimate.resources.dsps <= device.resources.dsps
        assert min(min(vars(part).values()) for part in estimate.parts.values()) >= 0
        assert 1 < estimate.mhz < 2000


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_has_an_estimate_with_its_address_logic(name):
    net = CONVOLUTIONS[name]().network()
    for arch, loadable in itertools.product(ARCHS[:3], (False, True)):
        parts = estimate_area(net, arch, "up5k", loadable=loadable).parts
        assert parts["addresses"].logic_cells > 20
        assert min(min(vars(part).values()) for part in parts.values()) >= 0


def test_a_pooled_map_takes_no_memory_before_its_pool():
    maps = Maps((32, 32), 1, "u8.0").conv(8, kernel=3, padding=1).requantize("u8.0")
    net = maps.pool("max", kernel=8, stride=8).dense(2).network()
    # Two rows of input take 4 blocks, and the pooled map 1. The whole map would take 16.
    assert estimate_area(net, "vector:4", "up5k").parts["buffers"].block_rams == 5


def test_multipliers_take_dsp_blocks_while_those_last():
    net = dense(40, 24)
    few, many = (estimate_area(net, f"vector:{lanes}", "up5k") for lanes in (8, 12))
    assert (few.multipliers, many.multipliers) == ((8, 0), (8, 4))
    assert few.parts["multipliers"].logic_cells == 0
    assert many.parts["multipliers"].logic_cells > 4 * 8 * 8
    assert estimate_area(net, "vector:12", "hx8k").multipliers == (0, 12)
    assert estimate_area(dense(40, 24, "s24.0"), "vector:2", "ecp5-25k").resources.dsps == 8
    assert estimate_area(dense(40, 24, "s2.0"), "vector:8", "ecp5-25k").resources.dsps == 0


def test_a_smooth_table_takes_fewer_cells_than_a_random_one():
    def cells(entries):
        circuit = Circuit()
        circuit = circuit.finish([circuit.table([circuit.input(Format(8, 0, False))], entries)])
        return shrunk_cells(circuit, "ice40")

    noise = np.random.default_rng(0).integers(0, 64, 256).tolist()
    assert cells(lambda code: round(63 * np.tanh(code / 90))) < 0.6 * cells(noise.__getitem__)


@pytest.mark.parametrize(
    ("device", "depth", "fields", "blocks"),
    [("up5k", 256, 8, 4), ("up5k", 257, 8, 8), ("up5k", 32, 8, 0), ("ecp5-25k", 512, 9, 2)],
)
def test_a_rom_takes_whole_blocks_or_logic(device, depth, fields, blocks):
    bill = Bill(DEVICES[device])
    rom(bill, words(depth, fields))
    assert bill.resources().block_rams == blocks
    assert bool(bill.resources().logic_cells) == (not blocks)


def test_bits_that_never_change_take_no_memory():
    bill, narrow = Bill(DEVICES["up5k"]), words(256, 8, bits=4).words
    assert rom(bill, Contents.uniform("weights", Span(0, 255), narrow)) == 0.5
    assert bill.resources().block_rams == 2


def test_a_shallow_ram_is_distributed_where_the_family_can():
    ice40, ecp5 = Bill(DEVICES["hx8k"]), Bill(DEVICES["ecp5-25k"])
    for bill in (ice40, ecp5):
        ram(bill, 16, 8)
    assert (ice40.resources().block_rams, ecp5.resources().block_rams) == (1, 0)


@pytest.mark.parametrize(("fields", "large", "blocks"), [(8, 4, 0), (10, 0, 5)])
def test_large_rams_come_first_unless_they_run_out(fields, large, blocks):
    bill = Bill(DEVICES["up5k"])
    loaded([(bill, words(256, fields))], bill.device)
    assert (bill.resources().large_rams, bill.resources().block_rams) == (large, blocks)


def test_only_loadable_weights_reach_the_large_rams():
    net = dense(784, 64)
    weights, ring = 784 * 64 * 8 // 4096, 1024 * 8 // 4096
    assert estimate_area(net, "vector:4", "up5k").excess == {"block_rams": weights + ring - 30}
    assert estimate_area(net, "vector:4", "up5k", loadable=True).fits


@pytest.mark.parametrize("name", ["relu", "bipolar", "one_layer"])
def test_an_unrolled_estimate_is_near_the_count_of_the_searched_circuit(name):
    net = network(name)
    counted = UnrolledSchedule(net, Unrolled()).resources().logic_cells
    estimate = estimate_area(net, "unrolled", "hx8k")
    assert estimate.resources.logic_cells == pytest.approx(counted, rel=0.3)


def test_a_faster_unrolled_pipeline_has_more_registers():
    archs = (Unrolled(0), Unrolled(clock=30), Unrolled(clock=90))
    none, slow, fast = (estimate_area(network("relu"), arch, "hx8k") for arch in archs)
    assert 0 == none.resources.flip_flops < slow.resources.flip_flops < fast.resources.flip_flops
    assert none.mhz < 30 <= slow.mhz < 90 <= fast.mhz


def test_bad_requests_are_refused():
    with pytest.raises(MacsimError, match="unknown device"):
        estimate_area(network("relu"), "vector:8", "up6k")
    with pytest.raises(MacsimError, match="cannot load"):
        estimate_area(network("relu"), "unrolled", "up5k", loadable=True)


def test_the_report_is_plain_and_says_that_it_is_an_estimate():
    report = describe_area(dense(784, 64), "vector:16", "up5k")
    assert json.loads(json.dumps(report)) == report
    assert report["estimate"]
    assert report["logic_cells"] == sum(part["logic_cells"] for part in report["parts"].values())
    section = area_section(report)
    assert section.title == "Estimated area of vector:16 on the up5k"
    assert f"{report['excess']['block_rams']} block RAMs too many" in section.notes[0]


def test_an_estimate_loads_neither_amaranth_nor_numba():
    script = """
import sys
from macsim.arch.area import estimate_area
from macsim.fixed import Encoding, Mac
from macsim.network import IntegerNetwork, MacStage
stage = MacStage([[85, -43, 107]] * 9, None, Mac("s8.0", "s8.0"))
for arch in ("vector:2", "unrolled"):
    estimate_area(IntegerNetwork(Encoding("s8.0", channels=9), [stage]), arch, "up5k")
print({"amaranth", "numba"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
