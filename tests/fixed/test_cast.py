"""The reference cast, against Python's decimal module and against APyTypes."""

import decimal
from fractions import Fraction

import pytest
from apytypes import APyFixed, OverflowMode, QuantizationMode
from hypothesis import given
from hypothesis import strategies as st

from macsim import Format
from macsim.fixed import ROUNDINGS
from macsim.fixed.cast import cast, rescale
from macsim.fixed.modes import rounding_offsets

APY_ROUNDINGS = {
    "floor": QuantizationMode.TRN,
    "ceil": QuantizationMode.TRN_INF,
    "toward_zero": QuantizationMode.TRN_ZERO,
    "half_up": QuantizationMode.RND,
    "half_down": QuantizationMode.RND_MIN_INF,
    "half_even": QuantizationMode.RND_CONV,
    "half_away": QuantizationMode.RND_INF,
    "half_toward_zero": QuantizationMode.RND_ZERO,
}


def decimal_rounding(rounding, negative):
    away, toward = decimal.ROUND_HALF_UP, decimal.ROUND_HALF_DOWN
    return {
        "floor": decimal.ROUND_FLOOR,
        "ceil": decimal.ROUND_CEILING,
        "toward_zero": decimal.ROUND_DOWN,
        "half_up": toward if negative else away,
        "half_down": away if negative else toward,
        "half_even": decimal.ROUND_HALF_EVEN,
        "half_away": away,
        "half_toward_zero": toward,
    }[rounding]


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounding_equals_decimal(rounding):
    for tenths in range(-45, 46):
        value = decimal.Decimal(tenths) / 10
        expected = value.to_integral_value(decimal_rounding(rounding, tenths < 0))
        assert cast(Fraction(tenths, 10), Format(8), rounding) == expected


@pytest.mark.parametrize("overflow", ["saturate", "wrap"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("bits", "frac"), [(4, 1), (3, -1), (2, 3), (7, 5)])
def test_every_code_equals_apytypes(bits, frac, rounding, overflow):
    mode = OverflowMode.SAT if overflow == "saturate" else OverflowMode.WRAP
    for code in range(-256, 256):
        source = APyFixed(code % 512, bits=9, frac_bits=4)
        theirs = source.cast(
            bits=bits, frac_bits=frac, quantization=APY_ROUNDINGS[rounding], overflow=mode
        )
        ours = cast(Fraction(code, 16), Format(bits, frac), rounding, overflow)
        assert ours % 2**bits == theirs.to_bits(), code


@pytest.mark.parametrize(
    ("format", "overflow", "codes"),
    [
        ("s4.0", "saturate", [-8, -8, -1, 7]),
        ("s4.0", "saturate_symmetric", [-7, -7, -1, 7]),
        ("s4.0", "wrap", [7, -8, -1, 1]),
        ("u4.0", "saturate", [0, 0, 0, 15]),
        ("u4.0", "saturate_symmetric", [0, 0, 0, 15]),
        ("u4.0", "wrap", [7, 8, 15, 1]),
        ("ternary", "saturate", [-1, -1, -1, 1]),
        ("bipolar", "wrap", [-1, -1, -1, 1]),
    ],
)
def test_overflow(format, overflow, codes):
    assert [cast(n, Format.parse(format), overflow=overflow) for n in (-9, -8, -1, 17)] == codes


@given(st.integers(-(2**70), 2**70), st.integers(0, 66), st.sampled_from(ROUNDINGS), st.booleans())
def test_offsets_round_like_the_reference(number, shift, rounding, tie):
    if tie and shift:
        number = (2 * number + 1) << shift - 1
    positive, negative, odd = rounding_offsets(rounding, shift)
    nudged = number + (negative if number < 0 else positive) + (odd & number >> shift)
    assert nudged >> shift == rescale(number, shift, rounding)
