import csv
from dataclasses import replace

import pytest

from macsim.arch import scalesim
from macsim.arch.gemm import Gemm, Window
from macsim.arch.scalesim import scalesim_counts
from macsim.arch.spec import Systolic, Vector
from macsim.errors import MacsimError

WINDOW = ("ifmap_h", "ifmap_w", "filter_h", "filter_w", "channels", "stride")


@pytest.mark.parametrize(("name", "runs"), [("gemm", 45), ("conv", 15)])
def test_every_reference_run_to_the_last_digit(corpus, name, runs):
    with (corpus / f"arrays/reference_{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == runs
    for row in rows:
        size = {key: int(text) for key, text in row.items() if text.isdigit()}
        gemm = Gemm("product", size["M"], size["N"], size["K"])
        macs, arch = gemm.macs, Systolic(size["rows"], size["cols"], row["dataflow"])
        if name == "conv":
            gemm = Gemm.convolution("conv", Window(*map(size.get, WINDOW)), size["num_filters"])
        counts = scalesim_counts(gemm, arch)
        assert (counts.macs, counts.cycles, 0) == (macs, size["total_cycles"], size["stall_cycles"])
        assert counts.utilization * 100 == pytest.approx(float(row["overall_util"]), rel=1e-15)
        assert counts.mapping_efficiency * 100 == float(row["mapping_eff"])
        assert counts.input_reads == size["sram_ifmap_reads"]
        assert counts.weight_reads == size["sram_filter_reads"]
        assert counts.output_writes == size["sram_ofmap_writes"]


def test_its_faults_are_kept():
    counts = scalesim_counts(Gemm("g", 2, 2, 2), Systolic(1, 1, "os"))
    assert (counts.cycles, counts.utilization, counts.output_writes) == (7, 8 / 7, 4 + 4 * 2)
    assert scalesim_counts(Gemm("g", 1, 1, 1), Systolic(1, 1, "os")).cycles == 0


def test_each_stride_rounds_its_own_side_up():
    gemm = Gemm.convolution("c", Window(8, 10, 3, 3, 1, 2, 3), 1)
    assert (gemm.m, scalesim_counts(gemm, Systolic(4, 4, "ws")).macs) == (3 * 3, 4 * 4 * 9)


def test_depthwise_channels_are_layers_of_their_own():
    gemm, arch = Gemm.convolution("c", Window(8, 8, 3, 3, 1), 2), Systolic(4, 4, "is")
    one, five = scalesim_counts(gemm, arch), scalesim_counts(replace(gemm, groups=5), arch)
    summed = "macs", "cycles", "input_reads", "weight_reads", "output_writes"
    assert five == replace(one, **{name: 5 * getattr(one, name) for name in summed})


@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_many_folds_need_no_sum(dataflow, monkeypatch):
    gemm, arch = Gemm("g", 50, 31, 27), Systolic(4, 7, dataflow)
    summed = scalesim_counts(gemm, arch)
    monkeypatch.setattr(scalesim, "MAX_SUMMED_FOLDS", 0)
    closed = scalesim_counts(gemm, arch)
    assert closed.mapping_efficiency == pytest.approx(summed.mapping_efficiency, rel=1e-13)
    assert closed.compute_utilization == pytest.approx(summed.compute_utilization, rel=1e-13)


def test_a_vector_unit_is_refused():
    with pytest.raises(MacsimError, match="for systolic arrays"):
        scalesim_counts(Gemm("g", 1, 1, 1), Vector(8))
