"""The area estimate beside a real synthesis, so that it cannot drift from the hardware unseen."""

import pytest

from macsim.arch.area import estimate_area
from macsim.flow.designs import design_for
from macsim.flow.synthesis.implementation import Options, implement
from tests.networks import Chain


@pytest.mark.parametrize(
    ("arch", "device"), [("vector:3", "up5k"), ("systolic:2x2:ws", "ecp5-25k")]
)
def test_an_estimate_is_within_15_percent(fpga_tools, arch, device):
    net = Chain(0, 70, "u6.0").dense(12, "s6.0").requantize("u6.0").dense(4, "s6.0").network()
    verilog = design_for(net, arch, "top").verilog.result()
    actual = implement(verilog, "top", device, Options(pack_only=True, time_limit=600)).resources
    guess = estimate_area(net, arch, device).resources
    assert guess.logic_cells == pytest.approx(actual.logic_cells, rel=0.15)
    assert guess.flip_flops == pytest.approx(actual.flip_flops, rel=0.15)
    assert (guess.dsps, guess.block_rams) == (actual.dsps, actual.block_rams)
