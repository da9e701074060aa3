"""Seeded integer networks that between them use every stage, and rows to run through them."""

import numpy as np

from macsim.conversion import smooth
from macsim.fixed import Encoding, Mac
from macsim.network import Argmax, IntegerNetwork, MacStage, Requantize, Table, Thresholds, golden


def random_codes(rng, format, shape):
    levels = rng.integers(0, format.levels, shape, dtype=np.int64)
    return (format.min + levels * format.spacing).astype(format.dtype)


class Chain:
    """Builds a network stage by stage, scaled on sample rows so that codes do not just saturate."""

    def __init__(self, seed, inputs, format):
        self.rng = np.random.default_rng(seed)
        self.input = self.last = Encoding(format, channels=inputs)
        self.rows = random_codes(self.rng, self.input.format, (16, inputs)).astype(np.int64)
        self.stages = []

    def add(self, stage):
        self.stages.append(stage)
        self.rows, self.last = golden.apply(stage, self.rows), stage.output
        return self

    def dense(self, neurons, w="s8.0", **accumulator):
        mac = Mac(self.last.format, w, **accumulator)
        weights = random_codes(self.rng, mac.w, (self.last.channels, neurons))
        if mac.acc:
            bias = random_codes(self.rng, mac.acc, neurons) // 2
        else:
            bias = -golden.matmul(self.rows[:1], weights, mac)[0] // 2
        return self.add(MacStage(weights, bias, mac, name=f"dense{len(self.stages)}"))

    def requantize(self, format, rounding="half_even", leaky=False, zero_point=0, precision=5):
        output = Encoding(format, zero_point=zero_point, channels=self.last.channels)
        multiplier = self.rng.integers(2 ** (precision - 1), 2**precision, output.channels)
        largest = np.abs(self.rows).max(axis=0).astype(float) * multiplier + 1
        shift = np.log2(largest / output.format.max).clip(0).astype(int)
        negative = multiplier // 4 if leaky else None
        return self.add(Requantize(multiplier, shift, output, rounding, negative))

    def thresholds(self, format):
        output = Encoding(format, channels=self.last.channels)
        picks = self.rng.integers(0, len(self.rows), output.format.levels - 1)
        return self.add(Thresholds(np.sort(self.rows[picks].T), output))

    def table(self, format, degree, shift, segments=5):
        """Seeded coefficients, for inputs that also fall beyond both ends."""
        output = Encoding(format, channels=self.last.channels)
        span = output.format.max << 2
        return self.add(
            Table(self.rng.integers(-span, span, (segments, degree + 1)), shift, 2, output)
        )

    def squash(self, name, bits):
        scale = 4 / (np.abs(self.rows).max() + 1) / self.last.format.step
        for stage in smooth.squash(
            name, Encoding(self.last.format, scale, channels=self.last.channels), bits, ""
        )[0]:
            self.add(stage)
        return self

    def softmax(self, bits, with_class=False):
        scale = 6 / (np.abs(self.rows).max() + 1) / self.last.format.step
        scores = Encoding(self.last.format, scale, channels=self.last.channels)
        return self.add(smooth.softmax(scores, bits, "", with_class)[0])

    def argmax(self):
        return self.add(Argmax(self.last.channels))

    def network(self):
        return IntegerNetwork(self.input, self.stages)


def lossy(overflow):
    chain = Chain(6, 14, "s6.3").dense(7, "s5.2", acc="s8.2", overflow=overflow)
    return chain.requantize("s6.1").dense(
        5, "s4.0", acc="s11.3", rounding="floor", overflow=overflow
    )


CHAINS = {
    "one_weight": lambda: Chain(0, 1, "s4.0").dense(1),
    "one_layer": lambda: Chain(1, 5, "s8.4").dense(19),
    "relu": lambda: (
        Chain(2, 23, "u8.0").dense(17).requantize("u8.0").dense(9).requantize("u8.0").dense(4)
    ),
    "steps": lambda: (
        Chain(3, 9, "u1.0").dense(6, "s3.0").thresholds("u1.0").dense(2).thresholds("u1.0")
    ),
    "bipolar": lambda: (
        Chain(4, 21, "bipolar")
        .dense(10, "bipolar")
        .thresholds("ternary")
        .dense(7, "ternary")
        .thresholds("bipolar")
    ),
    "mixed": lambda: (
        Chain(5, 7, "s5.2")
        .requantize("u4.0", "half_up", zero_point=7)
        .dense(11, "u3.0")
        .requantize("s9.0", "half_away", leaky=True, zero_point=-3)
        .thresholds("s3.0")
        .dense(3, "s12.0")
        .thresholds("u4.0")
        .requantize("u6.0", "ceil")
        .dense(6, "s4.0")
        .requantize("s8.0", "toward_zero", precision=31)
    ),
    "back_to_back": lambda: Chain(9, 6, "s4.0").dense(5, "s4.0").dense(3, "s4.0"),
    "wide": lambda: Chain(7, 6, "s24.0").dense(5, "s24.0").requantize("s32.0").dense(3, "s28.0"),
    "smooth": lambda: (
        Chain(10, 6, "u8.0")
        .dense(5)
        .squash("tanh", 8)
        .dense(4)
        .squash("sigmoid", 16)
        .dense(5)
        .squash("tanh", 8)
        .dense(3)
        .squash("sigmoid", 4)
    ),
    "tables": lambda: (
        Chain(11, 4, "s6.0")
        .table("s7.0", 1, 2)
        .dense(6, "s2.0")
        .table("s9.0", 2, 5)
        .table("s4.0", 0, 4)
        .dense(3)
    ),
    "softmax": lambda: Chain(12, 7, "u8.0").dense(6).requantize("u8.0").dense(10).softmax(16),
    "softmax_and_class": lambda: Chain(13, 1, "s3.0").dense(9, "s2.0").softmax(3, with_class=True),
    "argmax": lambda: Chain(14, 3, "bipolar").dense(7, "ternary").argmax(),
    "saturating": lambda: lossy("saturate"),
    "symmetric": lambda: lossy("saturate_symmetric"),
    "wrapping": lambda: lossy("wrap"),
}


def network(name):
    return CHAINS[name]().network()


def rows_for(network, count=12, seed=0):
    """Input codes: both extremes, then seeded rows."""
    format = network.input.format
    rows = random_codes(np.random.default_rng(seed), format, (count, network.inputs))
    rows[0], rows[1] = format.min, format.max
    return rows
