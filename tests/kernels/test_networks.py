import copy
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from macsim.errors import MacsimError
from macsim.fixed import ROUNDINGS, Encoding, Format, Mac
from macsim.kernels import CompiledNetwork, apply, encode, prepare, quantize
from macsim.network import IntegerNetwork, Requantize, Thresholds, golden
from tests.networks import CHAINS, Chain, network, rows_for


def check(net):
    compiled, codes = CompiledNetwork(net), rows_for(net, 55)
    assert_array_equal(compiled.run_codes(codes), golden.run(net, codes), strict=True)
    values = net.input.decode(codes) * 1.25
    expected = net.output.decode(golden.run(net, golden.encode(net.input, values)))
    assert_array_equal(compiled.run(values), expected, strict=True)


@pytest.mark.parametrize("name", CHAINS)
def test_whole_networks(name):
    check(network(name))


def test_on_each_processor(features):
    check(network("relu"))


@pytest.mark.parametrize("name", CHAINS)
def test_stage_by_stage(name):
    net = network(name)
    codes = rows_for(net).astype(np.int64)
    for stage in net.stages:
        expected = golden.apply(stage, codes)
        assert_array_equal(apply(stage, codes), expected)
        codes = expected


def test_a_network_without_a_mac():
    output = Encoding("s4", 0.5, [1, -2, 3])
    check(IntegerNetwork(Encoding("s8", channels=3), [Requantize([1, -3, 5], 5, output)]))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("bits", "format"), [(8, "s8"), (23, "s32"), (31, "s64"), (63, "s64")])
def test_requantizing_at_ties_and_extremes(rounding, bits, format, rng):
    multiplier = np.array([1, 3, -5, 2**31, -(2**31), 2**31 - 1, 0, 1, 2**30 + 1])
    shift = np.array([1, 2, 3, 32, 62, 0, 5, 0, 31])
    output = Encoding(format, zero_point=rng.integers(-9, 9, 9))
    stage = Requantize(multiplier, shift, output, rounding, np.roll(multiplier, 1), low=-(2**7) + 3)
    edge = 2 ** (bits - 1)
    column = np.array([*range(-20, 20), -edge, edge - 1, *rng.integers(-edge, edge, 20)])
    codes = np.repeat(column[:, None], 9, axis=1)
    assert_array_equal(apply(stage, codes), golden.apply(stage, codes))


@pytest.mark.parametrize("count", [1, 3, 32, 33, 64, 255])
@pytest.mark.parametrize("reach", [300, 2**31, 2**63 - 2])
def test_thresholds_at_and_beside_each_level(count, reach, rng):
    levels = np.sort(rng.integers(-reach, reach, (19, count)))
    stage = Thresholds(levels, Encoding("s8", channels=19))
    picks = levels.T[:: count // 8 + 1]
    near = np.concatenate([picks - 1, picks, levels.T[-1:], np.full((1, 19), reach - 1)])
    for codes in (near, near.clip(-100, 100), near.clip(-(2**31), 2**31 - 1)):
        assert_array_equal(apply(stage, codes), golden.apply(stage, codes))


@pytest.mark.parametrize("name", ["u8", "s8.4", "ternary", "bipolar", "u32", "s60", "s64", "u64"])
def test_encoding(name, rng):
    format = Format.parse(name)
    zeros = 0 if format.bipolar else [0, 1, -3, 200, 2**52 * (format.bits > 8)]
    encoding = Encoding(format, [1, 0.1, 3, 1e-300, 0.5], zeros)
    halves = np.concatenate([np.arange(-20, 20) / 2, [format.min, format.max, 2.0**63]])
    spread = np.ldexp(rng.normal(size=(80, 5)), np.arange(-5, 75)[:, None])
    values = np.concatenate([halves[:, None] * encoding.step, spread, [[-1e308] * 5, [1e308] * 5]])
    assert_array_equal(encode(encoding, values), golden.encode(encoding, values), strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "u1", "i8"])
def test_values_of_any_type_and_shape(dtype, rng):
    net = network("relu")
    compiled, values = CompiledNetwork(net), rng.uniform(0, 255, (23, 23)).astype(dtype)
    for x in (values, values.T, values[0], values[:0], values[:2, :, None], values[:2].tolist()):
        codes = golden.encode(net.input, x)
        assert_array_equal(encode(net.input, x), codes)
        assert_array_equal(compiled.run(x), net.output.decode(golden.run(net, codes)))


def test_bad_input():
    net = network("relu")
    compiled, x = CompiledNetwork(net), np.zeros((100, 23))
    for value, shown in ((np.nan, "NaN"), (-np.inf, "infinite")):
        x[99, 22] = value
        for run in (compiled.run, lambda x: encode(net.input, x)):
            with pytest.raises(MacsimError, match=rf"x\[99, 22\] is {shown}"):
                run(x)
    with pytest.raises(MacsimError, match=r"x\[22\] is 256"):
        compiled.run_codes([0] * 22 + [256])
    with pytest.raises(MacsimError, match="integer codes"):
        compiled.run_codes(x)
    with pytest.raises(MacsimError, match="the model takes 23"):
        compiled.run(x[:, 1:])


@pytest.mark.parametrize("order", "CF")
def test_memory_does_not_grow_with_the_rows(order):
    compiled, x = CompiledNetwork(network("relu")), np.zeros((400_000, 23), order=order)
    compiled.run(x[:10])
    tracemalloc.start()
    try:
        extra = -compiled.run(x).nbytes + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert extra < 6 * 2**20


def test_strided_batches_are_copied_in_pieces(rng):
    x = rng.integers(0, 100, (300, 310, 200), np.int8).transpose(1, 0, 2)
    ones = prepare(np.ones(200, np.int8), Mac("s8", "s8"))
    for call, expected in ((ones, x.sum(axis=2)), (lambda x: quantize(x, "u8"), x)):
        call(x[:1, :1])
        tracemalloc.start()
        try:
            result = call(x)
            extra = tracemalloc.get_traced_memory()[1] - result.nbytes
        finally:
            tracemalloc.stop()
        assert_array_equal(result, expected)
        assert extra < 6 * 2**20


@pytest.mark.parametrize("format", ["s55", "s64"])
def test_the_widest_codes_become_floats(format):
    wide = Requantize(3, 0, Encoding(format))
    for stages in ([wide], [Requantize(1, 0, Encoding("s55")), Requantize(1, 0, Encoding("s8"))]):
        check(IntegerNetwork(Encoding("s8"), stages))


def test_a_copy_owns_its_constants():
    net = network("relu")
    original, codes = CompiledNetwork(net), rows_for(net)
    expected = original.run_codes(codes)
    duplicate = copy.deepcopy(original)
    for step in original._on_codes[codes.dtype]._steps:
        step._memory[:] = 0
    assert_array_equal(duplicate.run_codes(codes), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("format", "zero"), [("u8", 0), ("s12", 2000), ("s24", -5)])
def test_encoding_beside_every_kind_of_tie(features, dtype, format, zero, rng):
    """There the quick multiply may round the other way than the division that defines a code."""
    encoding = Encoding(format, rng.uniform(0.001, 3, 21), zero)
    halves = rng.integers(encoding.format.min - 2, encoding.format.max + 2, (100, 21)) + 0.5 - zero
    ties = (halves * encoding.step).astype(dtype)
    values = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    assert_array_equal(encode(encoding, values), golden.encode(encoding, values))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("shift", [15, 16, 17, 20])
def test_requantizing_where_float32_stops_being_exact(rounding, shift, rng):
    stage = Requantize([1, 3, 31], shift, Encoding("u8", channels=3), rounding)
    centres = rng.integers(0, 514, (60, 1)) * 2 ** (shift - 1) // stage.multiplier
    codes = np.concatenate([centres - 1, centres, centres + 1, [[2**31 - 1] * 3, [-(2**31)] * 3]])
    assert_array_equal(apply(stage, codes), golden.apply(stage, codes))


@pytest.mark.parametrize("bits", ["bipolar", "ternary", "u2", "s4", "s12", "s16"])
def test_a_large_network_at_each_width(bits):
    chain = Chain(0, 130, bits).dense(200, bits)
    chain = chain.requantize(bits) if bits[-1].isdigit() else chain.thresholds(bits)
    check(chain.dense(70, bits).network())
