import io

import numpy as np
import pytest

from macsim.arch.gemm import Gemm
from macsim.arch.memory import Memory, memory_use
from macsim.arch.systolic import GemmSchedule
from macsim.report.array_plot import LayerSpan, roofline, timeline, utilization_map

FORMULA = r"$\nosuch{$"  # Drawing this as mathematics fails.


def drawn(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return figure.axes


def bars(axes):
    """Each collection's bars, as their first clock and the clock after their last."""
    return [
        [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in collection.get_paths()]
        for collection in axes.collections
    ]


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (1, 256), (256, 256)])
def test_a_map_shows_every_cell(rng, shape):
    share = rng.random(shape)
    share[0, 0] = 0
    figure = utilization_map(share, FORMULA)
    axes = drawn(figure)[0]
    assert np.array_equal(axes.images[0].get_array().filled(0), share)
    assert len(axes.texts) == (share.size if max(shape) <= 16 else 0)
    assert f"1 of {share.size:,} cells never work" in figure.get_supxlabel()


def test_a_roofline_places_its_layers_and_its_ridge():
    layers = [FORMULA, "b", "on chip"], [800, 6400, 100], [400, 100, 0], [200, 200, 50]
    axes, key = drawn(roofline(*layers, 64, 4.0))
    compute, memory, on_chip = (dots.get_offsets().tolist() for dots in axes.collections)
    assert (compute, memory, on_chip[0][1]) == ([[64, 32]], [[2, 4]], 2)
    assert axes.lines[0].get_xydata()[1].tolist() == [16, 64]
    assert {FORMULA, "b", "on chip", "44.4%"} <= {text.get_text() for text in key.texts}


def test_a_roofline_of_many_layers_names_a_few_and_counts_the_rest(rng):
    macs, moved, cycles = (10 ** rng.uniform(3, 7, (3, 150))).astype(int).tolist()
    axes, key = drawn(roofline([f"layer{n}" for n in range(150)], macs, moved, cycles, 4096, None))
    assert len(axes.texts) == 12
    shares = [float(text.get_text()[:-1]) for text in key.texts if text.get_text().endswith("%")]
    assert sum(shares) == pytest.approx(100, abs=0.7)


def test_a_stall_freezes_every_fold_under_way():
    layer = LayerSpan(FORMULA, 0, 32, 5, folds=2, period=10, fill=4, drain=3, stalls=(0, 5))
    assert bars(drawn(timeline([layer]))[1]) == [
        *([(0, 4)], [(4, 10), (15, 19)], [(19, 22)]),
        *([(10, 15)], [(15, 19)], [(19, 29)], [(29, 32)]),
    ]


@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_the_last_fold_ends_with_its_layer(dataflow):
    schedule = GemmSchedule(Gemm("small", 7, 6, 5), f"systolic:4x4:{dataflow}")
    use = memory_use(schedule.gemm, schedule.arch, Memory(bandwidth=1), schedule.cycles)
    assert use.stall_cycles
    assert bars(timeline([LayerSpan.of(schedule, 0, use)]).axes[1])[-1][-1][1] == use.cycles


def test_a_timeline_draws_few_of_very_many_folds():
    layers = [LayerSpan(FORMULA, n * 10**13, 10**13, 10**12, 10**12, 9, 0, 3) for n in range(150)]
    above, below = drawn(timeline(layers))
    assert below.get_title("left").endswith("the first 8 of 1,000,000,000,000 folds")
    assert [text.get_text() for text in above.get_legend().texts][::2] == [
        "streaming, 90.0%",
        "stalled, 10.0%",
    ]
