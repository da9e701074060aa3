"""Simulated clocks a second: the cycle model against Verilator, on the same engine and rows.

    python -m bench.cycle [--arch vector:16] [--layers 64,32,16,10] [--rows 5000]
    python -m bench.cycle --arch systolic:16x16:ws --layers 64,256,256,10 --rows 1000

Verilator runs the emitted Verilog at its fastest settings, from a C++ loop that holds its inputs
in memory, with no testbench and no file access, and only that loop is timed. macsim's time is all
of `ms.simulate`, from real-valued rows to real-valued outputs. Neither side includes compiling.
The exit status is 1 if the two differ in any output or in the count of clocks, or the floor is
missed.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import macsim as ms
from macsim.arch import Systolic, Vector, parse_arch
from macsim.timing import compare

#: For each kind of architecture: its engine, and the floor and the goal as multiples of Verilator.
KINDS = {Vector: (ms.hdl.VectorEngine, 2, 10), Systolic: (ms.hdl.SystolicEngine, 10, 40)}

HARNESS = """
#include <chrono>
#include <cstdio>
#include <cstring>
#include <vector>
#include "Vmacsim_top.h"
double sc_time_stamp() { return 0; }
int main() {
    std::vector<unsigned char> in(BEATS * WIDTH);
    std::vector<unsigned long long> out(OUTPUTS);
    if (fread(in.data(), 1, in.size(), stdin) != in.size()) return 1;
    Vmacsim_top top;
    top.m_axis_tready = 1;
    size_t sent = 0, received = 0, clocks = 0;
    auto start = std::chrono::steady_clock::now();
    for (; received < out.size(); clocks++) {
        top.s_axis_tvalid = sent < in.size();
        if (top.s_axis_tvalid) memcpy(&top.s_axis_tdata, &in[sent], WIDTH);
        top.clk = 0;
        top.eval();
        if (top.s_axis_tvalid && top.s_axis_tready) sent += WIDTH;
        if (top.m_axis_tvalid) out[received++] = top.m_axis_tdata;
        top.clk = 1;
        top.eval();
    }
    std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    fprintf(stderr, "%zu %.9f", clocks, taken.count());
    fwrite(out.data(), 8, out.size(), stdout);
}
"""


def verilate(engine, net: ms.Network, x: np.ndarray, folder: Path):
    """A call that runs the rows in Verilator, and gives the codes, the clocks and the seconds."""
    beats = engine.schedule.beats(net.encode(x))
    (folder / "top.v").write_text(ms.hdl.to_verilog(ms.hdl.AxiStream(engine)))
    sizes = {"BEATS": len(beats), "WIDTH": beats.shape[1], "OUTPUTS": len(x) * net.outputs}
    defines = "".join(f"#define {name} {size}ul\n" for name, size in sizes.items())
    (folder / "main.cpp").write_text(defines + HARNESS)
    fastest = "-O3 --x-assign fast --x-initial fast --noassert -CFLAGS -march=native"
    command = f"verilator --cc --exe --build -j 2 {fastest} -MAKEFLAGS OPT_FAST=-O3"
    files = ["--top-module", "macsim_top", "-o", "sim", "top.v", "main.cpp"]
    subprocess.run([*command.split(), *files], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    spare = 64 - net.output.format.bits

    def run():
        done = subprocess.run(
            [folder / "obj_dir/sim"], input=beats.tobytes(), capture_output=True, check=True
        )
        clocks, seconds = done.stderr.split()
        codes = np.frombuffer(done.stdout, np.int64) << spare >> spare
        return codes.reshape(len(x), -1), int(clocks), float(seconds)

    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--arch", default="vector:16")
    parser.add_argument("--layers", default="64,32,16,10", help="inputs, then each layer's neurons")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    os.environ["NUMBA_NUM_THREADS"] = "1"
    engine, floor, goal = KINDS[type(parse_arch(arguments.arch))]

    rng, sizes = np.random.default_rng(0), list(map(int, arguments.layers.split(",")))
    *hidden, last = (rng.normal(size=shape) for shape in itertools.pairwise(sizes))
    model = ms.Model([*(ms.Dense(w, 0.1, "relu") for w in hidden), ms.Dense(last)])
    x = rng.normal(size=(arguments.rows, sizes[0]))
    net = ms.convert(model, x, bits=8, max_drop=100)
    result = ms.simulate(net, x, arguments.arch)

    with tempfile.TemporaryDirectory() as folder:
        run, runs = verilate(engine(net, arguments.arch), net, x, Path(folder)), []
        calls = {
            "macsim": lambda: ms.simulate(net, x, arguments.arch),
            "Verilator": lambda: runs.append(run()),
        }
        ours = compare(calls, arguments.rounds)["macsim"].best
    codes, clocks, theirs = min(runs, key=lambda one: one[2])
    if clocks != result.cycles or not np.array_equal(codes, result.codes):
        print("The two disagree.")
        return 1

    version = subprocess.run(["verilator", "--version"], capture_output=True, text=True).stdout
    print(f"{arguments.layers} on {arguments.arch}: {len(x):,} rows, {clocks:,} clocks")
    print(f"{result.utilization:.0%} of the multipliers' clocks make products")
    for name, seconds in (("macsim", ours), (" ".join(version.split()[:2]), theirs)):
        print(f"{name:16} {clocks / seconds / 1e6:7.2f} million clocks a second")
    print(f"macsim is {theirs / ours:.1f}x Verilator (floor {floor}x, goal {goal}x)")
    return int(theirs / ours < floor)


if __name__ == "__main__":
    sys.exit(main())
