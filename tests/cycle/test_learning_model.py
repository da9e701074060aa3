import numpy as np
import pytest

from macsim import Format, MacsimError
from macsim.arch.learning import Learner
from macsim.cycle import Traffic, learning
from macsim.cycle.learning import Script, run_learner
from macsim.cycle.learning_step import LOAD, MISTAKE, READ, ROW
from macsim.fixed.modes import ROUNDINGS
from macsim.flow.stimulus import random_rows
from macsim.network.golden_learning import learn
from macsim.network.learning import LearningRule


def golden(rule, codes, targets, epochs):
    weights, bias, answers = [0] * codes.shape[1], 0, []
    for row, target in list(zip(codes.tolist(), targets.tolist(), strict=True)) * epochs:
        fired, weights, bias = learn(rule, weights, bias, row, target)
        answers.append(fired + 2 * (fired != target))
    return answers, weights, bias


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    ("x", "w", "rate"),
    [
        ("s4.2", "s5.2", 3),
        ("bipolar", "s3.0n", 1),
        ("u3.-2", "s8.0", 5),
        ("u3.7", "s8.0", 64),
        ("s32.31", "s28.0", 2**26 + 1),
        ("u32.3", "s32.0", 2**31 - 1),
        ("s8.-70", "s8.0", 1),
    ],
)
def test_it_learns_as_the_golden_model_does_under_any_traffic(rng, x, w, rate, rounding):
    rule = LearningRule(Format.parse(x), Format.parse(w), rate, bool(rate % 3), rounding)
    codes, targets = random_rows(rng, rule.x, (12, 3)), rng.random(12) < 0.5
    learner, script = Learner(rule, 3), Script.training(rule.x, codes, targets, 3)
    expected = golden(rule, codes, targets, 3)
    for traffic in (Traffic.random(1, learner.latency, resets=(9, 40, 41, 170)), None):
        run = run_learner(learner, script, traffic)
        assert (run.answers.tolist(), run.weights, run.bias) == expected
        assert run.errors == np.count_nonzero(run.answers & MISTAKE)
    assert run.cycles == learner.cycles(36, run.errors)


def test_a_run_in_chunks_is_the_same_run(rng, monkeypatch):
    rule = LearningRule.of("s8.4", "s8.4", 0.5)
    script = Script.training(rule.x, random_rows(rng, rule.x, (9, 5)), rng.random(9) < 0.5, 2)
    whole = run_learner(Learner(rule, 5), script, Traffic.random(0, 10), pins=True)
    monkeypatch.setattr(learning, "_CHUNK", 7)
    parts = run_learner(Learner(rule, 5), script, Traffic.random(0, 10), pins=True)
    assert (parts.pins.tolist(), parts.weights) == (whole.pins.tolist(), whole.weights)


@pytest.mark.parametrize("step", [(ROW, 1, 0), (READ, -1, 0), (LOAD, 4, 0), (3, 0, 0)])
def test_a_step_that_points_nowhere_is_refused(step):
    learner = Learner(LearningRule.of("u1.0", "s8.0", 1), 2)
    with pytest.raises(MacsimError, match="outside"):
        run_learner(learner, Script(np.zeros((1, 2), int), np.array([step])))
