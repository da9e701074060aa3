from pathlib import Path

import numpy as np
import pytest

import macsim as ms
from tests.conversion.models import mlp


@pytest.fixture
def files(tmp_path, rng):
    model = mlp(rng, 4, 12, 3).for_task("classification").with_features(list("abcd"))
    ms.save_onnx(model, tmp_path / "m.onnx")
    x = rng.normal(size=(600, 4))
    np.save(tmp_path / "usual.npy", x)
    np.save(tmp_path / "shifted.npy", x * [1, 1, 40, 1])


def test_convert_shows_and_draws_each_layer(macsim, files):
    result = macsim("convert m.onnx --data usual.npy -o n.macsim --plot p.svg")
    assert (result.status, "Loss alone" in result.out) == (0, True)
    assert "Headroom" in Path("p.svg").read_text()
    layers = macsim("convert m.onnx --data usual.npy -o n.macsim --json").json["diagnosis"]
    assert [layer["snr_db"] > 25 for layer in layers] == [True, True]


def test_a_miss_names_the_feature_and_the_option(macsim, files):
    result = macsim("convert m.onnx --data shifted.npy --calibration usual.npy -o n.macsim")
    assert result.status == 1
    assert all(text in result.err for text in ("clipping feature 'c'", "--calibration"))


def test_a_miss_for_too_few_bits_names_the_layer(macsim, files):
    result = macsim("convert m.onnx --data usual.npy --bits 2 -o n.macsim")
    assert result.status == 1
    assert all(text in result.err for text in ("is the main cause", "widen it, as in --bits "))


def test_run_reports_inputs_out_of_range(macsim, files):
    macsim("convert m.onnx --data usual.npy -o n.macsim")
    report = macsim("run n.macsim --data shifted.npy --json").json
    assert report["out_of_range_rows"] > 450
    assert report["out_of_range_inputs"][0]["input"] == 2
    assert "saturates: feature 'c'" in macsim("run n.macsim --data shifted.npy").out


def test_each_layer_takes_its_own_width(macsim, files):
    report = macsim("convert m.onnx --data usual.npy --bits 7,10 -o n.macsim --json").json
    assert [layer["weights"] for layer in report["network"]["layers"]] == ["s7.0", "s10.0"]
    assert "such as 8,4,4" in macsim("convert m.onnx --data usual.npy --bits x -o n.macsim").err


def test_minimize_reports_on_rows_that_it_did_not_tune_on(macsim, files):
    line = "convert m.onnx --data usual.npy --minimize --max-drop 10 -o n.macsim"
    report = macsim(f"{line} --json").json
    assert max(report["conversion"]["widths"]) < 8
    assert report["rows"] + report["conversion"]["calibration_rows"] == 600
    assert report["conversion"]["measured_on_held_out_rows"]
    assert "held out" in macsim(line).out


def test_a_narrow_accumulator_is_named(macsim, files):
    line = "run m.onnx --data usual.npy --bits 8 --accumulator 5 --rounding floor --overflow wrap"
    report = macsim(f"{line} --json").json
    assert all(layer["accumulator"][1:3] == "5." for layer in report["network"]["layers"])
    result = macsim(f"{line.replace('run', 'convert')} -o n.macsim")
    assert (result.status, "a wider --accumulator" in result.err) == (1, True)


def test_scales_can_be_powers_of_two(macsim, files):
    macsim("convert m.onnx --data usual.npy --power-of-two -o n.macsim")
    assert (np.frexp(ms.load("n.macsim").input.step)[0] == 0.5).all()


def test_very_many_rows_are_sampled_to_calibrate_and_all_are_measured(macsim, files, monkeypatch):
    monkeypatch.setattr("macsim.flow.request._LEAST_SAMPLE", 1)
    monkeypatch.setattr("macsim.flow.request._MOST_SAMPLE", 250)
    report = macsim("run m.onnx --data usual.npy --json").json
    assert (report["rows"], report["conversion"]["calibration_rows"]) == (600, 250)
    assert report["agreement"] > 0.97


def test_an_integer_network_can_be_declared_a_regression(macsim, rng):
    x = rng.normal(size=(50, 4))
    np.save("x.npy", x)
    ms.convert(mlp(rng, 4, 3), x).save("n.macsim")
    assert macsim("run n.macsim --data x.npy --task regression -o out.npz").status == 0
    assert list(np.load("out.npz")) == ["outputs"]


def test_the_plot_and_the_network_need_two_files(macsim, files):
    result = macsim("convert m.onnx --data usual.npy -o same.png --plot same.png")
    assert (result.status, Path("same.png").exists()) == (2, False)
