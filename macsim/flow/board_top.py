# amaranth: UnusedElaboratable=no
"""The Verilog that puts a design's own Verilog on a board."""

import re

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from macsim.arch.link import Greeting
from macsim.errors import MacsimError
from macsim.flow.boards import Board
from macsim.hdl.bridge import LOAD_PORT, BoardTop, Bridge, SerialBridge, VerilogCore
from macsim.hdl.uart import divisor_for
from macsim.hdl.verilog import to_verilog
from macsim.network import IntegerNetwork

_PORT = re.compile(r"^\s*(input|output) (?:signed )?(?:\[(\d+):0\] )?(\w+);", re.MULTILINE)
_BRIDGED = re.compile(rf"x|y|clk|rst|([sm]_axis|{LOAD_PORT})_t(data|valid|ready|last)")


def core_of(verilog: str, name: str) -> VerilogCore:
    """The module `name` in Verilog that macsim wrote."""
    body = verilog.partition(f"module {name}(")[2].partition("endmodule")[0]
    members: dict[str, wiring.Member] = {
        port: (In if way == "input" else Out)(int(top or 0) + 1)
        for way, top, port in _PORT.findall(body)
    }
    if not members or not all(map(_BRIDGED.fullmatch, members)):
        raise MacsimError(
            f"the bridge cannot drive the ports of {name}; it takes a design that only runs a "
            "network, from macsim build or macsim neuron"
        )
    return VerilogCore(name, members)


def top_name(core: VerilogCore) -> str:
    return f"{core.name[:58].rstrip('_')}_board"


def top_verilog(
    core: VerilogCore, network: IntegerNetwork, greeting: Greeting, board: Board, baud: int
) -> str:
    """The top level, which instantiates `core` and does not define it."""
    serial = SerialBridge(Bridge(core, network, greeting), divisor_for(board.clock_hz, baud))
    summary = (
        f"{core.name} behind a serial port at {baud} baud, for the {board.name}'s "
        f"{board.clock_hz / 1e6:g} MHz clock.\nIt has been tried on no physical board."
    )
    return to_verilog(BoardTop(serial, board.clock_hz), top_name(core), summary)
