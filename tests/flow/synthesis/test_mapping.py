import itertools

import pytest

from macsim.arch.area.dsps import choose
from macsim.arch.devices import DEVICES, Resources
from macsim.errors import MacsimError
from macsim.flow.synthesis.implementation import DoesNotFit, Options, implement
from macsim.flow.synthesis.mapping import IN_LOGIC
from macsim.flow.synthesis.multipliers import Multiplier
from macsim.flow.synthesis.netlist import Netlist
from macsim.flow.synthesis.parts import count_cells
from macsim.flow.synthesis.timing import read_timing
from macsim.flow.synthesis.tools import Runner


def test_dsp_blocks_go_where_they_save_most():
    wide = Multiplier("wide", (21, 6), 2, 105)
    lanes = [Multiplier(f"lane{n}", (9, 8), 1, 64) for n in range(8)]
    tiny = Multiplier("tiny", (4, 1), 0, 4)
    assert choose([wide, tiny, *lanes], 8) == lanes
    assert choose([wide, tiny, *lanes], 10) == [wide, *lanes]
    assert choose([wide, *lanes], 0) == []
    wider = Multiplier("wider", (24, 16), 2, 384)
    assert choose([*lanes, wider], 8) == [*lanes[:6], wider]


def test_cells_are_counted_as_resources():
    cells = {"LUT4": 5, "CCU2C": 2, "PFUMX": 9, "TRELLIS_FF": 3, "PDPW16KD": 1, "DP16KD": 2}
    assert count_cells(cells, DEVICES["ecp5-25k"]) == Resources(9, 3, 0, 3)
    cells = {"SB_LUT4": 5, "SB_DFFE": 4, "SB_DFF": 4, "SB_SPRAM256KA": 1}
    assert count_cells(cells, DEVICES["up5k"]) == Resources(8, 8, 0, 0, 1)


def test_a_path_through_a_dsp_block_with_no_register_limits_the_clock():
    def path(start, end, delay):
        cells = {"from": {"cell": "a_SB_DFF_Q_DFFLC"}, "to": {"cell": "b_SB_DFF_Q_DFFLC"}}
        steps = [{"type": "routing", "net": "n", "delay": delay, **cells}]
        return {"from": f"posedge {start}", "to": f"posedge {end}", "path": steps}

    tied = "$PACKER_GND_NET_$glb_clk"
    paths = [path("clk", "clk", 5), path("clk", tied, 14), path(tied, "clk", 6)]
    report = {"fmax": {"clk": {"achieved": 200}}, "critical_paths": paths}
    rate, critical = read_timing(report, Netlist({"cells": {}, "netnames": {}}))
    assert (rate, critical.start, critical.end, critical.routing_ns) == (50, "a", "b", 20)


@pytest.mark.parametrize(
    "bad", [{"clock_mhz": 0}, {"clock_mhz": float("nan")}, {"seed": -1}, {"package": "a b"}]
)
def test_bad_options_are_refused(bad):
    with pytest.raises(MacsimError):
        Options(**bad)


def test_multipliers_in_logic_are_proved_exact(fpga_tools, tmp_path):
    shapes = [(1, 1, 3), (3, 1, 6), (2, 2, 4), (2, 4, 9), (3, 3, 6), (4, 4, 5), (5, 5, 10)]
    ports, lines = [], []
    for n, ((a, b, y), sign) in enumerate(itertools.product(shapes, ("$signed", "$unsigned"))):
        ports.append(f"output [{y - 1}:0] p{n}")
        lines.append(f"assign p{n} = {sign}(x[0 +: {a}]) * {sign}(x[5 +: {b}]);")
    runner = Runner(tmp_path)
    runner.write("a.v", f"module a(input [9:0] x, {', '.join(ports)}); {' '.join(lines)} endmodule")
    runner.write("map.v", IN_LOGIC.read_text())
    script = [
        "read_verilog a.v; copy a b; techmap -map map.v b",
        "select -assert-none b/t:$mul b/t:$__rows",
        "miter -equiv -flatten a b both; sat -prove trigger 0 both",
    ]
    assert "no model found: SUCCESS" in runner.yosys("a", script, "")


CROWDED = """
module top(input clk, input write, input [39:0] x, output reg [143:0] y, output reg [15:0] word);
  reg [15:0] words [0:1023];
  always @(posedge clk) if (write) words[x[9:0]] <= x[31:16]; else word <= words[x[9:0]];
  genvar n;
  for (n = 0; n < 9; n = n + 1)
    always @(posedge clk) y[16*n +: 16] <= x[n +: 8] * x[20 + n +: (n == 4 ? 4 : 8)];
endmodule
"""


def test_the_up5ks_dsp_blocks_and_large_rams_are_used_while_they_last(fpga_tools):
    result = implement(CROWDED, "top", "up5k", Options(pack_only=True))
    used = result.resources
    assert (used.dsps, used.large_rams, used.block_rams) == (8, 1, 0)
    assert (result.multipliers, result.bitstream) == ((8, 1), None)


def test_too_much_memory_is_found_before_nextpnr(fpga_tools, tmp_path):
    verilog = CROWDED.split("  genvar")[0].replace("1023", "16383").replace("9:0]]", "13:0]]")
    with pytest.raises(DoesNotFit, match="hx8k: it needs 64 block RAMs, 32 more than its 32"):
        implement(f"{verilog}endmodule", "top", "hx8k", folder=tmp_path)
    assert "nextpnr" not in (tmp_path / "run.sh").read_text()
