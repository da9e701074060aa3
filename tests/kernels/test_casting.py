import itertools
from decimal import Decimal
from fractions import Fraction

import apytypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from macsim.errors import MacsimError
from macsim.fixed import BIPOLAR, OVERFLOWS, ROUNDINGS, TERNARY, Format
from macsim.fixed.cast import cast
from macsim.kernels import quantize

FORMATS = ["s8.4", "s1.0", "s3.-2", "s7.-512", "s5.512", "s64.0", "s64.70", "s55.-3", "s4.1n"]
MORE_FORMATS = ["u1.0", "u8.3", "s16.20", "s32.8", "u32.0", "s53.1", "u64.2", "u64.0n", "bipolar"]


def hard_floats(format, rng):
    """Ties, both ends of the format and of float64, every magnitude, and their neighbours."""
    ends = np.array([0, format.min, format.max, 2.0**31, 2.0**52, 2.0**63, 2.0**64], dtype=float)
    near = (ends[:, None] + np.arange(-6, 7) / 4).ravel() * format.step
    spread = np.ldexp(rng.uniform(1, 2, 140), np.arange(-10, 130)) * format.step
    values = np.concatenate([near, spread, [5e-324, 2.0**-1022, 1e-200, 1e200, 1.7e308]])
    values = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])
    return np.concatenate([values, -values])


def check(values, format, rounding="half_even", overflow="saturate"):
    exact = [Fraction(*value.as_integer_ratio()) for value in np.ravel(values).tolist()]
    expected = np.array([cast(value, format, rounding, overflow) for value in exact], format.dtype)
    codes = quantize(values, format, rounding, overflow)
    assert_array_equal(codes, expected.reshape(np.shape(values)), str(format), strict=True)


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_floats_in_every_mode(rounding, overflow, rng):
    for format in map(Format.parse, FORMATS):
        check(hard_floats(format, rng), format, rounding, overflow)


@pytest.mark.parametrize("format", [*map(Format.parse, MORE_FORMATS)], ids=str)
def test_floats_at_every_width(format, rng):
    for overflow in OVERFLOWS:
        check(hard_floats(format, rng), format, "half_even", overflow)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_integers_beyond_float64(rounding, rng):
    edges = [0, 1, -1, 2**53 + 1, 2**63 - 1, -(2**63), 2**62 + 2, -(2**62) - 6]
    values = np.array(edges + rng.integers(-(2**63), 2**63, 100).tolist())
    for frac, overflow in itertools.product((-512, -64, -63, -2, 0, 1, 64, 512), OVERFLOWS):
        check(values, Format(64, frac), rounding, overflow)


def test_unsigned_integers_beyond_int64():
    values = np.array([0, 2**63, 2**64 - 1, 2**63 + 2**56], dtype=np.uint64)
    for name in ("u64.0", "s64.0", "u8.-57", "bipolar"):
        check(values, Format.parse(name))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "longdouble", "i1", "u2", ">i4", "i8", "?"])
def test_input_types(dtype, rng):
    check(rng.uniform(0, 20, 37).astype(dtype), Format(8, 3))


def test_python_numbers_are_exact():
    assert quantize([2**63 - 1, 2**53 + 1, 0.5], "s64").tolist() == [2**63 - 1, 2**53 + 1, 0]
    assert quantize([2**63 + 1, -1], "u64").tolist() == [2**63 + 1, 0]
    assert quantize(10**400 + 5, "s8", overflow="wrap") == 5
    assert quantize([Fraction(1, 3), Decimal("0.1")], "s64.62").tolist() == [
        round(Fraction(2**62, 3)),
        round(Fraction(2**62, 10)),
    ]


def test_shapes_and_strides(rng):
    cube = rng.normal(0, 4, (5, 6, 7))
    cube.flags.writeable = False
    views = cube, cube.T, cube[::2, ::-1, 1:], cube[0, 0, ::3], cube[:0], cube[0, 0, 0]
    for values in (*views, np.broadcast_to(1.3, (4, 3)), 0.3, 2, [[1, 2.5]], []):
        check(values, Format(8, 4))


def test_many_blocks(rng):
    values = rng.normal(0, 4, 2_400_003)
    expected = np.rint(values * 16).clip(-128, 127)
    assert_array_equal(quantize(values, "s8.4"), expected)
    assert_array_equal(quantize(values[::2], "s8.4"), expected[::2])


@pytest.mark.parametrize(
    ("rounding", "mode"),
    [
        ("floor", "TRN"),
        ("ceil", "TRN_INF"),
        ("toward_zero", "TRN_ZERO"),
        ("half_up", "RND"),
        ("half_down", "RND_MIN_INF"),
        ("half_even", "RND_CONV"),
        ("half_away", "RND_INF"),
        ("half_toward_zero", "RND_ZERO"),
    ],
)
def test_against_apytypes(rounding, mode):
    values = np.arange(-3000, 3000) / 128
    exact = apytypes.APyFixedArray.from_float(values, int_bits=8, frac_bits=8)
    for overflow, rule in (("saturate", "SAT"), ("wrap", "WRAP")):
        theirs = exact.cast(
            int_bits=4,
            frac_bits=4,
            quantization=getattr(apytypes.QuantizationMode, mode),
            overflow=getattr(apytypes.OverflowMode, rule),
        )
        assert_array_equal(quantize(values, "s8.4", rounding, overflow) / 16, theirs.to_numpy())


@pytest.mark.parametrize("format", [Format(8, 4), Format(64), TERNARY, BIPOLAR], ids=str)
def test_numbers_that_are_not_finite(format):
    assert quantize([-np.inf, np.inf], format).tolist() == [format.min, format.max]
    with pytest.raises(MacsimError, match=r"values\[1\] is infinite"):
        quantize([0, -np.inf], format, overflow="wrap")
    values = np.zeros((7, 5), order="F")
    for overflow, (row, column) in zip(OVERFLOWS, [(6, 4), (2, 1), (0, 0)], strict=True):
        values[row, column] = np.nan
        with pytest.raises(MacsimError, match=rf"values\[{row}, {column}\] is NaN"):
            quantize(values, format, overflow=overflow)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], "s8"), "must hold real numbers"),
        (([1j], "s8"), "must hold real numbers"),
        (([[1], [1, 2]], "s8"), "same length"),
        (([1, None], "s8"), r"values\[1\] is NaN"),
        ((1, "eight"), "cannot read the format"),
        ((1, "s8", "nearest"), "unknown rounding"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(MacsimError, match=message):
        quantize(*arguments)
