"""Every strategy against the golden model, on each instruction set that this processor has."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from macsim import Format, Mac, MacsimError
from macsim.fixed import OVERFLOWS
from macsim.kernels import STRATEGIES, matmul, prepare, processor, strategies
from macsim.kernels.packing import turn_depth
from macsim.kernels.strategy import Chooser
from macsim.kernels.tiling import UNLIMITED
from macsim.network import golden
from tests.networks import random_codes

NARROW = ["bipolar", "ternary", "u1", "s1", "u2", "s2", "s3", "u4", "s4", "s6", "u7", "s7"]
WIDE = ["u8", "s8", "s9", "u12", "s15", "s16", "u16", "s17", "s22", "u24"]
formats = st.sampled_from(NARROW + WIDE).map(Format.parse)


def exact(x, w):
    """Equal to the golden model's sums, as the first test shows, and quick enough for long ones."""
    return x.astype(np.int64) @ w.astype(np.int64)


def every_strategy(x, w, mac, expected, bias=None):
    for strategy in strategies(w, mac, bias):
        prepared = prepare(w, mac, bias, strategy=strategy.name)
        assert prepared.strategy == strategy
        assert strategy.name in STRATEGIES
        assert_array_equal(prepared(x), expected, f"{mac}, {w.shape}: {strategy}")


@settings(max_examples=40)
@given(
    formats,
    formats,
    st.sampled_from([1, 2, 7, 13]),
    st.integers(0, 150),
    st.sampled_from([1, 2, 5, 17, 33, 70, 200]),
    st.sampled_from(["C", "F", "strided"]),
    st.integers(0, 999),
)
def test_formats_shapes_and_strides(
    features, x_format, w_format, rows, depth, neurons, order, seed
):
    rng, mac = np.random.default_rng(seed), Mac(x_format, w_format)
    x, w = random_codes(rng, mac.x, (rows, depth)), random_codes(rng, mac.w, (depth, neurons))
    x[1:2], x[2:3], w[:, 1:2], w[:, 2:3] = mac.x.min, mac.x.max, mac.w.min, mac.w.max
    if order == "strided":
        x, w = np.repeat(x, 2, axis=1)[::-1, ::2], np.repeat(w, 2, axis=0)[::2]
    else:
        x, w = np.array(x, order=order), np.array(w, order=order)
    bias = rng.integers(-(2**20), 2**20, neurons)
    expected = golden.matmul(x, w, mac, bias)
    assert_array_equal(exact(x, w) + bias, expected)
    assert_array_equal(matmul(x, w, mac, bias), expected)
    every_strategy(x, w, mac, expected, bias)


def worst_case(mac, depth, neurons=4):
    """Each end of x against each end of w, in every input."""
    x = np.repeat([[mac.x.min], [mac.x.max]], depth, axis=1)
    return x, np.tile([mac.w.min, mac.w.max], (depth, neurons // 2))


@pytest.mark.parametrize(
    "names",
    [
        *[("bipolar", "bipolar"), ("u1", "u1"), ("ternary", "ternary"), ("s2", "s2"), ("u2", "u2")],
        *[("u4", "bipolar"), ("s4", "s4"), ("u4", "u4"), ("s7", "s7"), ("u7", "s8"), ("s8", "u7")],
        *[
            ("u8", "s8"),
            ("s8", "u8"),
            ("s12", "s12"),
            ("s15", "s15"),
            ("s16", "s16"),
            ("u16", "u16"),
        ],
        *[("s24", "s8"), ("s8", "s24"), ("s22", "s22"), ("u32", "s4")],
    ],
    ids="x".join,
)
def test_the_depth_at_which_each_narrow_sum_would_overflow(names, features):
    mac, depths = Mac(*names), set()
    for choice in Chooser(worst_case(mac, 2**18, 32)[1], mac, np.zeros(32, np.int64)).choices():
        tiling = choice.plan.tiling
        inputs = turn_depth(tiling.instruction, tiling.along)
        inputs *= choice.plan.macs if choice.plan.name == "lookup" else 1
        for turns in {tiling.period, tiling.most_turns} - {UNLIMITED}:
            depths |= {turns * inputs + extra for extra in (0, 1, inputs, turns * inputs + 1)}
    # Where the whole sum leaves 32 bits, every strategy changes how it adds.
    whole = 2**31 // max(map(abs, mac.product_range))
    for depth in sorted(depths | {whole, whole + 1}):
        if depth <= 2**18:
            for neurons in (2, 32):
                x, w = worst_case(mac, depth, neurons)
                every_strategy(x, w, mac, exact(x, w))
    assert depths or not features


@pytest.mark.parametrize(
    "names", [("u2", "s2"), ("bipolar", "ternary"), ("u1", "u1")], ids="x".join
)
def test_each_neurons_worst_input_on_sparse_weights(names, features, rng):
    """Such weights earn a longer period, which these rows fill to the brim."""
    mac = Mac(*names)
    for density in (0.5, 0.8, 1.0):
        w = random_codes(rng, mac.w, (3000, 70)) * (rng.random((3000, 70)) < density)
        x = np.where(np.vstack([w.T > 0, w.T < 0]), mac.x.max, mac.x.min)
        every_strategy(x, w, mac, exact(x, w))


def test_sums_that_leave_32_bits_from_narrow_operands(features):
    mac = Mac("u7", "s8")
    x, w = worst_case(mac, 140_000, 16)
    assert np.abs(exact(x, w)).max() > 2**31
    every_strategy(x, w, mac, exact(x, w))


@pytest.mark.parametrize("ends", [(40000, 40000), (0, 65000), (-40000, 3), (-(2**15) - 1, 0)])
def test_weights_just_past_16_bits(ends, features, rng):
    mac = Mac("u4", "s18")
    x, w = random_codes(rng, mac.x, (5, 64)), rng.choice(ends, (64, 17))
    every_strategy(x, w, mac, exact(x, w))


@pytest.mark.parametrize("acc", ["s1", "s4", "s7"])
def test_tiny_accumulators(acc):
    mac = Mac("s2.1", "ternary", acc)
    assert_array_equal(
        matmul([[1, -2]], [[1], [1]], mac), golden.matmul([[1, -2]], [[1], [1]], mac)
    )


def test_a_wrapping_accumulator_in_every_strategy(features, rng):
    for mac in (
        Mac("s2", "s2", "s5", overflow="wrap"),
        Mac("s32", "s32", "u20.1", overflow="wrap"),
    ):
        x, w = random_codes(rng, mac.x, (5, 90)), random_codes(rng, mac.w, (90, 20))
        every_strategy(x, w, mac, golden.matmul(x, w, mac, 3), 3)


def test_each_width_has_its_strategy(features, rng):
    def best(*names):
        mac = Mac(*names)
        return strategies(random_codes(rng, mac.w, (512, 512)), mac)[0].name

    if not features:
        assert {best("u1", "u1"), best("s16", "s16")} == {"portable"}
        return
    assert best("bipolar", "bipolar") == best("u1", "u1") == "lookup"
    assert best("s4", "s4") == ("vpdpbusd" if processor.has_vnni() else "vpmaddubsw")
    assert best("s16", "s16") == best("s24", "s8") == "split"


def test_the_actual_weights_decide(features, rng):
    signs = rng.integers(0, 2, (512, 512))
    assert strategies(signs, Mac("u1", "s32"))[0].name == ("lookup" if features else "portable")


def test_a_strategy_that_does_not_apply_is_refused():
    with pytest.raises(MacsimError, match=r"'lookup' is not one that is exact.* use one of"):
        prepare(np.full((4, 4), -128), Mac("u8", "s8"), strategy="lookup")
    with pytest.raises(MacsimError, match="cannot use 0 threads"):
        prepare([1], Mac("u8", "s8"), threads=0)


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize(
    "names",
    [("s8.4", "s8.4", "s12.4"), ("s8", "s8", "s16"), ("u4", "u4", "u9.1"), ("s32", "s32", "s62")],
    ids="-".join,
)
def test_counts_of_overflows(names, overflow, rng):
    mac = Mac(*names, overflow=overflow)
    x, w = random_codes(rng, mac.x, (5, 60)), random_codes(rng, mac.w, (60, 19))
    bias = random_codes(rng, mac.acc, 19)
    neurons = list(zip(w.T.tolist(), bias.tolist(), strict=True))
    expected = [[golden.overflows(row, one, mac, b) for one, b in neurons] for row in x.tolist()]
    prepared = prepare(w, mac, bias)
    assert np.max(expected) > 1
    assert prepared.overflows(x).tolist() == expected
    assert_array_equal(prepared(x), golden.matmul(x, w, mac, bias))


def test_an_exact_accumulator_never_overflows():
    assert prepare([[127, 1]], Mac("s8", "s8")).overflows([[127]]).tolist() == [[0, 0]]


@pytest.mark.parametrize("names", [("u1", "u1"), ("s4", "s4"), ("s16", "s16"), ("s8", "s8", "s9")])
def test_every_inner_loop_runs_alone(names, rng):
    mac = Mac(*names)
    w = random_codes(rng, mac.w, (64, 64))
    for strategy in strategies(w, mac):
        run, macs = prepare(w, mac, strategy=strategy.name).peak()
        assert run()
        assert macs > 10**6
