import csv
from dataclasses import replace

import pytest

from macsim.arch.gemm import Gemm, Window
from macsim.arch.memory import Memory, memory_use
from macsim.arch.spec import Systolic, Vector
from macsim.errors import MacsimError
from macsim.readers.topology import read_topology
from macsim.writers.scalesim import LayerReport, report_texts, topology_text

LAYERS = [
    Gemm("fc", 13, 2, 7),
    Gemm.convolution("edge", Window(8, 7, 3, 3, 2, 3), 7),
    Gemm.convolution("gaps", Window(6, 6, 1, 1, 5, 2), 3),
    Gemm.convolution("deep", Window(5, 5, 2, 2, 1), 1, groups=2),
]
# What SCALE-Sim 3.0.0 printed for topology_text(LAYERS) on 5 rows by 3 columns, less its DRAM.
COMPUTE = {
    "os": [
        "38, 0, 31.92982456140351, 57.777777777777786, 31.11111111111111,",
        "143, 0, 52.86713286713287, 70.0, 52.5,",
        "43, 0, 37.2093023255814, 80.0, 36.36363636363636,",
        "39, 0, 10.94017094017094, 26.666666666666668, 10.666666666666668,",
        "39, 0, 10.94017094017094, 26.666666666666668, 10.666666666666668,",
    ],
    "ws": [
        "47, 0, 25.81560283687943, 46.666666666666664, 23.333333333333332,",
        "239, 0, 31.631799163179917, 69.99999999999999, 28.636363636363637,",
        "26, 0, 61.53846153846154, 100.0, 55.172413793103445,",
        "26, 0, 16.41025641025641, 26.666666666666668, 14.71264367816092,",
        "26, 0, 16.41025641025641, 26.666666666666668, 14.71264367816092,",
    ],
    "is": [
        "129, 0, 9.405684754521964, 60.66666666666667, 8.088888888888889,",
        "215, 0, 35.16279069767442, 89.99999999999999, 31.5,",
        "83, 0, 19.27710843373494, 88.88888888888889, 16.666666666666664,",
        "71, 0, 6.009389671361502, 71.11111111111111, 5.079365079365079,",
        "71, 0, 6.009389671361502, 71.11111111111111, 5.079365079365079,",
    ],
}
SRAM = {
    "os": [
        "1.0, 35.0, 91, 1.0, 34.0, 42, 6.0, 37.0, 50,",
        "1.0, 134.0, 486, 1.0, 138.0, 252, 17.0, 141.0, 111,",
        "1.0, 27.0, 80, 1.0, 40.0, 60, 4.0, 43.0, 80,",
        "1.0, 34.0, 64, 1.0, 34.0, 16, 3.0, 37.0, 48,",
        "1.0, 34.0, 64, 1.0, 34.0, 16, 3.0, 37.0, 48,",
    ],
    "ws": [
        "6.0, 43.0, 91, 1.0, 29.0, 14, 9.0, 46.0, 52,",
        "6.0, 232.0, 486, 1.0, 225.0, 126, 9.0, 237.0, 252,",
        "6.0, 20.0, 80, 1.0, 5.0, 15, 9.0, 26.0, 48,",
        "6.0, 24.0, 64, 2.0, 5.0, 4, 9.0, 24.0, 16,",
        "6.0, 24.0, 64, 2.0, 5.0, 4, 9.0, 24.0, 16,",
    ],
    "is": [
        "1.0, 122.0, 91, 6.0, 125.0, 70, 9.0, 127.0, 52,",
        "1.0, 185.0, 162, 6.0, 212.0, 378, 9.0, 215.0, 252,",
        "1.0, 47.0, 80, 6.0, 82.0, 90, 9.0, 81.0, 48,",
        "2.0, 65.0, 64, 6.0, 69.0, 24, 9.0, 69.0, 16,",
        "2.0, 65.0, 64, 6.0, 69.0, 24, 9.0, 69.0, 16,",
    ],
}


def columns(layers):
    """Every column of the three reports, by its heading."""
    found = {}
    for text in report_texts(layers).values():
        for heading, *cells in zip(*csv.reader(text.splitlines()), strict=True):
            if heading:
                found[heading.strip()] = list(map(float, cells))
    return found


@pytest.mark.parametrize("dataflow", COMPUTE)
def test_the_rows_are_scalesims_to_the_last_digit(dataflow):
    arch = Systolic(5, 3, dataflow)
    texts = report_texts([LayerReport.scalesim(gemm, arch, Memory()) for gemm in LAYERS])
    compute, _, detail = (text.splitlines()[1:] for text in texts.values())
    assert [row.split(", ", 2)[2] for row in compute] == COMPUTE[dataflow]
    for number, (row, sram) in enumerate(zip(detail, SRAM[dataflow], strict=True)):
        assert row.startswith(f"{number}, {sram} ")


def test_the_files_and_their_headers():
    texts = report_texts([])
    assert texts.pop("COMPUTE_REPORT.csv") == (
        "LayerID, Total Cycles (incl. prefetch), Total Cycles, Stall Cycles, Overall Util %, "
        "Mapping Efficiency %, Compute Util %,\n"
    )
    assert texts.pop("BANDWIDTH_REPORT.csv") == (
        "LayerID, Avg IFMAP SRAM BW, Avg FILTER SRAM BW, Avg OFMAP SRAM BW, Avg IFMAP DRAM BW, "
        "Avg FILTER DRAM BW, Avg OFMAP DRAM BW,\n"
    )
    detail = texts.pop("DETAILED_ACCESS_REPORT.csv")
    assert detail.startswith("LayerID, SRAM IFMAP Start Cycle, SRAM IFMAP Stop Cycle, SRAM IFMAP R")
    assert detail.endswith(", DRAM OFMAP Stop Cycle, DRAM OFMAP Writes,\n")
    assert (detail.count(","), texts) == (19, {})


def test_dram_columns_come_from_the_memory_model():
    gemm, arch, memory = LAYERS[0], Systolic(5, 3, "ws"), Memory(bandwidth=1)
    found = columns([LayerReport.scalesim(gemm, arch, memory)])
    overall = memory_use(gemm, arch, memory, 47).cycles
    assert (found["Total Cycles"], found["Stall Cycles"]) == ([47], [0])
    assert found["Total Cycles (incl. prefetch)"] == [overall]
    assert overall >= 91 + 14 + 26
    moved = [found[f"DRAM {name}"] for name in ("IFMAP Reads", "Filter Reads", "OFMAP Writes")]
    assert moved == [[91], [14], [26]]
    assert found["Avg OFMAP SRAM BW"] == [52 / 47]
    assert found["Avg OFMAP DRAM BW"] == [26 / overall]


@pytest.mark.parametrize("arch", [Systolic(5, 3, "os"), Vector(4)], ids=str)
def test_physical_rows_add_up_to_the_layer(arch):
    gemm = replace(LAYERS[3], groups=7)
    use = memory_use(gemm, arch, Memory(bandwidth=0.5, latency=3), 200)
    found = columns([LayerReport.physical(gemm, arch, use)])
    assert found["LayerID"] == list(range(7))
    assert sum(found["Total Cycles"]) == use.cycles
    assert sum(found["Stall Cycles"]) == use.stall_cycles > 0
    assert sum(found["SRAM OFMAP Writes"]) == use.output.sram_writes
    assert found["DRAM IFMAP Reads"] == [25] * 7
    assert found["Overall Util %"][0] == gemm.macs * 100 / (use.cycles * arch.multipliers)
    assert found["Compute Util %"][0] == pytest.approx(gemm.macs / 2 / arch.multipliers)


def test_too_many_rows_are_refused():
    layer = LayerReport.scalesim(replace(LAYERS[3], groups=10**9), Systolic(2, 2, "os"), Memory())
    with pytest.raises(MacsimError, match="1,000,000,000 rows"):
        report_texts([layer])


def read_back(gemms, folder):
    (folder / "t.csv").write_text(topology_text(gemms))
    return read_topology(folder / "t.csv")


def test_a_topology_reads_back(tmp_path):
    assert read_back(LAYERS[:1], tmp_path) == (LAYERS[0],)
    fc, *rest = read_back(LAYERS, tmp_path)
    assert (fc.m, fc.n, fc.k, fc.inputs) == (13, 2, 7, 91)
    assert rest == [*LAYERS[1:3], replace(LAYERS[3], name="deep_DP")]


@pytest.mark.parametrize(
    "gemm",
    [
        Gemm("heads", 4, 5, 6, groups=3),
        replace(LAYERS[1], name="UDP"),
        replace(LAYERS[1], name="UDP", groups=3),
        Gemm.convolution("strides", Window(9, 9, 3, 3, 2, 1, 2), 4),
    ],
)
def test_what_the_format_cannot_say_keeps_its_products(gemm, tmp_path):
    layers = read_back([gemm], tmp_path)
    products = [(g.m, g.n, g.k) for g in layers for _ in range(g.groups)]
    assert products == [(gemm.m, gemm.n, gemm.k)] * gemm.groups


@pytest.mark.parametrize("name", ["=1+1", "-a", "@a", "#a", "a,b\nc", '"', "", "2:4", "Total"])
def test_any_name_stays_one_cell_of_text(name, tmp_path):
    (layer,) = read_back([Gemm(name, 4, 5, 6)], tmp_path)
    assert layer.name.isidentifier() or layer.name == "_-a"
    assert (layer.m, layer.n, layer.k) == (4, 5, 6)
