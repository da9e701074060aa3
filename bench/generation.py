"""How long an unrolled network's Verilog takes to generate, and how that grows with its weights.

    python -m bench.generation

Both networks are seeded ReLU networks at 8 bits. The time runs from the integer network to the
text, and is the processor's, Yosys's included. The exit status is 1 if the first takes more than
10 s, or if the time grows more than twice as fast as the weights.
"""

import itertools
import os
import sys
from collections.abc import Sequence

import numpy as np

import macsim as ms
from macsim.hdl import AxiStream, UnrolledEngine, to_verilog

SMALL, LARGE = (16, 64, 32, 32, 5), (50, 204, 102, 102, 12)
MOST_SECONDS, MOST_GROWTH = 10.0, 2.0


def converted(sizes: Sequence[int]) -> ms.Network:
    rng, shapes = np.random.default_rng(0), list(itertools.pairwise(sizes))
    layers = [
        ms.Dense(
            rng.normal(0, (2 / shape[0]) ** 0.5, shape),
            rng.normal(0, 0.1, shape[1]),
            "relu" if number < len(shapes) else None,
        )
        for number, shape in enumerate(shapes, 1)
    ]
    return ms.convert(ms.Model(layers), rng.normal(size=(1000, sizes[0])), bits=8, max_drop=np.inf)


def generate(sizes: Sequence[int]) -> tuple[int, float]:
    """The network's weights, and the seconds that its Verilog took."""
    net = converted(sizes)
    start = sum(os.times()[:4])
    engine = UnrolledEngine(net)
    text = to_verilog(AxiStream(engine))
    seconds = sum(os.times()[:4]) - start
    print(
        f"{'-'.join(map(str, sizes))}: {net.macs:,} weights, {len(engine.schedule.circuit):,} "
        f"nodes, {engine.schedule.stages} stages, {len(text) / 1e6:.1f} MB in {seconds:.1f} s"
    )
    return net.macs, seconds


def main() -> int:
    to_verilog(UnrolledEngine(converted((8, 8, 2))))  # What compiles on first use is not timed.
    (few, short), (many, long) = generate(SMALL), generate(LARGE)
    print(f"{many / few:.1f} times the weights took {long / short:.1f} times as long")
    return int(short > MOST_SECONDS or long / short > MOST_GROWTH * many / few)


if __name__ == "__main__":
    sys.exit(main())
