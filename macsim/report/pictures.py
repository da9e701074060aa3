"""A simulation's three pictures."""

import itertools
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from macsim.arch import Vector
from macsim.arch.gemm import Tiling
from macsim.arch.occupancy import products_per_cell
from macsim.arch.spec import parse_unit
from macsim.arch.systolic import GemmSchedule
from macsim.errors import MacsimError
from macsim.flow.simulation import Simulation
from macsim.report.array_plot import utilization_map
from macsim.report.roofline_plot import roofline
from macsim.report.timeline_plot import CLOSE_UP_FOLDS, LayerSpan, timeline


def pictures(result: Simulation) -> dict[str, Figure]:
    """The map of cell `utilization`, the `roofline` and the `timeline`, as matplotlib figures."""
    if not isinstance(result, Simulation):
        raise MacsimError(
            f"pictures are of a Simulation, not a {type(result).__name__}; "
            "make one with macsim.simulate or macsim.simulate_topology"
        )
    if result.counts:
        raise MacsimError("pictures show physical timing; simulate without SCALE-Sim's")
    if not result.rows:
        raise MacsimError("this simulation ran no rows, so it has no pictures; give it some")
    arch = parse_unit(result.system.arch, "a picture")
    layers, costs = result.layers, result.costs
    full, short = divmod(result.rows, result.batch)
    products = np.sum(
        [
            count * products_per_cell(cost.gemm.stacked(rows), arch).astype(np.float64)
            for cost in costs
            for count, rows in ((full, result.batch), (1, short))
            if count and rows
        ],
        axis=0,
    )
    starts = itertools.accumulate((layer.cycles for layer in layers[:-1]), initial=0)
    return {
        "utilization": utilization_map(products / result.cycles, result.arch),
        "roofline": roofline(
            [layer.name for layer in layers],
            [layer.macs for layer in layers],
            [cost.memory.dram_bytes for cost in costs],
            [layer.cycles for layer in layers],
            arch.multipliers,
            result.system.memory.bandwidth,
        ),
        "timeline": timeline([_span(result, *at) for at in enumerate(starts)]),
    }


def _span(result: Simulation, number: int, start: int) -> LayerSpan:
    arch, use = result.system.unit, result.costs[number].memory
    gemm = result.costs[number].gemm.stacked(result.batch)
    if not isinstance(arch, Vector):
        span = LayerSpan.of(GemmSchedule(gemm, arch), start, use)
        return replace(span, cycles=use.cycles, folds=use.folds)
    beats, lanes = Tiling.of(gemm, arch).row_folds, min(gemm.n, arch.lanes)
    stalls = tuple(fold.stall_cycles for fold in use.timeline(0, CLOSE_UP_FOLDS))
    return LayerSpan(
        gemm.name, start, use.cycles, use.stall_cycles, use.folds,
        period=max(beats, lanes), fill=0, drain=lanes, stalls=stalls, steps=beats,
    )  # fmt: skip
