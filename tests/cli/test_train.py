import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import load_wine, make_moons

import macsim as ms
from macsim.flow import learning
from macsim.network.gates import truth_table

ROWS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)


def labels(path, x):
    found = onnxruntime.InferenceSession(path).run(None, {"x": np.float32(x)})[0].tolist()
    assert found == ms.load(path).predict(x).tolist()
    return found


@pytest.fixture
def wine(tmp_path):
    data = load_wine(as_frame=True)
    table = data.data.assign(kind=data.target_names[data.target])
    table.to_csv(tmp_path / "wine.csv", index=False)
    table.iloc[:130, [0, 12, 13]].to_csv(tmp_path / "two.csv", index=False)
    return data.data, table.kind


def test_the_textbook_run(macsim):
    report = macsim("train and --json").json
    assert (report["errors_per_epoch"], report["converged"]) == ([2, 3, 3, 0], True)
    assert [*report["weights"], report["bias"]] == pytest.approx([0.2, 0.1, -0.2])
    assert (report["accuracy"], report["updates"], report["bound"]) == pytest.approx((1, 8, 51))
    out = macsim("train And").out
    assert all(text in out for text in ("-0.20000002", "in 4 epochs", "at most 51 updates"))


@pytest.mark.parametrize("gate", ["and", "or", "nand", "nor", "not"])
@pytest.mark.parametrize(
    "options",
    ["", "--format float64", "--format s8.4", "--strict", "--rate 0.3", "--rate 0.7 --strict"],
)
def test_a_saved_gate_is_still_that_gate(macsim, gate, options):
    assert macsim(f"train {gate} {options} -o gate.onnx --json").json["accuracy"] == 1
    x, y = truth_table(gate)
    assert labels("gate.onnx", x) == y.tolist()


@pytest.mark.parametrize("options", ["and", "and --format float64", "xor --hidden 4"])
def test_a_gate_survives_building(macsim, options):
    macsim(f"train {options} -o gate.onnx")
    assert macsim("build gate.onnx -o out --json").json["verified"]
    assert ms.load("out/network.macsim").predict(ROWS).tolist() == labels("gate.onnx", ROWS)


def test_xor_is_not_separable(macsim):
    report = macsim("train xor --json").json
    assert (report["converged"], report["separable"]) == (False, False)
    out = macsim("train xor").out
    assert all(text in out for text in ("no line separates the rows", "--hidden 4"))


@pytest.mark.parametrize("seed", range(20))
def test_four_hidden_neurons_solve_xor(macsim, seed):
    assert macsim(f"train xor --hidden 4 --seed {seed} -o xor.onnx --json").json["converged"]
    assert labels("xor.onnx", ROWS) == [0, 1, 1, 0]


def test_too_few_epochs_are_told_from_inseparable_rows(macsim):
    report = macsim("train and --epochs 2 --json").json
    assert (report["converged"], report["separable"]) == (False, True)
    assert "Raise --epochs" in macsim("train and --epochs 2").out


@pytest.mark.parametrize(
    "options", ["", "--format s16.8", "--hidden 8,6 --activation sigmoid --epochs 150"]
)
def test_real_data_gives_a_good_model_of_raw_rows(macsim, wine, options):
    report = macsim(f"train wine.csv --label kind {options} -o wine.onnx --json").json
    assert (report["held_out_rows"], report["training_rows"]) == (36, 142)
    assert report["accuracy"] > 0.9
    assert (labels("wine.onnx", wine[0].to_numpy()) == wine[1]).mean() > 0.95
    assert ms.load("wine.onnx").features == tuple(wine[0].columns)


@pytest.mark.parametrize("data", ["and", "xor --epochs 5", "two.csv --label kind --epochs 3"])
def test_the_hardware_learns_the_reported_weights(macsim, wine, data):
    report = macsim(f"train {data} --hardware chip --json").json
    assert (report["verified"], report["mismatches"]) == (True, 0)
    scale = report["scaling"]["scale"] if report["scaling"] else 1
    assert np.multiply(report["weights"], scale) == pytest.approx(report["hardware"]["weights"])
    assert Path("chip", report["verilog"]).is_file()


def test_the_hardwares_folder_takes_the_rows_as_they_were_given(macsim, wine):
    assert macsim("train two.csv --label kind --hardware chip -o m.onnx").status == 0
    x = wine[0].iloc[:130, [0, 12]].to_numpy()
    found = ms.load("chip/network.macsim").predict(x)
    assert (found == ms.load("m.onnx").predict(x)).mean() > 0.95
    assert set(found) == {"class_0", "class_1"}
    assert all(text in Path("chip/README.md").read_text() for text in ("proline", "Zero point"))


@pytest.mark.parametrize("options", ["", "--hidden 8"])
def test_features_far_from_zero_survive_saving(macsim, rng, options):
    x = 1.7e9 + rng.uniform(0, 600, (300, 1))
    y = x[:, 0] > 1.7e9 + 290
    np.savez("times.npz", x=x, y=y.astype(int))
    report = macsim(f"train times.npz {options} --holdout 0 -o m.onnx --json").json
    found = onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})[0]
    assert found.tolist() == ms.load("m.onnx").predict(x).tolist()
    assert (found == y).mean() == report["accuracy"] > 0.98


@pytest.mark.parametrize("seed", range(4))
def test_a_hidden_layer_gets_past_the_straight_line(macsim, seed):
    x, y = make_moons(300, noise=0.1, random_state=0)
    np.savez("moons.npz", x=x, y=y)
    assert macsim(f"train moons.npz --hidden 32 --seed {seed} --json").json["accuracy"] > 0.95


def test_a_whole_truth_table_is_learned_whole(macsim):
    x = truth_table("and", 6)[0]
    np.savez("majority.npz", x=x, y=(x.sum(axis=1) > 3).astype(int))
    report = macsim("train majority.npz --seed 1 --json").json
    assert (report["held_out_rows"], report["accuracy"]) == (0, 1)


def test_a_step_has_no_probabilities(macsim):
    macsim("train and -o and.onnx")
    result = macsim("build and.onnx -o out --probabilities")
    assert result.status == 2
    assert "ends in a step" in result.err


def test_hardware_that_learns_otherwise_fails(macsim, monkeypatch):
    build = learning.build_learner
    monkeypatch.setattr(learning, "build_learner", lambda r, x, y, *rest: build(r, x, ~y, *rest))
    assert macsim("train and --hardware chip --simulator amaranth").status == 1


@pytest.mark.parametrize("data", ["and", "xor --hidden 4", "wine.csv --label kind", "odd.csv"])
def test_plots(macsim, wine, data):
    Path("odd.csv").write_text("$\\x$,b,label\n0,0,$\\y$\n1,2,_b\n3,1,c\n")
    assert macsim(f"train {data} --plot p.svg").status == 0
    assert "Errors by epoch" in Path("p.svg").read_text()


@pytest.mark.parametrize(
    ("options", "table", "cause"),
    [
        ("t.csv", "a,label\n1,x\n2,x\n", "only one class"),
        ("t.csv", "a,label\n", "no rows"),
        ("t.csv", "a,label\n1,cat\n2,dog\n3,CAT\n", "'CAT' and 'cat' differ only in letter case"),
        ("t.csv", "a,b\n1,0\n2,1\n", "no labels"),
        ("t.csv", "a,label\n1,0\n2,\n3,1\n", "line 3"),
        ("t.csv", "a,label\n1,0\nNaN,1\n", "NaN"),
        ("t.csv", "a,label\n1,0.5\n2,1\n", "continuous"),
        ("t.csv --hardware h", "a,label\n1,0\n2,1\n3,2\n", "two classes"),
        ("t.csv --format s16.8 --input u4.0", "a,label\n1,0\n99,1\n", "outside the input format"),
        ("xnor", "", "neither a file nor a gate"),
        ("and --format s8.2", "", "rounds to zero"),
        ("and --rate nan", "", "above 0"),
        ("and --epochs 0", "", "--epochs"),
        ("and --seed -1", "", "--seed"),
        ("and --hidden 4,0", "", "--hidden"),
        ("and --hidden 4 --format s8.4", "", "macsim build"),
        ("and --hidden 4 --activation step", "", "tanh"),
        ("and --activation tanh", "", "--hidden"),
        ("and --hardware h --format float32", "", "fixed point"),
        ("and -o t.csv", "", ".onnx"),
    ],
)
def test_bad_input_names_its_cause(macsim, options, table, cause):
    Path("t.csv").write_text(table)
    result = macsim(f"train {options}")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_a_gate_starts_nothing_heavy():
    script = (
        "import atexit, sys; from macsim.cli import main; "
        "heavy = {'numba', 'sklearn', 'onnx', 'pyarrow', 'matplotlib', 'amaranth'}; "
        "atexit.register(lambda: print(heavy & set(sys.modules))); main(['train', 'and'])"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=99)
    assert run.stdout.endswith("set()\n")
