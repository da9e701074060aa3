import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from macsim import Format, Mac, MacsimError
from macsim.fixed import ROUNDINGS
from macsim.fixed.cast import rescale
from tests.networks import random_codes

small = st.sampled_from(["s3.1", "u2.2", "bipolar", "ternary", "s1.0"]).map(Format.parse)


def partial_sums(mac, weights, bias):
    codes = range(mac.x.min, mac.x.max + 1, mac.x.spacing)
    for row in itertools.product(codes, repeat=len(weights)):
        for column, start in zip(weights.T.tolist(), bias.tolist(), strict=True):
            terms = [
                rescale(x * w, mac.shift, mac.rounding) for x, w in zip(row, column, strict=True)
            ]
            yield from itertools.accumulate(terms, initial=start)


@given(small, small, st.integers(0, 99))
def test_a_derived_accumulator_is_just_wide_enough(x, w, seed):
    rng, mac = np.random.default_rng(seed), Mac(x, w)
    weights, bias = random_codes(rng, w, (3, 2)), rng.integers(-9, 9, 2)
    sums = list(partial_sums(mac, weights, bias))
    assert mac.reach(weights, bias) == (min(sums), max(sums))
    signed = x.signed or w.signed
    assert mac.accumulator(weights, bias) == Format.covering(
        min(sums), max(sums), x.frac + w.frac, signed=signed
    )


@given(small, small, st.integers(-1, 5), st.sampled_from(ROUNDINGS), st.integers(0, 99))
def test_bounds_hold_for_rounded_products(x, w, frac, rounding, seed):
    rng, mac = np.random.default_rng(seed), Mac(x, w, Format(5, frac), rounding)
    weights, bias = random_codes(rng, w, (3, 2)), rng.integers(-9, 9, 2)
    sums = list(partial_sums(mac, weights, bias))
    low, high = mac.reach(weights, bias)
    assert low <= min(sums)
    assert high >= max(sums)
    assert mac.can_overflow(weights, bias) or -16 <= min(sums) <= max(sums) <= 15


def test_an_accumulator_past_64_bits_is_refused():
    with pytest.raises(MacsimError, match="65-bit accumulator"):
        Mac("s32.0", "s32.0").accumulator(np.full((2, 1), -(2**31)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("s33.0", "s8.0"), "at most 32 bits"),
        (("s8.0", "s8.0", "ternary"), "accumulator cannot be"),
        (("s8.0", "s8.0", None, "nearest"), "unknown rounding mode 'nearest'"),
        (("s8.0", "s8.0", None, "floor", "clip"), "unknown overflow mode 'clip'"),
    ],
)
def test_bad_settings(arguments, cause):
    with pytest.raises(MacsimError, match=cause):
        Mac(*arguments)
