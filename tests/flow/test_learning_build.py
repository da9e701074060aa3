# amaranth: UnusedElaboratable=no
import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import macsim as ms
from macsim.arch.learning import Learner, Phase
from macsim.cycle.traffic import M_READY, M_VALID, RESET, S_READY, S_VALID
from macsim.fixed.modes import ROUNDINGS
from macsim.flow import learning_lessons, verify
from macsim.flow.build import Settings
from macsim.flow.learning import build_learner
from macsim.flow.learning_design import LearnerDesign
from macsim.flow.learning_lessons import corner_lessons
from macsim.flow.stimulus import random_rows
from macsim.network.golden_learning import learn
from macsim.network.learning import LearningRule
from macsim.report.learning import pages
from macsim.report.wording import verdict

ROWS = [[0, 0], [0, 1], [1, 0], [1, 1]]
EXACT = LearningRule.of("u1.0", "s8.0", 1)
PIXELS = LearningRule.of("u8.8", "s16.8", 0.25)


def build(folder, rule, codes, targets, epochs, simulator="amaranth", rows=None, name="macsim_top"):
    return build_learner(
        rule, codes, targets, epochs, Settings(folder, name, simulator, rows), pages
    )


def make(folder, *words):
    return subprocess.run(["make", "-s", *words], cwd=folder, capture_output=True, text=True)


def assert_learned_as_the_golden_model(built, rule, codes, targets, epochs):
    weights, bias, errors = [0] * len(codes[0]), 0, [0] * epochs
    for epoch in range(epochs):
        for row, target in zip(np.asarray(codes).tolist(), map(bool, targets), strict=True):
            fired, weights, bias = learn(rule, weights, bias, row, target)
            errors[epoch] += fired != target
    assert built.verified, verdict(built.report)
    assert (built.weight_codes, built.bias_code) == (list(weights), bias)
    assert built.errors_per_epoch == errors
    assert built.cycles == Learner(rule, len(weights)).cycles(epochs * len(codes), sum(errors))


@pytest.fixture(scope="module")
def gate(tmp_path_factory, tool):
    tool("iverilog")
    return build(tmp_path_factory.mktemp("gate") / "out", EXACT, ROWS, [0, 0, 0, 1], 6, "icarus")


def test_and_is_learned_as_in_the_textbook(gate):
    assert (gate.errors_per_epoch, gate.weights, gate.bias) == ([2, 3, 3, 2, 1, 0], [2, 1], -3)
    assert verdict(gate.report) == "Verified: Icarus ran the Verilog on 36 rows, with no mismatch."
    assert json.loads((gate.folder / "report.json").read_text()) == gate.report
    assert ms.load(gate.folder / "network.macsim").run(ROWS).ravel().tolist() == [0, 0, 0, 1]
    assert "2, 3, 3, 2, 1, 0" in (gate.folder / "report.html").read_text()
    readme = (gate.folder / "README.md").read_text()
    ports = re.findall(
        r"\w+", re.search(r"^module \w+\((.*?)\)", gate.verilog.read_text(), re.M | re.S)[1]
    )
    assert re.findall(r"^\| `(\w+)` \| (?:in|out) ", readme, re.M) == ports


@pytest.mark.parametrize("targets", [[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]])
@pytest.mark.parametrize("simulator", ["amaranth", "icarus"])
def test_gates(tmp_path, tool, targets, simulator):
    tool("iverilog")
    rule = LearningRule.of("u1.0", "s8.4", 0.125)
    built = build(tmp_path / "out", rule, ROWS, targets, 8, simulator)
    assert_learned_as_the_golden_model(built, rule, ROWS, targets, 8)
    assert built.verification["rows"]["data"] == 32
    assert built.converged == (targets != [0, 1, 1, 0])
    assert built.verilog_simulated == (simulator == "icarus")


@pytest.mark.parametrize(
    ("x", "w", "rate", "inputs", "rounding"),
    [
        ("bipolar", "s3.0n", 1, 5, "half_even"),
        ("ternary", "s2.1", 1, 1, "half_even"),
        ("s1.0", "s4.0", 7, 4, "half_even"),
        ("s4.-2", "s9.3", 3, 3, "half_even"),
        ("u3.9", "s10.0", 384, 8, "half_even"),
        ("s2.12", "s4.0", 3, 3, "half_away"),
        ("u32.20", "s30.4", 2**28 + 1, 2, "half_even"),
        *(("s5.3", "s6.2", 6, 3, rounding) for rounding in ROUNDINGS),
    ],
)
def test_every_kind_of_format(tmp_path, tool, rng, x, w, rate, inputs, rounding):
    tool("iverilog")
    rule = LearningRule(ms.Format.parse(x), ms.Format.parse(w), rate, inputs > 3, rounding)
    codes, targets = random_rows(rng, rule.x, (20, inputs)), rng.random(20) < 0.5
    built = build(tmp_path / "out", rule, codes, targets, 2, "icarus")
    assert_learned_as_the_golden_model(built, rule, codes, targets, 2)
    fired = [
        learn(rule, built.weight_codes, built.bias_code, r, True).fired for r in codes.tolist()
    ]
    assert ms.load(built.folder / "network.macsim").run_codes(codes).ravel().tolist() == fired


def test_400_seeded_inputs_within_a_budget(tmp_path, tool, rng, monkeypatch):
    tool("iverilog")
    monkeypatch.setattr(verify, "BUDGET_SECONDS", 3.0)
    codes = random_rows(rng, PIXELS.x, (100, 400))
    targets = (codes - 127.5) @ rng.normal(size=400) > 0
    built = build(tmp_path / "out", PIXELS, codes, targets, 3, "icarus")
    assert_learned_as_the_golden_model(built, PIXELS, codes, targets, 3)
    assert 10 < built.verification["rows"]["data"] < built.verification["cycle_model_rows"] == 300


def test_mnist_cropped_to_20_by_20(tmp_path, tool, corpus):
    tool("verilator")
    digits = np.load(corpus / "public/mnist_test.npz")
    codes, targets = digits["x"][:1000, 4:24, 4:24].reshape(-1, 400), digits["y"][:1000] == 0
    built = build(tmp_path / "out", PIXELS, codes, targets, 3, "verilator", "all")
    assert_learned_as_the_golden_model(built, PIXELS, codes, targets, 3)
    assert built.verification["rows"]["data"] == 3000
    assert built.errors_per_epoch[-1] < built.errors_per_epoch[0] < 100


@pytest.mark.parametrize("words", [["sim"], ["sim", "SIM=verilator"], ["lint"]])
def test_the_makefile(gate, tool, words):
    tool("verilator")
    done = make(gate.folder, *words)
    assert done.returncode == 0, done.stdout + done.stderr


def _flip_last(text):
    return text[:-2] + format(int(text[-2], 16) ^ 1, "x") + "\n"


def _drop_last(text):
    return text[: text.rindex("\n", 0, -1) + 1]


def _rewrite(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text)


VERILOG = "rtl/macsim_top.v"
FAULTS = {
    "strict": (VERILOG, _rewrite(r"(assign fired = \S+) >=", r"\1 >")),
    "no ceiling": (VERILOG, _rewrite(r"= \$signed\(learned\) > .*;", "= 0;")),
    "no floor": (VERILOG, _rewrite(r"= \$signed\(learned\) < .*;", "= 0;")),
    "unlearning": (VERILOG, _rewrite(r"(assign learned = \S+) \+", r"\1 -")),
    "always learns": (VERILOG, _rewrite(r"~ classify", "1")),
    "miscounts": (VERILOG, _rewrite(r"errors \+ 1'h1", "errors + 2'h2")),
    "weights survive a reset": (VERILOG, _rewrite(r"= in_clear \|", "= 0 |")),
    "bias survives a reset": (VERILOG, _rewrite(r"bias <= 8'h00;", "")),
    "ignores back-pressure": (VERILOG, _rewrite(r"~ o__valid", "1")),
    "unknown": (VERILOG, _rewrite(r"m_axis_tlast = 1'h1", "m_axis_tlast = 1'hx")),
    **{f"wrong {name}": (f"tb/{name}.hex", _flip_last) for name in ("expected", "replies")},
    **{
        f"short {name}": (f"tb/{name}.hex", _drop_last)
        for name in ("inputs", "expected", "accesses", "replies", "clocks")
    },
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_make_sim(gate, tmp_path, fault):
    folder, (name, spoil) = shutil.copytree(gate.folder, tmp_path / "out"), FAULTS[fault]
    text = (folder / name).read_text()
    assert spoil(text) != text
    (folder / name).write_text(spoil(text))
    done = make(folder, "sim")
    assert done.returncode != 0
    assert "FAIL" in done.stdout


def test_a_mismatch_is_reported_and_the_folder_still_written(tmp_path, monkeypatch):
    monkeypatch.setattr(
        learning_lessons, "learn", lambda rule, *rest: learn(replace(rule, rate=2), *rest)
    )
    built = build(tmp_path / "out", EXACT, ROWS, [0, 0, 0, 1], 2)
    assert built.verification["hardware_mismatches"] > 0
    assert built.verification["model_mismatches"] > 0
    assert re.search("NOT verified.*a read gives", (built.folder / "README.md").read_text())


@pytest.mark.parametrize("inputs", [2, 9, 400])
def test_the_vectors_hold_stalls_resets_and_saturation(inputs):
    learner = Learner(PIXELS, inputs)
    lessons = corner_lessons(learner)
    _, run = LearnerDesign(learner, "top").vectors(lessons)
    summing, updating, answering = np.flatnonzero(run.pins & RESET)
    assert (run.phases[summing], run.phases[updating]) == (Phase.SUM, Phase.UPDATE)
    assert run.pins[answering] & M_VALID
    assert (run.pins & (M_VALID | M_READY) == M_VALID).any()
    assert (run.pins & (S_VALID | S_READY) == S_READY).any()
    assert {PIXELS.w.min, PIXELS.w.max} <= set(lessons.replies[:, 0].tolist())


@pytest.mark.parametrize(
    ("codes", "targets", "epochs", "name", "cause"),
    [
        (np.zeros((0, 2), int), [], 1, "top", "at least one"),
        ([0, 1], [0, 1], 1, "top", r"\[rows\]\[inputs\]"),
        ([[0, 2]], [1], 1, "top", "outside the format"),
        ([[0.5, 1]], [1], 1, "top", "integer codes"),
        (ROWS, [1], 1, "top", "one for each of 4 rows"),
        (ROWS, [-1, -1, -1, 1], 1, "top", "whether the neuron should fire"),
        (ROWS, [0, 0, 0, 1], 0, "top", "epochs must be"),
        (ROWS, [0, 0, 0, 1], 1, "errors", "is a port"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, codes, targets, epochs, name, cause):
    with pytest.raises(ms.MacsimError, match=cause):
        build(tmp_path / "out", EXACT, codes, targets, epochs, name=name)
    assert not (tmp_path / "out").exists()


def test_a_neuron_too_wide_for_a_network_is_refused(tmp_path, rng):
    rule = LearningRule.of("u32.0", "s32.0", 1)
    codes = random_rows(rng, rule.x, (1, 40)) // 2
    with pytest.raises(ms.MacsimError, match="fewer bits"):
        build(tmp_path / "out", rule, codes, [False], 1)
