"""Logic cells of a digits MLP minimized for unrolled hardware, against the better peer's.

    python -m bench.minimize                      # trains a 64-32-10 model
    python -m bench.minimize MODEL.onnx DATA.csv

The peer builds the narrowest uniform width that loses at most 1 point on the same rows. Both sides
are combinational, and go through `synth_ice40 -noabc` and nextpnr's packer. The peers run in
MACSIM_PEERS_PYTHON. The exit status is 1 if the budget or the floor is missed.
"""

import argparse
import sys
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import macsim as ms
from bench.area_peers import peer_cells
from bench.area_tools import packed_cells
from macsim.arch import Unrolled
from macsim.conversion import compare, convert
from macsim.flow.unrolled_design import unrolled_design
from macsim.readers.data import read_data

FLOOR, GOAL = 0.7, 0.4
Rows = tuple[np.ndarray, np.ndarray]


def trained(seed: int) -> tuple[ms.Model, Rows, Rows]:
    """A model, 540 rows to convert it with, and 557 more that neither side sees."""
    x, y = load_digits(return_X_y=True)
    train, given, fresh = np.split(np.random.default_rng(seed).permutation(len(x)), [700, 1240])
    estimator = MLPClassifier((32,), max_iter=1000, random_state=seed).fit(x[train], y[train])
    return ms.load(estimator), (x[given], y[given]), (x[fresh], y[fresh])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", metavar="MODEL DATA")
    parser.add_argument("--seed", type=int, default=0)
    options, fresh = parser.parse_args(), None
    if len(options.files) == 2:
        model = ms.load(options.files[0])
        data = read_data(options.files[1], inputs=model.inputs)
        x, y = data.x, data.y
    elif options.files:
        parser.error("give a model and its data, or neither")
    else:
        model, (x, y), fresh = trained(options.seed)

    tried = (convert(model, x, labels=y, bits=bits) for bits in range(2, 17))
    uniform = next(one for one in tried if one.within_budget)
    start = time.perf_counter()
    ours = convert(model, x, labels=y, minimize=True, unrolled="ice40")
    print(f"Minimized in {time.perf_counter() - start:.1f} s. Points lost:")
    for name, done in ((f"{uniform.bits} bits", uniform), ("minimized", ours)):
        line = f"  {name:10} {compare(done.network, x, y, model).drop:5.2f} on the data"
        if done.held_out:
            line += f", {done.comparison.drop:.2f} on the third that it was not fitted to"
        if fresh:
            line += f", {compare(done.network, *fresh, model).drop:.2f} on fresh rows"
        print(line, flush=True)

    design = unrolled_design(ours.network.scoring, Unrolled(0), "top")
    cells = packed_cells(design.verilog.result(), "ice40", abc=False)
    print(f"macsim: {cells:,} cells", flush=True)
    peers = peer_cells(uniform.network, abc=False)
    print("; ".join(f"{peer}: {count:,} cells" for peer, count in peers.items()))
    ratio = cells / min(peers.values())
    print(f"Ratio {ratio:.2f} (floor {FLOOR}, goal {GOAL})")
    return int(ratio > FLOOR or not ours.within_budget)


if __name__ == "__main__":
    sys.exit(main())
