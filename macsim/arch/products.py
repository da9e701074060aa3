"""A network's layers as matrix products, and the closed-form cycles of one product on its own."""

from dataclasses import replace

from macsim.arch.datapath import Datapath
from macsim.arch.gemm import Gemm, Tiling, Widths, Window
from macsim.arch.spec import Arch, Vector
from macsim.arch.systolic import GemmSchedule
from macsim.fixed import Format
from macsim.network import IntegerNetwork, Layer


def gemms_of(network: IntegerNetwork) -> tuple[Gemm, ...]:
    """Each layer's product for one row, as a topology would give it."""
    return tuple(map(_gemm, network.layers))


def engine_gemms(network: IntegerNetwork) -> tuple[Gemm, ...]:
    """The same as an engine runs it, with no stored padding and no position that a pool omits."""
    gemms = []
    for layer, gemm in zip(network.layers, gemms_of(network), strict=True):
        if (patches := layer.dense.patches) and (window := gemm.window):
            height, width = map(max, patches.size, patches.kernel)
            window = replace(window, height=height, width=width)
            shared = window.touched <= layer.positions * gemm.k
            gemm = replace(gemm, m=layer.positions, window=window if shared else None)
        gemms.append(gemm)
    return tuple(gemms)


def _gemm(layer: Layer) -> Gemm:
    dense, window = layer.dense, None
    formats = dense.mac.x, dense.mac.w, layer.formats[0], layer.formats[-1]
    if patches := dense.patches:
        channels = patches.channels // dense.groups
        window = Window.giving(patches.output, patches.kernel, patches.stride, channels)
    sizes = dense.positions, layer.neurons // dense.groups, dense.depth, dense.groups
    return Gemm(dense.name, *sizes, window, Widths(*(format.bits for format in formats)))


def product_cycles(gemm: Gemm, arch: Arch) -> int:
    """Clocks from the first operand in to the last exact sum out, when memory never stalls.

    A vector unit runs each group as a network of one layer.
    """
    if not isinstance(arch, Vector):
        return GemmSchedule(gemm, arch).cycles
    tiling, any_format = Tiling.of(gemm, arch), Format(8)
    beats, last_lanes = tiling.row_folds, (gemm.n - 1) % arch.lanes + 1
    # A fold lasts until the one before it has drained, which the very first need not wait for.
    row = (tiling.column_folds - 1) * max(beats, arch.lanes) + max(beats, last_lanes)
    lanes = Datapath(any_format, any_format, any_format, arch.width).latency
    return gemm.groups * (gemm.m * row + min(beats, last_lanes) + lanes + 2)
