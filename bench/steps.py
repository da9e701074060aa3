"""Step neurons at 8 bits: how many decisions conversion changes, beside plain rounding.

    python -m bench.steps

Weights and rows are Gaussian and seeded. Plain rounding takes the same input codes, scales each
neuron's largest weight to 127 and keeps its bias exact. The exit status is 1 if conversion changes
more calibration rows than that does.
"""

import sys
import time

import numpy as np

import macsim as ms

# Inputs, neurons and calibration rows.
CASES = ((8, 32, 20), (16, 32, 500), (784, 256, 10_000))
HELD_OUT = 10_000


def rounded(layer: ms.Dense, net: ms.Network, x: np.ndarray) -> np.ndarray:
    step = net.input.step[:, None]
    unit = np.abs(layer.weights * step).max(axis=0) / 127
    weights = np.rint(layer.weights * step / unit) * unit / step
    return net.input.decode(net.encode(x)) @ weights + layer.bias >= 0


def main() -> int:
    rng, failed = np.random.default_rng(0), False
    for inputs, neurons, rows in CASES:
        layer = ms.Dense(rng.normal(size=(inputs, neurons)), rng.normal(size=neurons), "step")
        seen, unseen = rng.normal(size=(rows, inputs)), rng.normal(size=(HELD_OUT, inputs))
        start = time.perf_counter()
        net = ms.convert(ms.Model([layer]), seen, bits=8)
        print(
            f"{inputs} inputs, {neurons} neurons, {rows} rows: {time.perf_counter() - start:.2f} s"
        )
        for name, x in (("calibration", seen), ("held out", unseen)):
            source = layer.sums(x) >= 0
            plain, kept = rounded(layer, net, x) != source, (net.run(x) > 0) != source
            failed |= x is seen and kept.sum() > plain.sum()
            print(
                f"  {name:12} rounded {plain.sum():6} ({plain.mean():.2%}), "
                f"converted {kept.sum():6} ({kept.mean():.2%})"
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
