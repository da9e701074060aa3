"""Registers around a finished netlist, which give it a clock and need only three pins.

The wrapper is synthesized around an empty box, so nothing is optimised across the boundary.
"""

from macsim.arch.devices import Device
from macsim.flow.synthesis.mapping import synth_command
from macsim.flow.synthesis.netlist import Netlist
from macsim.flow.synthesis.tools import Runner


def wrapper_verilog(top: str, inputs: dict[str, int], outputs: dict[str, int]) -> str:
    """Inputs come from a shift register. Outputs are registered, then folded into one pin."""
    links = [".clk(clk)"] * ("clk" in inputs)
    sizes = []
    for bus, ports in (("fed", inputs), ("given", outputs)):
        low = 0
        for name, width in ports.items():
            if name != "clk":
                links.append(f".\\{name} ({bus}[{low + width - 1}:{low}])")
                low += width
        sizes.append(max(low, 1))
    fed, given = sizes
    third = -(-given // 3)
    thirds = " ^ ".join(f"caught[{part * third} +: {third}]" for part in range(3))
    ports_text = ",\n    ".join(links)
    return f"""\
// For timing only: puts a register on every port of {top}.
module {top}_timed(input clk, input serial_in, output serial_out);
  reg [{fed - 1}:0] fed;
  wire [{given - 1}:0] given;
  reg [{3 * third - 1}:0] caught;
  reg [{third - 1}:0] folded;
  always @(posedge clk) begin
    fed <= {{fed, serial_in}};
    caught <= given;
    folded <= (folded << 1) ^ {thirds};
  end
  assign serial_out = folded[{third - 1}];
  {top} timed(
    {ports_text}
  );
endmodule
"""


def wrap(runner: Runner, netlist: Netlist, top: str, device: Device) -> Netlist:
    """Write `wrapped.json`."""
    runner.write("wrapper.v", wrapper_verilog(top, netlist.ports("input"), netlist.ports("output")))
    script = [
        "read_verilog -lib design.v",
        "read_verilog wrapper.v",
        synth_command(f"{top}_timed", device),
        "read_verilog -overwrite netlist.v",
        f"hierarchy -top {top}_timed",
        "flatten",
        "opt_clean",
        "write_json wrapped.json",
    ]
    runner.yosys("wrap", script, "Adding registers to time the design between")
    return Netlist.read(runner.folder / "wrapped.json", f"{top}_timed")
