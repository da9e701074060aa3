import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from macsim.errors import CheckFailed, MacsimError
from macsim.fixed import OVERFLOWS, ROUNDINGS, Format, Mac
from macsim.network import golden
from macsim.timing import reference as module
from macsim.timing.loops import plain_loop
from macsim.timing.problem import Problem
from macsim.timing.reference import mismatch, reference
from macsim.timing.settings import Shape


def assert_loops_equal_golden(mac, x, weights):
    expected = golden.matmul(x, weights, mac).tolist()
    lossless = Problem(mac, x, weights).lossless
    for scalar in (False, True):
        assert plain_loop(weights, mac, lossless=lossless, scalar=scalar)(x).tolist() == expected


@pytest.mark.parametrize(("rounding", "overflow"), list(itertools.product(ROUNDINGS, OVERFLOWS)))
def test_every_narrow_product(rounding, overflow):
    codes = np.arange(-8, 8)
    x = np.stack([codes, codes[::-1]], axis=1)
    for acc in ("s5.-2", "s5.-1", "s5.0", "s5.1", "u4.-2", "s1.0"):
        assert_loops_equal_golden(Mac("s4", "s4", acc, rounding, overflow), x, x.T.copy())


@settings(max_examples=400)
@given(
    operands=st.tuples(*[st.sampled_from(["s32", "u32", "s17", "u9", "bipolar"])] * 2),
    bits=st.sampled_from([1, 7, 32, 33, 63, 64]),
    frac=st.sampled_from([-200, -65, -64, -63, -62, -31, -1, 0, 1, 31, 63, 64, 200]),
    signed=st.booleans(),
    rounding=st.sampled_from(ROUNDINGS),
    overflow=st.sampled_from(OVERFLOWS),
)
def test_wide_products_and_shifts(operands, bits, frac, signed, rounding, overflow):
    mac = Mac(*operands, Format(bits, frac, signed), rounding, overflow)
    problem = Problem.random(mac, Shape(5, 4, 3))
    x, weights = problem.x.astype(np.int64), problem.weights.astype(np.int64)
    weights[:2, 1] = mac.w.min, mac.w.max
    assert_loops_equal_golden(mac, x, weights)


@pytest.mark.parametrize(
    ("mac", "inputs"),
    [(Mac("s8", "s8"), 99), (Mac("s28", "s28"), 50), (Mac("u32", "u32"), 1)],
    ids=str,
)
def test_exact_sums_within_and_beyond_float64(mac, inputs):
    problem = Problem.random(mac, Shape(6, inputs, 20))
    assert reference(problem).tolist() == golden.matmul(problem.x, problem.weights, mac).tolist()


def test_the_golden_model_confirms_the_reference(monkeypatch):
    monkeypatch.setattr(module, "plain_loop", lambda *_, **__: lambda x: np.zeros((4, 4), int))
    with pytest.raises(CheckFailed, match="reference differ"):
        reference(Problem.random(Mac("s8", "s8", "s9"), Shape(4, 4, 4)))


def test_extreme_rows_attain_the_proven_range():
    problem = Problem.random(Mac("s5", "s3"), Shape(4, 50, 1))
    assert (*reference(problem)[[2, 1], 0],) == problem.mac.reach(problem.weights)
    assert problem.x.dtype == problem.weights.dtype == np.int8


@pytest.mark.parametrize("got", [2.0**53, 2**53, np.nan, np.inf, 1e300, None, np.uint64(2**53)])
def test_comparison_never_rounds(got):
    assert "1 of 1 results differ; y[0, 0]" in mismatch([[got]], np.array([[2**53 + 1]]))


def test_floats_must_be_whole():
    assert not mismatch([[3.0]], np.array([[3]]))
    assert mismatch([[3.25]], np.array([[3]]))
    with pytest.raises(MacsimError, match=r"shape \(1, 1\)"):
        mismatch([3], np.array([[3]]))
