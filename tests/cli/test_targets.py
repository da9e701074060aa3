import json
from pathlib import Path

import numpy as np
import pytest

import macsim as ms
from macsim.arch.loading import image
from macsim.flow import host, proof
from macsim.flow.synthesis import tools
from macsim.flow.virtual_board import virtual_board

BUILD = "build model.onnx --data rows.csv --bits 6 --max-drop 100 -o out"


def test_auto_builds_what_fits_and_reports_its_estimate(macsim, files):
    report = macsim(f"{BUILD} --arch auto --device up5k --json").json
    assert report["verified"]
    assert (report["area"]["device"], report["area"]["excess"]) == ("up5k", {})
    assert report["cycles_per_row"] <= macsim("sim model.onnx --json").json["cycles_per_row"]
    assert "Estimated area" in Path("out/report.html").read_text()


def test_a_design_that_cannot_fit_names_one_that_would(macsim, files):
    result = macsim(f"{BUILD} --arch systolic:32x32:os --device up5k")
    assert result.status == 1
    assert all(words in result.err for words in ("logic cells", "more than it has", "should fit"))
    assert not Path("out").exists()


def test_a_faster_clock_takes_more_stages(macsim, files):
    line = f"{BUILD} --arch unrolled --device hx8k --verify-rows 2 --json --clock"
    slow, fast = (macsim(f"{line} {mhz}").json["latency"] for mhz in (10, 80))
    assert slow < fast


def test_auto_says_when_nothing_should_reach_the_clock(macsim):
    line = "build xor -o out --arch auto --device up5k --clock"
    assert "not expected to reach the 900 MHz" in macsim(f"{line} 900").out
    assert "not expected to reach" not in macsim(f"{line} 5").out


def test_a_missing_tool_stops_a_board_before_the_build(macsim, monkeypatch):
    monkeypatch.setitem(tools._PACKAGES, "nextpnr-ice40", "not-installed")
    monkeypatch.setenv("PATH", "")
    result = macsim("build xor -o out --board icebreaker")
    assert (result.status, Path("out").exists()) == (2, False)
    assert "pip install" in result.err
    with pytest.raises(ms.MacsimError, match="leave out --tools path"):
        tools.find_tool("yosys", "path")


def test_combinational_logic_claims_no_test_of_stalls_or_resets(macsim):
    assert "back-pressure" in macsim("build xor -o out --arch unrolled:1").out
    assert "back-pressure" not in macsim("build xor -o out --arch unrolled:0").out


def test_a_proof_is_reported_and_a_failed_one_exits_1(macsim, monkeypatch):
    line = "neuron --weights 3,-2,1 --bias=-1 --input s3.0 -o out --prove --json"
    assert macsim(line).json["proved"] is True
    unproved = macsim(line).json["proof"] | {"status": "not proved"}
    monkeypatch.setattr(proof, "prove", lambda *_, **__: {"proved": False, "proof": unproved})
    result = macsim(line)
    assert (result.status, json.loads(result.out)["proved"]) == (1, False)
    assert "Not proved" in result.err


def test_an_image_is_exported_for_a_loadable_build(macsim, files):
    assert macsim(f"{BUILD} --loadable --verify-rows 2").status == 0
    np.savetxt("few.csv", files[0][:40] / 2, delimiter=",")
    assert macsim("convert model.onnx --data few.csv --bits 6 --max-drop 99 -o new.macsim").out
    assert macsim("export new.macsim --for out -o new --json").json["format"] == "image"
    expected = image(ms.load("out/network.macsim"), ms.load("new.macsim"), "vector:8")
    assert Path("new/image.bin").read_bytes() == expected
    assert "another command's results" in macsim("export new.macsim --for out -o out").err
    assert macsim(f"{BUILD} --verify-rows 2").status == 0
    assert "--loadable" in macsim("export new.macsim --for out -o new").err


def test_run_checks_a_board_against_the_kernels(macsim, monkeypatch):
    np.save("rows.npy", [[0, 0], [0, 1], [1, 0], [1, 1]])
    assert macsim("convert xor -o xor.macsim").status == 0
    with virtual_board(ms.load("xor.macsim"), "vector:2") as port:
        line = f"run xor.macsim --data rows.npy --port {port} --json"
        assert macsim(f"{line} -o out.npz").json["engine"] == "board"
    assert np.load("out.npz")["outputs"].ravel().tolist() == [0, 1, 1, 0]
    monkeypatch.setattr(host, "run_on_port", lambda *_, **__: np.array([[0], [1], [0], [0]]))
    result = macsim(line)
    assert result.status == 1
    assert "first in row 2" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build xor -o out --arch auto", "--device"),
        ("build xor -o out --clock 50", "macsim synth"),
        ("build xor -o out --arch unrolled:4 --clock 200", "unrolled:4 already gives"),
        ("build xor -o out --arch auto --board ulx3s --clock 10", "runs at 25 MHz"),
        ("build xor -o out --prove", "--arch unrolled"),
        ("build xor -o out --arch unrolled --loadable", "cannot load"),
        ("build xor -o out --baud 9600", "--board"),
        ("build xor -o out --board icebreaker --device hx8k", "does not come with"),
        ("build xor -o out --device up6k", "unknown device"),
        ("run xor --data rows.csv --built out", "--port"),
        ("run xor --data rows.csv --port none --engine rtl", "one or the other"),
        ("synth out --board ulx3s --pack-only", "whole bitstream"),
        ("export xor --for out -o net.h", "not a .h export"),
        ("export xor --format image -o out", "--for"),
    ],
)
def test_settings_that_cannot_go_together(macsim, line, message):
    result = macsim(line)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert not Path("out").exists()
