"""Constant-weight logic beside da4ml's and alkaid's: packed logic cells, and clock rate.

    python -m bench.area CASES --peers PYTHON [--family ice40|ecp5] [--seed N] [--stages N]

CASES is a folder with the five networks as NAME.onnx, and PYTHON an interpreter that has the
peers. With --seed, networks of the same kinds are made from that seed, and no folder is needed.
With --stages, the step neurons and a small dense layer are pipelined, placed and routed instead.
Results are cached. The exit status is 1 if a floor is missed.
"""

import argparse
import re
import statistics
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

import macsim as ms
from bench.area_peers import PYTHON, SETTINGS, peer_cells, peer_verilog
from bench.area_tools import clock_rate, packed_cells
from macsim.arch import Unrolled
from macsim.fixed import Encoding
from macsim.hdl import to_verilog
from macsim.hdl.unrolled import UnrolledEngine, UnrolledLogic
from macsim.network import IntegerNetwork, MacStage, Requantize, Thresholds

# The input's format, the weights' bits, and the layers' sizes.
CASES = {
    "step16": ("s8.0", 8, (16, 1)),
    "step64": ("u1.0", 4, (64, 1)),
    "dense16": ("s8.0", 8, (16, 16)),
    "dense32": ("s4.0", 4, (32, 32)),
    "mlp": ("s6.0", 6, (16, 32, 16, 5)),
}
# Quick to route, and always made from a seed.
SEEDED = {"dense8": ("s8.0", 8, (8, 8))}
ROUTED = ("step16", "step64", "dense8")
# The most for any case and for the geometric mean, as shares of the better peer's cells.
FLOORS = {"ice40": (0.95, 0.90), "ecp5": (1.0, 1.0)}
CLOCK_FLOOR = 0.9


def fresh(name: str, seed: int) -> IntegerNetwork:
    text, bits, sizes = (CASES | SEEDED)[name]
    rng, x, w = np.random.default_rng([seed, *sizes]), ms.Format.parse(text), ms.Format(bits)
    given = Encoding(x, np.ones(sizes[0]))
    stages: list[MacStage | Requantize | Thresholds] = []
    for layer, shape in enumerate(pairwise(sizes), 2):
        weights = rng.integers(w.min, w.max + 1, shape)
        bias = rng.integers(-256, 256, shape[1]) if name == "mlp" else None
        stages.append(MacStage(weights, bias, ms.Mac(x, w)))
        if layer < len(sizes):
            x = ms.Format(bits, signed=False)
            stages.append(Requantize(1, bits - 1, Encoding(x, np.ones(shape[1])), "floor"))
        elif name.startswith("step"):
            level = weights.sum() * (x.min + x.max) // 2 + rng.integers(-x.levels, x.levels)
            stages.append(Thresholds([[level]], Encoding(ms.Format.parse("bipolar"), [1.0])))
    return IntegerNetwork(given, stages)


def our_cells(network: IntegerNetwork, family: str, *, abc: bool = True) -> int:
    """The packed cells of the Verilog that `unrolled:0` gives."""
    design = UnrolledLogic(network, Unrolled(0, family=family))
    return packed_cells(to_verilog(design, "top"), family, abc=abc)


def _width(verilog: str, port: str) -> int:
    top = verilog[re.search(r"module top\b", verilog).start() :]  # type: ignore[union-attr]
    found = re.search(rf"put +(?:reg |wire )? *(?:\[(\d+):0\] *)?{port}\b", top)
    return int(found[1]) + 1 if found and found[1] else 1


def our_rate(network: IntegerNetwork, family: str, stages: int) -> float:
    verilog = to_verilog(UnrolledEngine(network, Unrolled(stages, family=family)), "top")
    ports = (
        ".clk(clk), .rst(1'b0), .i__valid(1'b1), .o__ready(1'b1), .i__payload(x), .o__payload(y)"
    )
    bits = _width(verilog, "i__payload"), _width(verilog, "o__payload") - 1
    return clock_rate(verilog, ports, bits, family, peer=False)


def peer_rate(network: IntegerNetwork, peer: str, family: str, stages: int, python: str) -> float:
    verilog = peer_verilog(network, peer, python, stages)
    ports = ".clk(clk), .model_inp(x), .model_out(y)"
    bits = _width(verilog, "model_inp"), _width(verilog, "model_out")
    return clock_rate(verilog, ports, bits, family, peer=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="?", type=Path)
    parser.add_argument("--peers", default=PYTHON, metavar="PYTHON")
    parser.add_argument("--family", choices=list(FLOORS), default="ice40")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--stages", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=[*CASES, *SEEDED])
    args = parser.parse_args()
    if (args.cases is None) == (args.seed is None):
        parser.error("give either a folder of cases or --seed")

    unit, ratios = "MHz" if args.stages else "cells", []
    print(f"{unit:8}", *(f"{name:>8}" for name in (*SETTINGS, "macsim", "ratio")))
    for name in args.only or (ROUTED if args.stages else CASES):
        if args.seed is None and name in CASES:
            network: IntegerNetwork = ms.convert(ms.load(args.cases / f"{name}.onnx"))
        else:
            network = fresh(name, 1 if args.seed is None else args.seed)
        if args.stages:
            theirs = [peer_rate(network, p, args.family, args.stages, args.peers) for p in SETTINGS]
            ours = our_rate(network, args.family, args.stages)
        else:
            abc = name != "mlp"
            theirs = list(peer_cells(network, args.family, args.peers, abc=abc).values())
            ours = our_cells(network, args.family, abc=abc)
        ratios.append(ours / (max if args.stages else min)(theirs))
        figures = (f"{figure:8,.0f}" for figure in (*theirs, ours))
        print(f"{name:8}", *figures, f"{ratios[-1]:8.2f}", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean of the ratios: {mean:.2f}")
    if args.stages:
        return int(min(ratios) < CLOCK_FLOOR)
    each, overall = FLOORS[args.family]
    return int(max(ratios) > each or mean > overall)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ms.MacsimError as error:
        sys.exit(f"error: {error}")
