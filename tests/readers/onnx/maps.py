"""Seeded ONNX graphs of convolutions and pools, whose constants keep float32 arithmetic exact."""

import numpy as np

from tests.readers.onnx.graphs import Graph


class Maps(Graph):
    """It follows the shape of the latest tensor, `[channels][...]`, by running the graph."""

    def __init__(self, *shape, seed=0):
        super().__init__(("N", *shape), opset=22)  # Earlier ones infer wrong shapes for ceil_mode.
        self.rng = np.random.default_rng(seed)

    def whole(self, *shape, top=3):
        return self.rng.integers(-top, top + 1, shape).astype(np.float32)

    def rows(self, count=4, top=9):
        return self.whole(count, *self.shape[1:], top=top)

    @property
    def sizes(self):
        return self.runtime(self.rows(1)).shape[1:] if self.nodes else self.shape[1:]

    def conv(self, filters, *kernel, group=1, **attributes):
        weights = self.whole(filters, self.sizes[0] // group, *kernel)
        return self("Conv", ..., weights, self.whole(filters), group=group, **attributes)

    def scaled(self, gains):
        """A BatchNorm with these gains, and a whole offset."""
        count = len(gains)
        parameters = np.float32(gains), self.whole(count) + 4, np.zeros(count), np.ones(count)
        return self("BatchNormalization", ..., *parameters, epsilon=0.0)

    def classify(self, neurons=3):
        self("Flatten")
        return self("Gemm", ..., self.whole(self.sizes[0], neurons), self.whole(neurons))

    def window(self, pool=False):
        """A kernel, and attributes that fit the latest tensor."""
        rng, sizes = self.rng, self.sizes[1:]
        kernel = [int(rng.integers(1, min(size, 3) + 1)) for size in sizes]
        strides = rng.integers(1, 4, len(sizes)).tolist()
        if (mode := rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID", "", "", ""])) != "":
            # ONNX Runtime crops the map where SAME needs less than no padding.
            return kernel, {"auto_pad": mode, "strides": np.minimum(strides, kernel).tolist()}
        gaps = [
            int(rng.integers(1, 3)) if n > 2 * k else 1 for n, k in zip(sizes, kernel, strict=True)
        ]
        pads = rng.integers(0, np.array(kernel * 2) + (0 if pool else 2)).tolist()
        ceil = {"ceil_mode": int(rng.integers(2))} if pool else {}
        return kernel, {"strides": strides, "dilations": gaps, "pads": pads, **ceil}

    def filters(self):
        """Random weights, and the attributes of their Conv."""
        channels, (kernel, attributes) = self.sizes[0], self.window()
        group = int(self.rng.choice([g for g in range(1, 9) if channels % g == 0]))
        count = group * int(self.rng.integers(1, 1 + max(1, 6 // group)))
        return self.whole(count, channels // group, *kernel), {"group": group, **attributes}

    def pool(self, kind):
        kernel, attributes = self.window(pool=True)
        if kind == "Average":
            attributes["count_include_pad"] = int(self.rng.integers(2))
        return self(f"{kind}Pool", kernel_shape=kernel, **attributes)


def random_input(seed):
    """A map of one or two dimensions, given channels first, channels last or flat."""
    rng = np.random.default_rng(seed)
    channels, sizes = int(rng.integers(1, 5)), rng.integers(1, 10, rng.choice([1, 2, 2])).tolist()
    layout = rng.integers(3)
    if layout == 0:
        return Maps(channels, *sizes, seed=seed)
    if layout == 1:
        g = Maps(*sizes, channels, seed=seed)
        g("Transpose", perm=[0, len(sizes) + 1, *range(1, len(sizes) + 1)])
    else:
        g = Maps(channels * int(np.prod(sizes)), seed=seed)
        g("Reshape", ..., [-1, channels, *sizes])
    return g
