"""A network's layers as matrix products, and the closed-form cycles of one product on its own."""

from macsim.arch.datapath import Datapath
from macsim.arch.gemm import Gemm, Tiling, Widths
from macsim.arch.spec import Arch, Vector
from macsim.arch.systolic import GemmSchedule
from macsim.fixed import Format
from macsim.network import IntegerNetwork


def gemms_of(network: IntegerNetwork) -> tuple[Gemm, ...]:
    """Each layer's product for one row."""
    gemms = []
    for layer in network.layers:
        dense = layer.dense
        formats = dense.mac.x, dense.mac.w, layer.formats[0], layer.formats[-1]
        widths = Widths(*(format.bits for format in formats))
        gemms.append(Gemm(dense.name, 1, layer.neurons, dense.inputs, widths=widths))
    return tuple(gemms)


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
