"""Seeded integer networks of convolutions and pools, which between them use every setting."""

import numpy as np

from macsim.fixed import Encoding, Format, Mac
from macsim.network import (
    Argmax,
    IntegerNetwork,
    MacStage,
    Patches,
    Pool,
    Requantize,
    Thresholds,
    Transpose,
    golden,
)


class Maps:
    """Builds a network stage by stage, scaled on sample rows so that its codes do not saturate."""

    def __init__(self, size, channels, format, seed=0, channels_first=False):
        self.rng, self.stages = np.random.default_rng(seed), []
        self.size, self.channels, self.first = size, channels, channels_first
        self.input = self.encoding = Encoding(format, channels=size[0] * size[1] * channels)
        self.codes = self.draw(self.input.format, (6, self.input.channels))

    def draw(self, format, shape):
        return format.min + format.spacing * self.rng.integers(0, format.levels, shape)

    def add(self, stage, patches=None):
        self.stages.append(stage)
        self.encoding, self.codes = stage.output, golden.apply(stage, self.codes)
        if patches:
            self.size, self.channels, self.first = patches.output, stage.output.channels, False
        return self

    def patches(self, **settings):
        return Patches(self.size, self.channels, channels_first=self.first, **settings)

    def conv(self, filters, w="s4.0", groups=1, mac=(), **settings):
        patches, mac = self.patches(**settings), Mac(self.encoding.format, w, *mac)
        weights = self.draw(mac.w, (patches.taps * self.channels // groups, filters))
        fill = 0 if mac.x.bipolar else self.draw(mac.x, self.channels)
        bias, name = self.rng.integers(-9, 9, filters), f"conv{len(self.stages)}"
        return self.add(MacStage(weights, bias, mac, 1, name, patches, groups, fill), patches)

    def dense(self, neurons, w="s4.0"):
        mac = Mac(self.encoding.format, w)
        weights = self.draw(mac.w, (self.codes.shape[1], neurons))
        self.size, self.channels = (1, 1), neurons
        return self.add(MacStage(weights, 3, mac, name=f"dense{len(self.stages)}"))

    def pool(self, reduce, **settings):
        patches = self.patches(**settings)
        format = Pool.format_for(reduce, patches, self.encoding.format)
        return self.add(Pool(reduce, patches, Encoding(format, channels=self.channels)), patches)

    def requantize(self, format, each_element=False):
        count, format = self.codes.shape[1] if each_element else self.channels, Format.parse(format)
        spread, middle = max(np.ptp(self.codes), 1), self.codes.mean()
        slope = np.ceil(self.rng.uniform(0.8, 1.5, count) * 256 * format.levels / spread)
        zero = np.rint((format.min + format.max) / 2 - middle * slope / 256)
        return self.add(Requantize(slope.astype(int), 8, Encoding(format, 1, zero.astype(int))))

    def sign(self):
        levels = np.median(self.codes.reshape(-1, self.channels), axis=0).astype(int)[:, None]
        return self.add(Thresholds(levels, Encoding("bipolar", channels=self.channels)))

    def transpose(self):
        return self.add(Transpose.of(self.encoding, self.channels, self.codes.shape[1]))

    def argmax(self):
        return self.add(Argmax(self.codes.shape[1]))

    def network(self):
        return IntegerNetwork(self.input, self.stages)


# fmt: off
CONVOLUTIONS = {
    "lenet": lambda: Maps((8, 8), 1, "u8.0")
        .conv(4, "s8.0", kernel=3, padding="same").requantize("u8.0")
        .pool("max", kernel=2, stride=2)
        .conv(5, "s8.0", kernel=3, padding=1).requantize("u8.0").pool("max", kernel=3, stride=3)
        .dense(4, "s8.0"),
    "planes": lambda: Maps((5, 7), 3, "s4.0", channels_first=True)
        .conv(4, kernel=(2, 3), stride=(2, 1), padding=(1, 0, 0, 2), dilation=(1, 2))
        .requantize("s5.0").transpose(),
    "separable": lambda: Maps((5, 4), 4, "u4.0")
        .conv(8, groups=4, kernel=3, stride=2, padding=1).requantize("u4.0")
        .conv(6, groups=2).requantize("s4.0").pool("sum", kernel=(3, 2)).requantize("s6.0")
        .dense(3),
    "line": lambda: Maps((1, 13), 2, "s6.0")
        .conv(3, kernel=(1, 4), padding="same").pool("max", kernel=(1, 3), stride=2, padding=(0, 1))
        .requantize("u5.0").pool("sum", kernel=(1, 3), stride=(1, 2), padding=(0, 1))
        .requantize("u5.0", each_element=True),
    "binary": lambda: Maps((5, 5), 2, "bipolar")
        .conv(4, "bipolar", kernel=3, padding=1).sign().pool("max", kernel=2, stride=2)
        .conv(3, "ternary", kernel=2, padding=(0, 0, 1, 1)).sign().dense(3, "bipolar").argmax(),
    "pooled_first": lambda: Maps((4, 5), 2, "s4.0", channels_first=True)
        .pool("max", kernel=2, dilation=(1, 2))
        .conv(3, mac=("s7.0",), kernel=2, padding=1).requantize("s4.0").dense(2),
}
# fmt: on


def random_convolution(seed):
    """One or two convolutions of any geometry, each perhaps pooled, and then any ending."""
    rng = np.random.default_rng(seed)
    size, channels = tuple(rng.integers(1, 8, 2).tolist()), int(rng.integers(1, 5))
    maps = Maps(size, channels, rng.choice(["u4.0", "s8.0", "u8.0", "u1.0"]), seed, seed % 2)

    def window():
        kernel = [int(rng.integers(1, min(side, 3) + 1)) for side in maps.size]
        sides = zip(maps.size, kernel, strict=True)
        dilation = [2 if side > 2 * k and rng.random() < 0.4 else 1 for side, k in sides]
        padding, stride = rng.integers(0, kernel * 2).tolist(), rng.integers(1, 4, 2).tolist()
        return {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}

    for _ in range(rng.integers(1, 3)):
        groups = int(rng.choice([g for g in range(1, 9) if maps.channels % g == 0]))
        filters = groups * int(rng.integers(1, 1 + max(2, 8 // groups)))
        maps.conv(filters, rng.choice(["s4.0", "s8.0"]), groups, **window())
        maps.requantize(rng.choice(["u4.0", "s8.0", "u8.0"]))
        if (kind := rng.choice(["max", "sum", "none"])) != "none":
            maps.pool(str(kind), **window())
    ending = rng.integers(3)
    return (maps.dense(3) if ending == 0 else maps.transpose() if ending == 1 else maps).network()
