"""A script for Vivado, since the open tools here stop at Yosys for Xilinx devices."""

from macsim.flow.synthesis.parts import PARTS


def vivado_script(top: str, clock_mhz: float | None) -> str:
    period = f"{1000 / (clock_mhz or 100):.3f}"
    return f"""\
# UNTESTED: this script has never been run in Vivado.
# Run it in this folder: vivado -mode batch -source vivado.tcl
read_verilog design.v
synth_design -top {top} -part {PARTS["xc7"].package} -mode out_of_context
if {{[llength [get_ports -quiet clk]]}} {{
  create_clock -period {period} [get_ports clk]
}} else {{
  set_max_delay {period} -from [all_inputs] -to [all_outputs]
}}
opt_design
place_design
route_design
report_utilization -file vivado-utilization.txt
report_timing_summary -file vivado-timing.txt
"""
