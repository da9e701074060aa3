"""Two things that synthesis needs to know of a memory, and that Amaranth cannot say.

The memory's name says them, and `marked` then writes them into the Verilog.
"""

import re

from amaranth.hdl import Module, ShapeLike
from amaranth.lib.memory import Memory


def ram(m: Module, name: str, shape: ShapeLike, depth: int, *, loaded: bool = False) -> Memory:
    """A memory whose user never needs a word on the clock that writes it.

    Block RAM promises nothing on that clock, so without this tools add logic to give the old word.
    A `loaded` memory also has no contents at power-up, which lets it be a large RAM.
    """
    memory = Memory(shape=shape, depth=max(depth, 2), init=[])
    m.submodules[f"{name}_{'loaded_ram' if loaded else 'ram'}"] = memory
    return memory


def marked(verilog: str) -> str:
    """`verilog`, with what is true of each `ram` in it."""
    verilog = re.sub(
        r"^  initial begin\n(?:    \w+_loaded_ram\[\d+\] = .*\n)++  end\n", "", verilog, flags=re.M
    )
    return re.sub(
        r"^  (reg (?:\[\d+:0\] )?\w+_ram \[\d+:0\];)",
        r"  (* no_rw_check *) \1",
        verilog,
        flags=re.M,
    )
