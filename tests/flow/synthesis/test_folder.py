import hashlib
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import typer

import macsim as ms
from macsim.arch.devices import DEVICES, Resources
from macsim.cli import main
from macsim.cli.synth import synth
from macsim.errors import CheckFailed, MacsimError
from macsim.flow import fitting, verify
from macsim.flow.synthesis.checking import check_netlist
from macsim.flow.synthesis.folder import advice_for, clear_stale, synthesize
from macsim.flow.synthesis.source import Source
from macsim.flow.synthesis.tools import Runner
from macsim.report.synthesis import synthesis_sections, written


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    with pytest.raises(SystemExit, match="0"):
        main(["neuron", "--weights", "3,-2,1", "--input", "u2.0", "-o", str(folder)])
    return folder


@pytest.fixture
def neuron(built, tmp_path):
    return shutil.copytree(built, tmp_path / "a neuron")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(8, 4))
    network = ms.convert(ms.Model([ms.Dense(rng.normal(size=(4, 2)), np.ones(2))]), x, bits=8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verify, "BUDGET_SECONDS", 0.02)
        return ms.build(network, x, "vector:2", tmp_path_factory.mktemp("engine")).folder


def test_a_neuron_is_timed_in_a_wrapper_and_a_missed_clock_fails(fpga_tools, neuron, capsys):
    app = typer.Typer()
    app.command()(synth)
    with pytest.raises(CheckFailed, match="short of the 900 MHz"):
        app([str(neuron), "--device", "UP5K", "--clock", "900", "--json"], standalone_mode=False)
    report = json.loads(capsys.readouterr().out)
    results = neuron / "synth/up5k"
    assert report["bitstream"] == str(results / "bitstream.bin")
    assert b"\x7e\xaa\x99\x7e" in (results / "bitstream.bin").read_bytes()[:64]
    assert (report["flip_flops"], report["wrapper"]["flip_flops"]) == (0, 8)
    assert report["logic_cells"] > 0
    assert report["rows_per_second"] == pytest.approx(report["fmax_mhz"] * 1e6)
    assert report["critical_path"]["end"] == "an output's register"
    assert ("Target", "900 MHz, missed") in synthesis_sections(report)[1].rows
    assert "do not load it onto a board" in written(report, results)[-1]

    verilog = neuron / "rtl/macsim_top.v"
    assert report["verilog_sha256"] == hashlib.sha256(verilog.read_bytes()).hexdigest()
    clear_stale(neuron, verilog)
    assert (results / "bitstream.bin").exists()
    verilog.write_text(verilog.read_text() + "\n")
    clear_stale(neuron, verilog)
    assert not (neuron / "synth").exists()


def test_an_ice40_netlist_passes_and_a_corrupted_one_fails(fpga_tools, tool, engine, tmp_path):
    tool("iverilog")
    done = synthesize(engine, "up5k", check_netlist=True, pack_only=True)
    assert (done.dsps, done.netlist_check["passed"]) == (2, True)
    work = shutil.copytree(done.folder, tmp_path / "work")
    netlist = (work / "netlist.v").read_text()
    (work / "netlist.v").write_text(re.sub(r"\.B\(.*\),", ".B(16'h1),", netlist, count=1))
    check = check_netlist(Runner(work), "macsim_top", DEVICES["up5k"])
    assert not check.passed
    assert check.mismatches > 0


def test_an_ecp5_netlist_passes_and_reaches_a_bitstream(fpga_tools, tool, engine):
    tool("iverilog")
    done = synthesize(engine, "ecp5-25k", clock=10, check_netlist=True)
    assert (done.meets_clock, done.netlist_check["passed"], done.wrapper) == (True, True, None)
    assert b"LFE5U-25F" in (done.folder / "bitstream.bit").read_bytes()[:64]


def test_xc7_gives_counts_and_a_script(fpga_tools, neuron):
    done = synthesize(neuron, "xc7", clock=200)
    assert (done.fmax_mhz, done.bitstream, done.logic_cells > 0) == (None, None, True)
    script = (done.folder / "vivado.tcl").read_text()
    assert script.startswith("# UNTESTED")
    assert "-period 5.000" in script


def test_a_design_that_does_not_fit_names_the_resource(fpga_tools, neuron):
    device = replace(DEVICES["hx8k"], resources=Resources(logic_cells=1))
    with pytest.raises(CheckFailed, match=r"at least \d+ logic cells, \d+ more than its 1\. \w"):
        synthesize(neuron, device)
    assert json.loads((neuron / "synth/hx8k/report.json").read_text())["fits"] is False


def test_the_log_of_a_time_out_is_published(fpga_tools, neuron):
    with pytest.raises(CheckFailed, match="had not ended") as caught:
        synthesize(neuron, time_limit=0.001)
    assert str(caught.value).endswith(str(neuron / "synth/up5k/synth.log"))
    assert (neuron / "synth/up5k/synth.log").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("report.json", "{", "not JSON"),
        ("report.json", "[]", "names no Verilog"),
        ("report.json", '{"verilog": "rtl/a; b.v"}', "names no Verilog"),
        ("report.json", '{"verilog": "rtl/other.v"}', "no such file"),
        ("rtl/macsim_top.v", '// $fine\n`include "other.v"', "line 2 uses `include"),
        ("rtl/macsim_top.v", 'initial $readmemh("other.hex", m);', r"uses \$readmemh"),
        ("tb/macsim_top_tb.v", 'initial f = $fopen("tb/inputs.hex", "w");', r"uses \$fopen"),
    ],
)
def test_a_damaged_folder_is_refused_before_any_tool_runs(neuron, tool, name, text, message):
    tool("iverilog")
    (neuron / name).write_text(text)
    with pytest.raises(MacsimError, match=message):
        synthesize(neuron, check_netlist=True)
    assert not (neuron / "synth").exists()


def test_no_abc_is_refused_where_it_would_do_nothing(neuron):
    with pytest.raises(MacsimError, match="for iCE40 devices"):
        synthesize(neuron, "ecp5-25k", abc=False)


def test_advice_suits_the_kind_of_folder(neuron, engine, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "suggestion", lambda *_, loadable: f"loadable: {loadable}")
    network = ms.load(engine / "network.macsim")
    loadable = ms.build(network, None, "vector:1", tmp_path / "out", loadable=True, verify_rows=2)
    folders = neuron, engine, loadable.folder
    advice = [advice_for(Source.read(folder), DEVICES["up5k"]) for folder in folders]
    assert "smaller design" in advice[0]
    assert advice[1:] == ["Loadable: False", "Loadable: True"]


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(MacsimError, match="give one that macsim build"):
        synthesize(tmp_path / "nothing")
