import copy
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from macsim.errors import MacsimError
from macsim.fixed import Encoding, Format
from macsim.kernels import CompiledNetwork, apply, bands
from macsim.network import Requantize, Thresholds, golden
from tests.convolutions import CONVOLUTIONS, Maps, random_convolution
from tests.networks import rows_for

#: The formats of x and w, and any settings of an accumulator that rounds, saturates or wraps.
ARITHMETIC = [
    ("bipolar", "bipolar", ()),
    ("ternary", "u2.0", ()),
    ("u4.0", "s4.0", ()),
    ("s6.0", "s7.0", ()),
    ("s8.0", "s8.0", ()),
    ("u8.0", "u8.0", ()),
    ("s12.0", "s12.0", ()),
    ("u16.0", "s16.0", ()),
    ("s24.0", "s20.0", ()),
    ("s8.0", "s8.0", ("s16.0",)),
    ("s8.4", "s8.4", ("s11.4",)),
    ("s6.2", "s6.2", ("s12.2", "half_up", "saturate_symmetric")),
    ("bipolar", "s4.0", ("s6.0",)),
    ("u8.0", "s8.0", ("s14.0", "floor", "wrap")),
    ("s8.0", "s4.0", ("s40.3",)),
]


def check(net, rows=5):
    compiled, codes = CompiledNetwork(net), rows_for(net, rows)
    assert_array_equal(compiled.run_codes(codes), golden.run(net, codes), strict=True)
    values = net.input.decode(codes)
    expected = net.output.decode(golden.run(net, golden.encode(net.input, values)))
    assert_array_equal(compiled.run(values), expected, strict=True)


def check_stages(maps):
    codes = maps.draw(maps.input.format, (2, maps.input.channels))
    for stage in maps.stages:
        expected = golden.apply(stage, codes)
        assert_array_equal(apply(stage, codes), expected)
        codes = expected


def one_convolution(seed):
    """Seeds go through the arithmetic, and through plain, grouped and depthwise convolutions."""
    rng, (x, w, mac) = np.random.default_rng(seed), ARITHMETIC[seed % len(ARITHMETIC)]
    some, many = int(rng.integers(2, 5)), int(rng.choice([2, 3, 8, 19, 40, 70]))
    groups, channels, filters = [
        (1, int(rng.integers(1, 6)), many),
        (some, some * int(rng.integers(1, 4)), some * int(rng.choice([2, 3, 18]))),
        (many, many, many),
    ][seed // len(ARITHMETIC) % 3]
    kernel, dilation, stride = rng.integers(1, [[4], [3], [3]], (3, 2))
    size = (kernel - 1) * dilation + rng.integers(1, [4, 12])
    padding = rng.integers(0, 4, 4) * (rng.random() < 0.7)
    maps = Maps(size.tolist(), channels, x, seed, rng.random() < 0.4)
    window = {"kernel": kernel, "dilation": dilation, "stride": stride, "padding": padding}
    return maps.conv(filters, w, groups, mac, **{k: v.tolist() for k, v in window.items()})


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_whole_networks(name):
    check(CONVOLUTIONS[name]().network())


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_stage_by_stage(name):
    check_stages(CONVOLUTIONS[name]())


@pytest.mark.parametrize("seed", range(12))
def test_any_geometry(seed):
    check(random_convolution(seed))


@pytest.mark.parametrize("seed", range(3 * len(ARITHMETIC)))
def test_any_arithmetic(seed):
    check_stages(one_convolution(seed))


@pytest.mark.parametrize("elements", [1, 12])
@pytest.mark.parametrize("name", [*CONVOLUTIONS, *range(6)])
def test_maps_in_bands(name, elements, monkeypatch):
    monkeypatch.setattr(bands, "BAND_ELEMENTS", elements)
    check(CONVOLUTIONS[name]().network() if name in CONVOLUTIONS else random_convolution(name), 2)


@pytest.mark.parametrize("pool", [{"kernel": (1, 3)}, {"kernel": 2, "padding": (1, 0)}])
def test_one_line_is_cut_across(pool, monkeypatch):
    monkeypatch.setattr(bands, "BAND_ELEMENTS", 12)
    maps = Maps((1, 61), 2, "u8.0", channels_first=True).conv(3, kernel=(1, 3), stride=(1, 2))
    check(maps.requantize("u8.0").pool("max", stride=(1, 2), **pool).network())


def test_on_each_processor(features):
    check(CONVOLUTIONS["lenet"]().network())
    check(CONVOLUTIONS["separable"]().network())


@pytest.mark.parametrize(("x", "w", "channels"), [("u8.0", "s8.0", 500), ("s15.0", "s14.0", 9)])
def test_sums_that_take_several_passes(x, w, channels):
    check_stages(Maps((3, 7), channels, x).conv(5, w, kernel=3, padding=(0, 1)))


def test_a_max_pool_stays_behind_a_stage_that_reverses_order():
    maps = Maps((4, 6), 1, "u4.0").conv(2, kernel=2, padding=1)
    maps.add(Requantize([1, -1], 2, Encoding("s8.0", channels=2))).pool("max", kernel=2, stride=2)
    check(maps.network())


def test_a_pool_after_a_stage_for_each_element():
    maps = Maps((5, 5), 1, "u4.0").conv(3, kernel=1).requantize("s6.0", each_element=True)
    check(maps.pool("max", kernel=2, stride=2).network())


@pytest.mark.parametrize("reduce", ["max", "sum"])
def test_a_large_padded_window_that_leaves_pixels_out(reduce):
    maps = Maps((9, 12), 1, "s4.0").conv(19, kernel=1).requantize("s8.0")
    check(maps.pool(reduce, kernel=4, stride=4, padding=(1, 2, 0, 0)).network())


@pytest.mark.parametrize(("size", "count"), [((6, 8), 3), ((13, 13), 40), ((1, 47), 3)])
def test_channels_go_round_a_map(size, count, rng):
    maps = Maps(size, 1, "s6.0").conv(5, kernel=1).requantize("s8.0")
    levels = np.sort(rng.integers(-128, 128, (5, count)))
    check(maps.add(Thresholds(levels, Encoding("u6.0", [1, 2, 3, 4, 5]))).network())


def test_many_rows_on_threads_and_in_copies(monkeypatch):
    monkeypatch.setattr(bands, "BAND_ELEMENTS", 64)
    net = CONVOLUTIONS["lenet"]().network()
    codes = rows_for(net, 7)
    many, expected = np.tile(codes, (999, 1)), np.tile(golden.run(net, codes), (999, 1))
    compiled = CompiledNetwork(net)
    for one in (compiled, copy.deepcopy(compiled)):
        assert_array_equal(one.run_codes(many), expected)
    assert compiled.run_codes(many[:0]).shape == (0, net.outputs)


@pytest.mark.parametrize(("side", "rows", "most"), [(16, 4000, 2**20), (256, 1, 2**19)])
def test_no_patches_are_stored(side, rows, most):
    """Those of the large image would take 8 MB, and those of the many rows 124 MB."""
    maps = Maps((side, side), 1, "u8.0")
    maps.codes = maps.codes[:0]
    net = maps.conv(2, "s8.0", kernel=11, padding=5).pool("max", kernel=4, stride=4).network()
    compiled, codes = CompiledNetwork(net, threads=1), np.ones((rows, side**2), np.uint8)
    compiled.run_codes(codes[:0])
    tracemalloc.start()
    outputs = compiled.run_codes(codes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - outputs.nbytes < most


def test_a_code_outside_its_format_is_named():
    stage = CONVOLUTIONS["planes"]().stages[0]
    codes = np.zeros((2, stage.inputs), int)
    codes[1, 4] = Format.parse("s4.0").max + 1
    with pytest.raises(MacsimError, match=r"x\[1, 4\]"):
        apply(stage, codes)


def test_vast_padding_is_refused():
    maps = Maps((1, 1), 1, "u4.0").conv(1, padding=2**19, stride=2**19)
    with pytest.raises(MacsimError, match="pad it less"):
        CompiledNetwork(maps.network())
