import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

CONFIG = """[architecture_presets]
ArrayHeight: 4
ArrayWidth: 4
IfmapSramSzkB: 1
FilterSramSzkB: 1
OfmapSramSzkB: 1
Dataflow: WS
Bandwidth: 2
[run_presets]
InterfaceBandwidth: USER
"""


@pytest.fixture
def topology(tmp_path):
    (tmp_path / "net.csv").write_text("Layer,M,N,K,\nfirst,4,4,4,\n=1+1,40,30,20,\n")
    (tmp_path / "array.cfg").write_text(CONFIG)


def test_a_config_gives_what_the_options_leave_out(macsim, topology):
    report = macsim("sim net.csv --config array.cfg --json").json
    assert (report["arch"], report["memory_settings"]["bandwidth"]) == ("systolic:4x4:ws", 2)
    assert report["cycles"] == sum(layer["cycles"] for layer in report["layers"])
    assert report["layers"][1]["stall_cycles"] > 0
    other = macsim("sim net.csv --config array.cfg --arch vector:2 --bandwidth 64 --json").json
    assert other["arch"] == "vector:2"
    assert other["memory_settings"] == report["memory_settings"] | {"bandwidth": 64}


def test_scalesims_timing_and_reports(macsim, topology):
    report = macsim("sim net.csv --config array.cfg --timing scalesim -o out --json").json
    assert [report["layers"][0][key] for key in ("cycles", "stall_cycles")] == [13, 0]
    with Path("out/COMPUTE_REPORT.csv").open() as file:
        rows = list(csv.DictReader(file, skipinitialspace=True))
    assert [int(row["Total Cycles"]) for row in rows] == [one["cycles"] for one in report["layers"]]
    assert json.loads(Path("out/report.json").read_text()) == report
    assert "which no hardware has" in macsim("sim net.csv --config array.cfg --timing scalesim").out


def test_without_values_nothing_heavy_is_imported(topology, tmp_path):
    code = (
        "import sys; from macsim.cli import app; "
        "app(['sim', 'net.csv', '-o', 'out'], standalone_mode=False); "
        "assert not {'numba', 'amaranth', 'matplotlib', 'onnx'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("arch", ["vector:4x2", "systolic:3x2:is"])
@pytest.mark.parametrize("workload", ["net.csv", "model.onnx --data rows.csv"])
def test_pictures_and_traces(macsim, topology, files, arch, workload):
    line = f"sim {workload} --arch {arch} -o out --pictures --trace t.vcd --trace t.html --table"
    result = macsim(f"{line} --bandwidth 1 --clocks 5:40")
    assert result.status == 0, result.err
    for name in ("utilization", "roofline", "timeline"):
        assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "$enddefinitions" in Path("t.vcd").read_text()
    assert Path("t.html").read_text().lower().startswith("<!doctype html>")
    assert macsim(f"sim {workload} --arch {arch} --trace t.html").status == 0


def test_a_model_without_data_is_stepped_on_seeded_rows(macsim, files):
    report = macsim("sim model.onnx --arch systolic:2x3:os --values --json").json
    assert (report["stepped"], report["seeded"], report["simulated_rows"]) == (True, True, 8)
    assert "accuracy" not in report


def test_a_model_in_scalesims_timing_stacks_its_rows(macsim, files):
    line = "sim model.onnx --data rows.csv --arch systolic:4x4:ws --timing scalesim --json"
    assert macsim(line).json["layers"][0]["cycles"] == 2 * (2 * 4 + 4 + 200 - 2) - 1


def test_defects_and_zero_skipping_are_reported(macsim, files):
    codes = np.arange(256)
    np.save("table.npy", np.outer(codes, codes) & ~0x3FF)
    line = "sim model.onnx --data rows.csv --arch systolic:4x4:ws --skip-zeros --bits 8"
    line += " --multiplier table.npy --fault 1,1:product:13=1"
    report = macsim(f"{line} --json").json
    assert [one["name"] for one in report["defects"]["each"]][1:] == ["1,1:product:13=1", "all"]
    assert report["defects"]["exact_accuracy"] == report["accuracy"]
    assert report["defects"]["each"][-1]["accuracy"] < report["accuracy"]
    text = macsim(line).out
    assert all(words in text for words in ("Defects", "skipped zeros", "an estimate"))


@pytest.mark.parametrize("data", ["", "--data rows.csv"])
def test_the_reports_and_the_json_agree_on_a_short_batch(macsim, files, data):
    report = macsim(f"sim model.onnx {data} --arch systolic:7x3:os -o out --json").json
    with Path("out/COMPUTE_REPORT.csv").open() as file:
        rows = list(csv.DictReader(file, skipinitialspace=True))
    assert [float(row["Mapping Efficiency %"]) for row in rows] == pytest.approx(
        [100 * layer["mapping_efficiency"] for layer in report["layers"]]
    )


def test_a_page_says_when_it_is_cut_short(macsim, files, monkeypatch):
    line = "sim model.onnx --data rows.csv --arch systolic:2x2:os --trace t.html"
    assert "the first" not in macsim(line).out
    monkeypatch.setattr("macsim.report.stepper.most_clocks", lambda arch: 9)
    assert "t.html (the first 9 of " in macsim(line).out


def test_reports_never_replace_a_build(macsim, topology):
    assert macsim("neuron --weights 1,1 -o out --simulator amaranth").status == 0
    assert "another command's results" in macsim("sim net.csv -o out").err
    assert Path("out/rtl/macsim_top.v").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("array.cfg", "--config array.cfg"),
        ("net.csv --data net.csv", "--data is for a model"),
        ("net.csv --fault 0,0:x:0=1", "--fault is for a model"),
        ("net.csv --bits 8,4", "such as 8:4"),
        ("net.csv --pictures", "give -o"),
        ("net.csv --timing scalesim", "systolic"),
        ("net.csv --config array.cfg --timing scalesim --bandwidth 3", "stall-free"),
        ("net.csv --config array.cfg --trace t.html --clocks 0:9999999", "at most"),
        ("net.csv --config array.cfg --timing scalesim --energy e.toml", "--energy needs physical"),
        ("net.csv --config array.cfg --timing scalesim -o o --pictures", "--pictures needs"),
        ("net.csv -o out --trace out/COMPUTE_REPORT.csv", "give the trace another name"),
        ("net.csv --sram 1", "or more"),
        ("xor --skip-zeros", "--data"),
    ],
)
def test_refusals(macsim, topology, line, message):
    result = macsim(f"sim {line}")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
