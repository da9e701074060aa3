"""Packed logic cells and clock rates of any Verilog, cached outside the repository."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from macsim.flow.synthesis.tools import Runner, find_tool

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "macsim" / "area"
PARTS = {
    "ice40": ["--hx8k", "--package", "ct256"],
    "ecp5": ["--85k", "--package", "CABGA756"],
}
#: Before synthesis, these keep a peer's adders on carry chains, which saves it 20 to 30%.
PEER_PASSES = ("hierarchy -top top", "proc", "opt_expr", "opt_clean", "wreduce", "alumacc")
SEEDS = (1, 2, 3)


def cached(key: object, compute: Callable[[Path], Any]) -> Any:
    """`compute(empty folder)`, or what it gave for this key before."""
    path = CACHE / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.json"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            result = Path(folder) / "result"
            result.write_text(json.dumps(compute(Path(folder))))
            result.replace(path)
    return json.loads(path.read_text())


def _implement(
    verilog: str, family: str, script: list[str], runs: list[list[str]], pattern: str
) -> list[float]:
    """The last match of `pattern` in the log of each run of nextpnr."""

    def compute(folder: Path) -> list[float]:
        runner = Runner(folder)
        runner.write("design.v", verilog)
        runner.yosys("yosys", ["read_verilog -sv design.v", *script, "write_json net.json"], "")
        common = [*PARTS[family], "--json", "net.json"]
        # A design too large for the part is still packed and counted, though nextpnr fails.
        logs = [runner.run(f"nextpnr-{family}", common + run, "pnr", "", False) for run in runs]
        return [float(re.findall(pattern, log)[-1]) for log in logs]

    versions = [find_tool(name).version for name in ("yosys", f"nextpnr-{family}")]
    return list(cached((verilog, family, script, runs, versions), compute))


def _script(family: str, top: str, peer: bool, abc: bool = True) -> list[str]:
    passes = [line.replace("-top top", f"-top {top}") for line in PEER_PASSES] * peer
    synth = f"synth_{family} -top {top}"
    if abc or family == "ice40":
        return [*passes, synth + " -noabc" * (not abc)]
    # This script has no such option, so the older and quicker mapper takes the place of ABC9.
    return [*passes, f"{synth} -run :map_luts", "abc -lut 4", "clean", f"{synth} -run map_cells:"]


def packed_cells(verilog: str, family: str, *, peer: bool = False, abc: bool = True) -> int:
    """Logic cells after packing. On ECP5 those are LUT4 places, two for each carry cell."""
    script = _script(family, "top", peer, abc)
    pattern = r"(?:ICESTORM_LC|TRELLIS_COMB): +(\d+)/"
    return int(_implement(verilog, family, script, [["--pack-only"]], pattern)[0])


def clock_rate(verilog: str, ports: str, bits: tuple[int, int], family: str, peer: bool) -> float:
    """The median MHz of three placements. `ports` connects `top` to `x` and `y`, of `bits` bits.

    Inputs come from a shift register, and outputs go through a register into another.
    """
    inputs, outputs = bits
    harness = f"""
module timed(input clk, input serial, output folded);
  reg [{inputs - 1}:0] x;
  wire [{outputs - 1}:0] y;
  reg [{outputs - 1}:0] chain;
  top core({ports});
  always @(posedge clk) begin
    x <= {{x, serial}};
    chain <= (chain << 1) ^ y;
  end
  assign folded = chain[{outputs - 1}];
endmodule
"""
    runs = [["--seed", str(seed), "--timing-allow-fail"] for seed in SEEDS]
    pattern = r"Max frequency for clock .*: ([\d.]+) MHz"
    rates = _implement(verilog + harness, family, _script(family, "timed", peer), runs, pattern)
    return sorted(rates)[len(rates) // 2]
