"""Hardware that is built for one network runs another, under the usual testbench."""

import numpy as np
import pytest

from macsim.arch.fitting import fitted
from macsim.arch.loading import image
from macsim.flow.designs import design_for
from macsim.flow.progress import silent
from macsim.flow.simulators import SIMULATORS
from macsim.flow.stimulus import extreme_rows, tie_rows
from macsim.flow.vectors import Answers
from macsim.network import golden
from tests.convolutions import Maps
from tests.networks import Chain, rows_for

FAMILIES = {
    "relu": lambda s: Chain(s, 11, "u8.0").dense(7).requantize("u8.0").dense(4),
    "mixed": lambda s: (
        Chain(s, 6, "s5.2")
        .dense(5, "u3.0")
        .requantize("s9.0", "half_away", leaky=True, zero_point=3 - 4 * s)
        .thresholds("s3.0")
        .dense(3, "s12.0")
        .requantize("s8.0", "toward_zero", precision=31)
    ),
    "bipolar": lambda s: (
        Chain(s, 8, "bipolar")
        .dense(6, "bipolar")
        .thresholds("bipolar")
        .dense(4, "bipolar")
        .argmax()
    ),
    "smooth": lambda s: Chain(s, 6, "u8.0").dense(5).squash("tanh", 8).dense(4).softmax(8),
    "maps": lambda s: (
        Maps((4, 3), 2, "u4.0", s)
        .conv(4, kernel=2, padding=1)
        .pool("max", kernel=2, stride=2, padding=(0, 0, 1, 0))
        .requantize("u4.0")
        .pool("sum", kernel=(2, 1))
        .conv(2, groups=2, kernel=(1, 2), padding=(0, 1))
        .transpose()
    ),
}


def mismatches(built, network, arch, simulator, loaded=None):
    """Run the Verilog of `built` on the image of `loaded`, and expect the answers of `network`."""
    hardware = design_for(built, arch, "macsim_top", loadable=True)
    hardware.image = image(built, loaded or network, arch)
    hardware.schedule = type(hardware.schedule)(fitted(built, network), arch)
    codes = np.concatenate([extreme_rows(network)[:4], tie_rows(network)[:4], rows_for(network, 4)])
    answers = Answers.of(network, codes, golden.apply)
    vectors, modelled = hardware.vectors(answers)
    assert np.array_equal(modelled, answers.outputs)
    return SIMULATORS[simulator].run(hardware, vectors, silent)[0]


@pytest.mark.parametrize(
    ("family", "arch", "simulator"),
    [
        ("relu", "vector:3", "amaranth"),
        ("relu", "vector:4x3", "icarus"),
        ("relu", "systolic:3x2:os", "icarus"),
        ("mixed", "vector:2", "icarus"),
        ("mixed", "systolic:2x3:ws", "icarus"),
        ("bipolar", "vector:2x4", "icarus"),
        ("bipolar", "systolic:2x2:is", "icarus"),
        ("smooth", "vector:2", "icarus"),
        ("maps", "vector:3", "icarus"),
        ("maps", "vector:2x4", "icarus"),
        ("maps", "systolic:2x3:ws", "icarus"),
    ],
)
def test_a_second_network_runs_on_the_firsts_hardware(tool, family, arch, simulator):
    for program in SIMULATORS[simulator].missing():
        tool(program)
    built, retrained = (FAMILIES[family](seed).network() for seed in (1, 2))
    assert mismatches(built, retrained, arch, simulator) == 0


def test_the_wrong_image_is_a_mismatch():
    built, retrained = (FAMILIES["relu"](seed).network() for seed in (1, 2))
    assert mismatches(built, retrained, "vector:4x3", "amaranth", loaded=built) > 0


def test_only_loaded_memories_start_empty():
    design = design_for(FAMILIES["relu"](1).network(), "vector:4x3", "macsim_top", loadable=True)
    verilog = design.verilog.result()
    assert "(* no_rw_check *) reg [95:0] weights_loaded_ram [" in verilog
    assert "loaded_ram[0] =" not in verilog
    assert "activations_ram[0] =" in verilog  # Its spare elements are multiplied by 0.
