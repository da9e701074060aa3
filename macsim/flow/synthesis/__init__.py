"""From Verilog to a bitstream, through Yosys and nextpnr."""
