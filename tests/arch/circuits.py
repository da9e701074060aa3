"""Seeded layers of every kind that a circuit lowers, and rows that probe them."""

import numpy as np

from macsim.arch.circuit import Circuit, lower_layer
from macsim.fixed import Encoding, Format, Mac
from macsim.fixed.modes import ROUNDINGS
from macsim.flow.stimulus import every_row
from macsim.network import MacStage, Requantize, Thresholds, golden

FAMILIES = ("ice40", "ecp5", "xc7")
INPUTS = ("u1.0", "bipolar", "ternary", "u2.0", "s3.0", "u4.0", "s4.0", "u6.0", "s8.0")


def random_layer(seed):
    """An input format, and a MAC stage with what may follow it."""
    rng = np.random.default_rng(seed)
    x, w = Format.parse(INPUTS[seed % len(INPUTS)]), Format(int(rng.integers(2, 9)))
    inputs, neurons = int(rng.choice([1, 2, 3, 7, 20])), int(rng.integers(1, 7))
    weights = rng.integers(w.min, w.max + 1, (inputs, neurons))
    weights *= rng.random(weights.shape) < rng.choice([0.4, 1, 1])
    reach = int(np.abs(weights).sum(0).max()) * max(x.max, -x.min) // 2 + 1
    dense = MacStage(weights, rng.integers(-reach, reach, neurons) * (seed % 5 > 0), Mac(x, w))
    kind, ones = rng.integers(4), np.ones(neurons)
    if kind == 0:
        return x, [dense]
    if kind == 1:
        out = Format.parse(str(rng.choice(["u1.0", "bipolar", "ternary", "u2.0", "s3.0", "u4.0"])))
        levels = rng.integers(-reach, reach + 1, (neurons, rng.integers(1, out.levels)))
        return x, [dense, Thresholds(np.sort(levels), Encoding(out, ones))]
    out = Format(int(rng.integers(2, 7)), signed=bool(rng.integers(2)))
    zero = rng.integers(out.min, out.max + 1, neurons) * rng.integers(2)
    slope = rng.choice([1, 1, 1, 4, 3, -1, -6, 0, 181], neurons)
    after = Requantize(
        slope,
        rng.integers(0, (reach * np.abs(slope)).max().item().bit_length() + 1, neurons),
        Encoding(out, ones, zero),
        str(rng.choice([*ROUNDINGS, "half_even", "half_even"])),
        rng.integers(-2, 4, neurons) if rng.integers(3) == 0 else None,
        zero if rng.integers(2) else None,
    )
    return x, [dense, after]


def probes(format, dense, seed=0, count=200):
    """Every row if they are few; else random rows and those that drive each sum to its ends."""
    if format.levels**dense.inputs <= 512:
        return every_row(format, dense.inputs)
    steps = np.random.default_rng(seed).integers(0, format.levels, (count, dense.inputs))
    steps[: count // 2] = steps[: count // 2] % 2 * (format.levels - 1)
    ends = [np.where(side * dense.weights.T > 0, format.max, format.min) for side in (1, -1)]
    return np.concatenate([format.min + steps * format.spacing, *ends])


def expected(stages, rows):
    for stage in stages:
        rows = golden.apply(stage, rows)
    return rows


def on_ports(format, rows):
    return (rows + 1) // 2 if format.bipolar else rows


def lowered(format, stages, family, **options):
    circuit = Circuit()
    inputs = [circuit.input(format) for _ in range(stages[0].inputs)]
    return circuit.finish(lower_layer(circuit, inputs, stages, family, **options))
