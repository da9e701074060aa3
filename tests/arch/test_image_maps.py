import itertools

import numpy as np
import pytest

import macsim as ms
from macsim import MacsimError
from macsim.arch.fitting import fitted, widened
from macsim.arch.loading import image
from macsim.fixed import Encoding, Mac
from macsim.network import IntegerNetwork, MacStage, Patches, Pooling, golden
from tests.convolutions import Maps
from tests.networks import rows_for
from tests.visits import CASES, network_of


@pytest.mark.parametrize("case", CASES)
def test_widening_changes_no_output_and_no_shape(case):
    net = network_of(case)
    rows = rows_for(net, 2)
    for wide in (widened(net), fitted(net, net)):
        assert np.array_equal(golden.run(wide, rows), golden.run(net, rows))
        assert [one.macs for one in wide.layers] == [one.macs for one in net.layers]


def test_a_pool_and_a_transpose_of_sums_widen_with_them():
    built, other = (
        Maps((4, 4), 2, "u4.0", seed).conv(3, w, kernel=2).pool("sum", kernel=2).transpose()
        for seed, w in ((1, "s4.0"), (2, "s3.0"))
    )
    built, other = built.network(), other.network()
    rows = rows_for(other, 3)
    assert np.array_equal(golden.run(fitted(built, other), rows), golden.run(other, rows))


def small(kernel=(1, 2), reduce="max", pool=2, each=False, **settings):
    maps = Maps((5, 5), 2, "u4.0").conv(3, kernel=kernel, **settings).requantize("u4.0")
    return maps.pool(reduce, kernel=pool).requantize("u4.0", each).network()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"kernel": (2, 1)}, r"'conv0' .* convolution has kernel \(2, 1\), not \(1, 2\)"),
        ({"stride": 2}, r"its convolution has stride \(2, 2\), not \(1, 1\)"),
        ({"reduce": "sum"}, "its pool takes the sum, not the max"),
        ({"pool": 3}, r"its pool has kernel \(3, 3\), not \(2, 2\)"),
        ({"each": True}, "its Requantize has 36 entries, not 3"),
    ],
)
def test_another_geometry_is_refused(changes, reason):
    with pytest.raises(MacsimError, match=reason):
        fitted(small(), small(**changes))


def test_a_dense_layer_does_not_stand_in_for_a_convolution():
    built, other = Maps((2, 2), 1, "u4.0").conv(3, kernel=2), Maps((2, 2), 1, "u4.0").dense(3)
    with pytest.raises(MacsimError, match="it is dense, not a convolution"):
        fitted(built.network(), other.network())


def padded(fill):
    patches, mac = Patches(2, 2, kernel=2, padding=1), Mac("u4.0", "s4.0")
    stage = MacStage(np.ones((8, 1), int), 0, mac, name="edge", patches=patches, fill=fill)
    return IntegerNetwork(Encoding("u4.0", channels=8), [stage])


@pytest.mark.parametrize(
    ("built", "fill", "tail"), [(0, 9, [9]), ([1, 2], 9, [9, 9]), ([1, 2], [7, 3], [7, 3])]
)
def test_an_image_ends_with_the_codes_of_the_padding(built, fill, tail):
    own, other = (image(padded(built), padded(one), "vector:1") for one in (built, fill))
    assert other == own[: -len(tail)] + bytes(tail)


def test_one_code_of_padding_cannot_become_several():
    with pytest.raises(MacsimError, match=r"'edge' .* channels have different zero points"):
        image(padded(5), padded([7, 3]), "vector:1")


@pytest.mark.parametrize(
    ("activation", "pool"),
    [*itertools.product(["relu", "tanh"], ["max", "average"]), ("leaky_relu", "average")],
)
def test_a_convolution_that_is_trained_and_converted_again_fits(activation, pool):
    def converted(seed):
        rng = np.random.default_rng(seed)
        w1, w2 = rng.normal(0, 0.4, (3, 3, 2, 4)), rng.normal(0, 0.4, (2, 2, 4, 3))
        layers = [
            ms.Conv(w1, rng.normal(size=4), activation, size=4, padding=1, pool=Pooling(pool, 2)),
            ms.Conv(w2, rng.normal(size=3), size=2, padding=1),
        ]
        return ms.convert(ms.Model(layers), rng.random((60, 32)) - seed / 4, bits=8, max_drop=100)

    built, *others = map(converted, (2, 1, 3))
    for other in others:
        assert len(image(built, other, "vector:4")) == len(image(built, built, "vector:4"))
        rows = rows_for(other, 4)
        assert np.array_equal(golden.run(fitted(built, other), rows), golden.run(other, rows))
