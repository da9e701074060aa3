"""Seeded convolutional TFLite files in any type, and the command that records LiteRT's outputs.

With `ai-edge-litert` installed, `python -m tests.readers.tflite.convolutions` runs its reference
kernels on each and writes `litert.npz` beside this file.
"""

import math
import tempfile
from pathlib import Path

import numpy as np
import tflite

from tests.readers.tflite.writer import Writer

RECORDED = Path(__file__).with_name("litert.npz")
TYPES = ("float32", "int8", "uint8")


class Maps(Writer):
    """Adds operators after the last one. Quantized values are scaled to lie within about 4."""

    def __init__(self, dtype, seed=0):
        super().__init__()
        self.batch = 1
        self.dtype, self.rng = dtype, np.random.RandomState(seed)

    def start(self, *shape):
        self.input, self.shape, self.levels = shape, shape, self.draw_levels()
        self.x = self.tensor((1, *shape), self.dtype, *self.levels)
        return self

    def draw_levels(self, scale=1 / 32):
        if self.dtype == "float32":
            return ()
        zero = self.rng.randint(-30, 30) + 128 * (self.dtype == "uint8")
        return scale * self.rng.uniform(0.7, 1.3), zero

    def draw(self, *shape):
        if self.dtype == "float32":
            return np.float32(self.rng.randint(-127, 128, shape) / 64)
        return (self.rng.randint(-127, 128, shape) + 128 * (self.dtype == "uint8")).astype(
            self.dtype
        )

    def add(self, name, others, shape, levels=None, fused=None, **options):
        self.shape, self.levels = tuple(shape), self.levels if levels is None else levels
        if fused:
            options["FusedActivationFunction"] = getattr(tflite.ActivationFunctionType, fused)
        y = self.tensor((self.batch, *shape), self.dtype, *self.levels)
        self.x = self.operator(name, [self.x, *others], y, **options)
        return self

    def weights(self, shape, axis):
        neurons = shape[axis]
        codes, size = self.draw(*shape), math.sqrt(neurons / math.prod(shape)) / 2
        if self.dtype == "float32":
            return self.constant(codes * np.float32(size)), self.constant(self.draw(neurons))
        each = self.dtype == "int8"
        scale = np.float32(size / 64 * self.rng.uniform(0.5, 1.5, neurons if each else 1))
        bias = self.rng.randint(-999, 999, neurons).astype(np.int32)
        weights = self.constant(codes, scale, 0 if each else 125, axis * each)
        return weights, self.constant(bias, scale * np.float32(self.levels[0]))

    def window(self, kernel, stride, same, dilation=(1, 1)):
        spans = [1 if same else (k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
        size = [(self.shape[k] - spans[k]) // stride[k] + 1 for k in range(2)]
        return size, {"Padding": int(not same), "StrideH": stride[0], "StrideW": stride[1]}

    def conv(
        self, filters, kernel, stride=(1, 1), same=False, dilation=(1, 1), groups=1, fused="NONE"
    ):
        """Depthwise if `groups` is None."""
        size, options = self.window(kernel, stride, same, dilation)
        options |= {"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]}
        if groups:
            name, others = "CONV_2D", self.weights((filters, *kernel, self.shape[2] // groups), 0)
        else:
            name, others = "DEPTHWISE_CONV_2D", self.weights((1, *kernel, filters), 3)
            options["DepthMultiplier"] = filters // self.shape[2]
        return self.add(name, others, (*size, filters), self.draw_levels(), fused, **options)

    def dealt(self, filters, kernel, block, stride=(1, 1)):
        """A dilated convolution as converters write it, with a pixel of padding on every side."""
        extra = -np.add(self.shape[:2], 2) % block
        sides, crops = np.int32(block), np.int32([[0, extra[0]], [0, extra[1]]])
        size, self.batch = (self.shape[:2] + extra + 2) // block, math.prod(block)
        others = [self.constant(sides), self.constant(crops + 1)]
        self.add("SPACE_TO_BATCH_ND", others, (*size, self.shape[2])).conv(filters, kernel, stride)
        size, self.batch = self.shape[:2] * sides - extra, 1
        return self.add("BATCH_TO_SPACE_ND", [others[0], self.constant(crops)], (*size, filters))

    def pool(self, kind, kernel, stride, same=False, fused="NONE"):
        size, options = self.window(kernel, stride, same)
        options |= {"FilterHeight": kernel[0], "FilterWidth": kernel[1]}
        return self.add(f"{kind}_POOL_2D", [], (*size, self.shape[2]), None, fused, **options)

    def reduce(self, name, *axes, keep=False):
        sides = enumerate(self.shape, start=1)
        shape = [1 if axis in axes else n for axis, n in sides if keep or axis not in axes]
        levels = self.draw_levels(1 / 64) if name == "MEAN" else None
        return self.add(name, [self.constant(np.int32(axes))], shape, levels, KeepDims=keep)

    def pad(self, *pads):
        shape = np.add(self.shape, np.sum(pads, axis=1)).tolist()
        return self.add("PAD", [self.constant(np.int32([(0, 0), *pads]))], shape)

    def reshape(self, *shape):
        return self.add("RESHAPE", [self.constant(np.int32([-1, *shape]))], shape)

    def transpose(self, *axes):
        shape = [self.shape[axis - 1] for axis in axes]
        return self.add("TRANSPOSE", [self.constant(np.int32([0, *axes]))], shape)

    def arithmetic(self, name, *shape, fused="NONE"):
        constant = self.constant(self.draw(*shape), *self.draw_levels(1 / 96))
        return self.add(name, [constant], self.shape, self.draw_levels(), fused)

    def activate(self, name, **options):
        return self.add(name, [], self.shape, self.draw_levels(), **options)

    def fully_connected(self, neurons):
        others = self.weights((neurons, math.prod(self.shape)), 0)
        self.reshape(math.prod(self.shape))
        return self.add("FULLY_CONNECTED", others, [neurons], self.draw_levels(), "NONE")


# fmt: off
FILES = {
    "lenet": lambda m: m.start(9, 8, 2).conv(4, (3, 3), same=True, fused="RELU")
        .pool("MAX", (2, 2), (2, 2)).conv(5, (2, 3), fused="RELU6").fully_connected(9),
    "strided": lambda m: m.start(7, 8, 4).conv(6, (3, 2), (2, 3), True, groups=2),
    "dilated": lambda m: m.start(6, 7, 2)
        .conv(4, (2, 3), (1, 1), True, (3, 2), None, "RELU_N1_TO_1"),
    "dealt": lambda m: m.start(7, 6, 2).dealt(4, (3, 2), (2, 3)),
    "mobile": lambda m: m.start(7, 6, 3).pad((0, 1), (2, 1), (0, 0)).conv(4, (3, 3), (2, 2))
        .conv(4, (3, 3), same=True, groups=None).conv(16, (1, 1)).reduce("MEAN", 1, 2),
    "averaged": lambda m: m.start(7, 6, 2).conv(3, (1, 1)).pool("AVERAGE", (2, 2), (1, 1))
        .pool("AVERAGE", (3, 4), (2, 1), True, "RELU"),
    "stem": lambda m: m.start(6, 5, 2).pool("MAX", (2, 2), (1, 1), True).conv(3, (2, 2))
        .pad((1, 1), (1, 1), (0, 0)).pool("MAX", (3, 3), (2, 2), fused="RELU_N1_TO_1"),
    "line": lambda m: m.start(17, 2).pad((2, 0), (0, 0)).reshape(1, 19, 2).conv(4, (1, 3))
        .reshape(17, 1, 4).pool("MAX", (3, 1), (2, 1), True).conv(6, (2, 3), same=True)
        .reshape(9, 6).reduce("REDUCE_MAX", 1),
    "columns": lambda m: m.start(5, 4, 3).conv(3, (1, 1)).reduce("MEAN", 1, keep=True),
    "normalized": lambda m: m.start(5, 5, 3).arithmetic("MUL", 1).arithmetic("SUB", 3)
        .conv(6, (3, 3), same=True, fused="RELU").arithmetic("MUL", 6).arithmetic("ADD", 6)
        .pool("MAX", (2, 2), (2, 2)),
    "rectified": lambda m: m.start(4, 4, 2).conv(4, (2, 2)).activate("LEAKY_RELU", Alpha=0.3)
        .conv(4, (1, 1)).activate("RELU6").conv(6, (1, 1)).activate("RELU_N1_TO_1")
        .activate("RELU"),
    "planes": lambda m: m.start(3, 5, 4).transpose(2, 3, 1).conv(4, (2, 2)).transpose(3, 1, 2)
        .arithmetic("ADD", 4, 1, 1),
    "flattened": lambda m: m.start(4, 5, 2).conv(3, (2, 2)).transpose(3, 1, 2)
        .arithmetic("MUL", 3, 3, 4).fully_connected(8),
}
# fmt: on


def written(name, dtype, path, rows=12, seed=0):
    """Saves the file, and gives rows for it."""
    maps = FILES[name](Maps(dtype, seed))
    maps.save(path)
    return maps.draw(rows, *maps.input)


def litert(path, rows):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    runner = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    runner.allocate_tensors()
    [x], [y], outputs = runner.get_input_details(), runner.get_output_details(), []
    for row in rows:
        runner.set_tensor(x["index"], row.reshape(x["shape"]))
        runner.invoke()
        outputs.append(runner.get_tensor(y["index"]).ravel())
    return np.array(outputs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.tflite")
        cases = ((name, dtype) for name in FILES for dtype in TYPES)
        found = {"_".join(case): litert(file, written(*case, file)) for case in cases}
    np.savez_compressed(RECORDED, **found)
