"""What the output stage takes and gives in a row, from the golden model."""

import numpy as np

from macsim.network import golden
from tests.convolutions import CONVOLUTIONS, Maps, random_convolution

# fmt: off
BUILDERS = CONVOLUTIONS | {
    "narrow": lambda: Maps((6, 7), 1, "s4.0")
        .conv(1, kernel=2).pool("sum", kernel=2, padding=1).requantize("s5.0")
        .conv(2, kernel=2).requantize("s4.0").pool("max", kernel=3, stride=1, padding=1)
        .conv(1).pool("max", kernel=2, stride=2, padding=(1, 0, 0, 1)).conv(3).sign().dense(2),
    "elements": lambda: Maps((3, 3), 2, "u4.0")
        .conv(3, kernel=2).requantize("s6.0").requantize("s5.0", each_element=True)
        .conv(2).requantize("s4.0").pool("max", kernel=1, stride=2),
}
# fmt: on
CASES = [*BUILDERS, *range(8)]


def network_of(case):
    return BUILDERS[case]().network() if case in BUILDERS else random_convolution(case)


def streams(network, rng):
    """For one random row, each layer's sums in the order of its visits, and its outputs."""
    format = network.input.format
    codes = format.min + format.spacing * rng.integers(0, format.levels, (1, network.inputs))
    for layer in network.layers:
        codes = golden.apply(layer.dense, codes)
        sums = codes.reshape(-1, layer.neurons)
        if layer.pool:
            # A tap in the padding has a sum that would change any pool.
            edge = np.full((1, layer.neurons), layer.formats[0].max)
            sums = np.concatenate([sums, edge])[layer.pool.patches.pixels.ravel()]
        for stage in layer.output_stages:
            codes = golden.apply(stage, codes)
        yield sums.ravel().tolist(), codes.ravel().tolist()
