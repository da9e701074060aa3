"""Simulated cycles a second: stepping with values against SCALE-Sim, on the same matrix product.

    python -m bench.scalesim --python ENV/bin/python [--size 512] [--array 32]

SCALE-Sim 3.0 needs numpy 2.2, so it runs from an environment of its own, named by --python or
SCALESIM_PYTHON. It runs at its fastest: no traces, no progress bars, no stalls, and only its
`run_scale` is timed. macsim's time is all of `ms.simulate_topology`, after one call that compiles.
Each side's rate is its own count of cycles over its own time. The exit status is 1 if SCALE-Sim's
count is not the one that `--timing scalesim` gives, or the floor is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import macsim as ms
from macsim.arch.gemm import Gemm
from macsim.arch.scalesim import scalesim_counts
from macsim.arch.spec import parse_arch
from macsim.timing import compare
from macsim.writers.scalesim import topology_text

FLOOR, GOAL = 500, 2000

CONFIG = """
[general]
run_name: run
[architecture_presets]
ArrayHeight: {side}
ArrayWidth: {side}
Dataflow: {dataflow}
IfmapSramSzkB: {kilobytes}
FilterSramSzkB: {kilobytes}
OfmapSramSzkB: {kilobytes}
IfmapOffset: 0
FilterOffset: 10000000
OfmapOffset: 20000000
ReadRequestBuffer: 32
WriteRequestBuffer: 32
[sparsity]
SparsitySupport: false
[run_presets]
InterfaceBandwidth: CALC
UseRamulatorTrace: False
[layout]
""" + "".join(
    f"{operand}{setting}\n"
    for operand in ("Ifmap", "Filter")
    for setting in (
        "CustomLayout: False",
        "SRAMBankBandwidth: 10",
        "SRAMBankNum: 10",
        "SRAMBankPort: 2",
    )
)

# Its own command ignores the option that turns traces off.
DRIVER = """
import time
from scalesim.scale_sim import scalesim
run = scalesim(
    save_disk_space=True, verbose=False, input_type_gemm=True,
    config="array.cfg", topology="product.csv", layout="layout.csv",
)
start = time.perf_counter()
run.run_scale(top_path=".")
print(time.perf_counter() - start)
"""


def run_scalesim(python: str, folder: Path) -> tuple[int, float]:
    """SCALE-Sim's cycles and seconds for the files in `folder`."""
    done = subprocess.run([python, "-c", DRIVER], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-500:]}\nInstall scalesim==3.0.0 and numpy==2.2.* for {python}.")
    row = (folder / "run/COMPUTE_REPORT.csv").read_text().splitlines()[1]
    return int(row.split(",")[2]), float(done.stdout.split()[-1])


def measure(gemm: Gemm, dataflow: str, arguments: argparse.Namespace, folder: Path) -> bool:
    """Print one dataflow's rates, and say whether it passes."""
    side, arch = arguments.array, f"systolic:{arguments.array}x{arguments.array}:{dataflow}"
    topology = folder / "product.csv"
    topology.write_text(topology_text([gemm]))
    (folder / "layout.csv").touch()
    config = CONFIG.format(side=side, dataflow=dataflow, kilobytes=arguments.sram)
    (folder / "array.cfg").write_text(config)

    def step():
        return ms.simulate_topology(topology, arch, values=True)

    cycles = step().cycles
    ours = cycles / compare({"macsim": step}, arguments.rounds)["macsim"].best
    counted, seconds = min(run_scalesim(arguments.python, folder) for _ in range(arguments.runs))
    if counted != (expected := scalesim_counts(gemm, parse_arch(arch)).cycles):
        print(f"{arch}: SCALE-Sim counts {counted:,} cycles, and --timing scalesim {expected:,}")
        return False
    theirs = counted / seconds
    print(
        f"{arch}: macsim {cycles:,} cycles at {ours:,.0f} a second, "
        f"SCALE-Sim {counted:,} at {theirs:,.0f}: {ours / theirs:,.0f}x",
        flush=True,
    )
    return ours / theirs >= FLOOR


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default=os.environ.get("SCALESIM_PYTHON"), help="SCALE-Sim's")
    parser.add_argument("--size", type=int, default=512, help="M, N and K")
    parser.add_argument("--array", type=int, default=32, help="rows and columns")
    parser.add_argument("--dataflows", default="os,ws,is")
    parser.add_argument("--sram", type=int, default=64, help="kB in each of SCALE-Sim's SRAMs")
    parser.add_argument("--rounds", type=int, default=7, help="of macsim")
    parser.add_argument("--runs", type=int, default=1, help="of SCALE-Sim")
    arguments = parser.parse_args()
    if not arguments.python or not Path(arguments.python).is_file():
        parser.error("give --python: an interpreter that has scalesim==3.0.0 and numpy==2.2.*")
    # Resolving the link would leave the virtual environment.
    arguments.python = str(Path(arguments.python).absolute())
    os.environ["NUMBA_NUM_THREADS"] = "1"

    size = arguments.size
    gemm = Gemm("product", size, size, size)
    print(f"{size}x{size}x{size} on one thread (floor {FLOOR}x, goal {GOAL:,}x)")
    with tempfile.TemporaryDirectory() as folder:
        flows = arguments.dataflows.split(",")
        passed = [measure(gemm, dataflow, arguments, Path(folder)) for dataflow in flows]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
