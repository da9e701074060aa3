import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from macsim import Encoding, Format, MacsimError


@pytest.mark.parametrize(
    ("text", "bits", "frac", "low", "high"),
    [
        ("s8.4", 8, 4, -128, 127),
        (" U8.4 ", 8, 4, 0, 255),
        ("s4.-2", 4, -2, -8, 7),
        ("u4.9", 4, 9, 0, 15),
        ("s1.0", 1, 0, -1, 0),
        ("s8.0n", 8, 0, -127, 127),
        ("int8", 8, 0, -128, 127),
        ("uint4", 4, 0, 0, 15),
        ("uint64", 64, 0, 0, 2**64 - 1),
        ("ap_fixed<16, 6>", 16, 10, -32768, 32767),
        ("ap_ufixed<8,-1>", 8, 9, 0, 255),
        ("ap_uint<3>", 3, 0, 0, 7),
        ("Q15", 16, 15, -32768, 32767),
        ("Q1.15", 16, 15, -32768, 32767),
        ("q8.8", 16, 8, -32768, 32767),
        ("UQ0.8", 8, 8, 0, 255),
        ("Bipolar", 1, 0, -1, 1),
        ("ternary", 2, 0, -1, 1),
    ],
)
def test_spellings(text, bits, frac, low, high):
    format = Format.parse(text)
    assert (format.bits, format.frac, format.min, format.max) == (bits, frac, low, high)
    assert Format.parse(str(format)) == format
    limits = np.iinfo(format.dtype)
    assert limits.min <= low
    assert limits.max >= high


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("float32", "write it like"),
        ("", "write it like"),
        ("s0.0", "from 1 to 64"),
        ("s65.0", "from 1 to 64"),
        ("s8.9999", "frac"),
        ("Q0.15", "write Q1.15"),
        ("ap_fixed<8,4,AP_RND>", "write it like"),
    ],
)
def test_bad_spellings(text, cause):
    with pytest.raises(MacsimError, match=cause):
        Format.parse(text)


@given(st.text("suqintap_fxed<>,.-0123456789 ", max_size=16))
def test_any_text_is_a_format_or_a_clear_error(text):
    try:
        format = Format.parse(text)
    except MacsimError as error:
        message = str(error)
    else:
        message = repr(text)
        assert format.min <= 0 <= format.max
    assert repr(text) in message


@pytest.mark.parametrize("arguments", [(8.0,), (True,), ("8",), (8, 0.5), (8, 0, "no")])
def test_bad_fields(arguments):
    with pytest.raises(MacsimError):
        Format(*arguments)


@given(st.integers(-(2**62), 2**62), st.integers(0, 2**62))
def test_covering_is_the_narrowest(low, span):
    format = Format.covering(low, low + span)
    assert format.min <= low
    assert format.max >= low + span
    if format.bits > 1:
        narrower = Format(format.bits - 1, 0, format.signed)
        assert narrower.min > low or narrower.max < low + span


def test_a_bad_code_is_named():
    with pytest.raises(MacsimError, match=r"x\[1, 0\] is 8, outside the format s4.0 \(-8 to 7\)"):
        Format(4).check([[7], [8]], "x")
    with pytest.raises(MacsimError, match=r"x\[1\] is 0, but bipolar"):
        Format.parse("bipolar").check([1, 0], "x")
    with pytest.raises(MacsimError, match="integer codes, not float64"):
        Format(4).check(np.zeros(2))


def test_values():
    assert Format(8, 4).values([-128, 1]).tolist() == [-8.0, 0.0625]
    assert Format(4, -2).values(7) == 28


def test_encoding():
    encoding = Encoding("u8.1", scale=[1.0, 4.0], zero_point=[0, 300])
    assert encoding.decode(np.array([[3, 255]], np.uint8)).tolist() == [[1.5, -90.0]]
    assert not encoding.uniform
    assert Encoding("s8.0", 0.1, channels=3).uniform
    for bad in ({"scale": 0}, {"scale": np.nan}, {"scale": [1, 2], "zero_point": [1, 2, 3]}):
        with pytest.raises(MacsimError):
            Encoding("s8.0", **bad)
