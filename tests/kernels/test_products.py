import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from macsim.errors import MacsimError
from macsim.fixed import OVERFLOWS, ROUNDINGS, Format, Mac
from macsim.kernels import dot, matmul, prepare
from macsim.network import golden
from tests.networks import random_codes

BYTES = Mac("s8", "s8")


def operands(rng, mac, rows, depth, neurons):
    """Seeded codes, in which both extremes of x meet both extremes of w."""
    x, w = random_codes(rng, mac.x, (rows, depth)), random_codes(rng, mac.w, (depth, neurons))
    x[1:2], x[2:3], w[:, 1:2], w[:, 2:3] = mac.x.min, mac.x.max, mac.w.min, mac.w.max
    return x.astype(np.int64), w


def check(x, w, mac, bias=None):
    prepared = prepare(w, mac, bias)
    expected = golden.matmul(x, w, mac, bias)
    assert_array_equal(prepared(x), expected, f"{mac} by {prepared.strategy}")
    assert_array_equal(matmul(x, w, mac, bias), expected.astype(prepared.dtype), strict=True)
    return prepared


@pytest.mark.parametrize("names", [*itertools.product(["u8", "s8"], repeat=2)], ids="x".join)
def test_bytes_in_every_tile_and_remainder(names, features, rng):
    mac = Mac(*names)
    for rows, depth, neurons in itertools.product(
        (1, 6, 55), (1, 3, 4, 67, 258), (1, 3, 8, 16, 17, 48, 64, 127, 130)
    ):
        x, w = operands(rng, mac, rows, depth, neurons)
        bias = rng.integers(-1000, 1000, neurons)
        expected = (x @ w + bias).astype(np.int32)
        assert_array_equal(matmul(x, w, mac, bias), expected, strict=True)
        assert_array_equal(prepare(w, mac, bias)(x), expected, strict=True)


def test_bytes_take_the_best_instruction(features):
    vnni = features & {"avx512vnni", "avxvnni"}
    name = "vpdpbusd" if vnni else "vpmaddwd" if features else "portable"
    for x, w in itertools.product(["u8", "s8"], repeat=2):
        strategy = prepare(np.full((8, 32), Format.parse(w).max), Mac(x, w)).strategy
        assert strategy.name == name
        assert str(Format.parse(x)) in strategy.reason


@pytest.mark.parametrize(
    "names",
    [
        *[("bipolar", "bipolar"), ("ternary", "u1"), ("s1", "u4"), ("s9", "s8"), ("u16", "s9")],
        *[("s16", "s16"), ("s8", "u16"), ("u20", "s4"), ("u32", "s20"), ("s20", "u32")],
    ],
    ids="x".join,
)
def test_other_widths(names, features, rng):
    mac = Mac(*names)
    for shape in ((7, 21, 37), (7, 70, 1)):
        check(*operands(rng, mac, *shape), mac, bias=-5)


@pytest.mark.parametrize(("depth", "dtype"), [(65793, np.int32), (65794, np.int64)])
def test_the_depth_at_which_32_bits_overflow(depth, dtype, features):
    for neurons in (1, 17):
        sums = matmul(np.full(depth, 255), np.full((depth, neurons), -128), Mac("u8", "s8"))
        assert_array_equal(sums, np.full(neurons, depth * 255 * -128, dtype), strict=True)


def test_the_one_pair_of_words_that_overflows_its_lane(features):
    x, w = np.full((1, 2), -(2**15)), np.full((2, 16), -(2**15))
    assert check(x, w, Mac("s16", "s16"), bias=-1).dtype == np.int32
    assert check(x, w, Mac("s16", "s16")).dtype == np.int64


def test_the_widest_results(rng):
    top = 2**32 - 1
    assert check([[top]], [[top, 1]], Mac("u32", "u32")).dtype == np.uint64
    assert check([[3]], [[-2, 1]], BYTES, bias=[2**62, -(2**62)]).dtype == np.int64
    assert check([[3]], [[2]], Mac("u8", "u8"), bias=2**63 + 1).dtype == np.uint64
    with pytest.raises(MacsimError, match="65-bit accumulator"):
        prepare([top, top], Mac("u32", "u32"))


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_lossy_accumulators_in_every_mode(rounding, overflow, rng):
    for acc in ("s9.1", "u7.3", "s2.-40"):
        mac = Mac("s5.2", "s6.2", acc, rounding, overflow)
        prepared = check(*operands(rng, mac, 7, 19, 35), mac, random_codes(rng, mac.acc, 35))
        assert prepared.strategy.name == "stepwise"


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize(
    "names",
    [
        *[
            ("s8", "s8", "s16"),
            ("u8", "u8", "u16.-1"),
            ("s8", "u8", "s14.3"),
            ("s8", "s8", "s48.2"),
            ("s6", "s6", "s16.5"),
            ("s8.4", "s8.4", "s16.4"),
            ("s12", "s12", "s32.9"),
        ],
        *[
            ("s16", "s16", "s32"),
            ("u16", "u16", "u32"),
            ("s24", "s24", "s40.-8"),
            ("s4", "s4", "s1"),
        ],
        *[("s32", "s32", "s64"), ("u32", "u32", "u64"), ("u32", "s32", "s64.-1")],
        *[("u32", "u32", "s64.500"), ("s3", "s3", "s64.60"), ("s32", "s32", "s8.-58")],
    ],
    ids="-".join,
)
def test_lossy_accumulators_at_every_width(names, overflow, rng):
    mac = Mac(*names, overflow=overflow)
    x, w = operands(rng, mac, 5, 9, 11)
    check(x, w, mac)
    ends = [mac.acc.min, mac.acc.max, mac.acc.max // 2]
    check(x, w, mac, (ends * 4)[:11])


@pytest.mark.parametrize("rounding", ["half_even", "toward_zero"])
@pytest.mark.parametrize("bits", [13, 14])
def test_products_on_each_side_of_what_float32_holds(bits, rounding, rng):
    for acc in ("s23.-1", "s24.-3", "s32.-1"):
        mac = Mac(Format(bits), Format(13), acc, rounding)
        check(*operands(rng, mac, 9, 40, 20), mac)


def test_lossy_accumulators_on_each_processor(features, rng):
    for mac in (Mac("s8.4", "s8.4", "s12.4"), Mac("u8.4", "s8.4", "s16.7")):
        check(*operands(rng, mac, 5, 20, 75), mac)


def test_an_accumulator_that_cannot_saturate_or_that_wraps_is_not_stepped(rng):
    for mac in (Mac("s8", "s8", "s32"), Mac("s8", "s8", "s10", overflow="wrap")):
        assert check(*operands(rng, mac, 4, 30, 20), mac).strategy.name != "stepwise"


@pytest.mark.parametrize("x_shape", [(5,), (3, 5), (2, 3, 5), (0, 5), (2, 0, 5), (0,), (3, 0)])
@pytest.mark.parametrize("neurons", [(), (1,), (4,), (0,)])
def test_shapes_follow_numpy(x_shape, neurons, rng):
    x, w = rng.integers(-128, 128, x_shape), rng.integers(-128, 128, x_shape[-1:] + neurons)
    for mac in (BYTES, Mac("s8", "s8", "s32.-1")):
        sums = matmul(x * (1 - x % 2), w, mac, 7)
        expected = (x * (1 - x % 2) @ w >> mac.shift) + 7
        assert_array_equal(sums, expected.astype(np.int32), strict=True)
        assert_array_equal(prepare(w, mac, 7)(x * (1 - x % 2)), sums, strict=True)


def test_dot():
    total = dot([7, 7, -8], [7, 7, 7], Mac("int4", "int4", acc="int7"), bias=1)
    assert (total, type(total)) == (7, np.int32)
    with pytest.raises(MacsimError, match="two vectors"):
        dot([[1]], [1], BYTES)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">u2", "i4", "u4", ">i8", "u8", "?"])
def test_types_and_strides(dtype, rng):
    x, w = rng.integers(0, 128, (2, 70, 70)).astype(dtype)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1).reshape(x.shape)
    for view in (x, x.T, x[::-2], x[:, ::-1], np.broadcast_to(x[0], (3, 70)), unaligned):
        for weights in (w, w.T[:, ::3]):
            expected = view.astype(int) @ weights.astype(int)
            assert_array_equal(matmul(view, weights, BYTES), expected)
            assert_array_equal(prepare(weights, BYTES)(view), expected)


def test_prepared_weights_are_a_copy():
    w = np.ones((3, 2), np.int8)
    prepared = prepare(w, BYTES)
    w[:] = 0
    assert prepared([1, 2, 3]).tolist() == [6, 6]


@pytest.mark.parametrize(
    ("format", "dtype", "code"),
    [
        *[("s4", "i1", 8), ("s4", "i1", -9), ("s8", "u1", 128), ("u8", "i1", -1)],
        *[
            ("s8", "i8", 2**32),
            ("s8", "u8", 2**64 - 1),
            ("ternary", "i1", -2),
            ("bipolar", "i1", 0),
        ],
    ],
)
def test_a_bad_code_is_found_wherever_it_lies(format, dtype, code):
    prepared = prepare(np.ones((70, 2), int), Mac(format, "s8"))
    for index in ((0, 0, 0), (0, 31, 63), (1, 29, 69)):
        x = np.ones((2, 40, 70), dtype)
        x[index] = code
        with pytest.raises(MacsimError, match=rf"x\[{str(index)[1:-1]}\] is {code}"):
            prepared(x)
        with pytest.raises(MacsimError, match=rf"x\[{str(index)[1:-1]}\] is {code}"):
            matmul(x, np.ones(70, np.int8), prepared.mac)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0], [1], BYTES), "x must hold integer codes"),
        (([1], [1.0], BYTES), "weights must hold integer codes"),
        (([1], [[1, 128]], BYTES), r"weights\[0, 1\] is 128"),
        (([1, 2], [[1, 2]], BYTES), r"shape \(2,\) by weights of shape \(1, 2\)"),
        ((1, [1], BYTES), r"x of shape \(\)"),
        (([1], [[[1]]], BYTES), r"weights have shape \(1, 1, 1\)"),
        (([1], [[1, 2]], BYTES, [1, 2, 3]), r"bias has shape \(3,\)"),
        (([1], [1], "s8"), "must be a Mac"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(MacsimError, match=message):
        matmul(*arguments)


def test_seeded_formats_and_shapes(rng):
    def any_format(most):
        bits = int(
            rng.choice([one for one in (1, 4, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64) if one <= most])
        )
        return Format(bits, int(rng.integers(-3, 6)), bool(rng.integers(2)))

    for _ in range(60):
        acc = any_format(64) if rng.integers(3) else None
        x, w = any_format(32), any_format(32 if acc else 17)
        mac = Mac(x, w, acc, str(rng.choice(["half_even", "floor"])), str(rng.choice(OVERFLOWS)))
        shape = rng.integers(1, 9), rng.integers(1, 80), rng.choice([1, 2, 9, 40])
        check(*operands(rng, mac, *shape), mac, acc.max // 3 if acc else -77)
