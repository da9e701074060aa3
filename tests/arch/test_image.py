import numpy as np
import pytest

import macsim as ms
from macsim import MacsimError
from macsim.arch import VectorSchedule
from macsim.arch.contents import Contents, Span
from macsim.arch.fitting import fitted, widened
from macsim.arch.loading import Memories, image, output_format
from macsim.fixed import Encoding, Format, Mac
from macsim.network import IntegerNetwork, MacStage, golden
from tests.networks import CHAINS, Chain, network, rows_for


def one_layer(weights, bias):
    stage = MacStage(weights, bias, Mac("u4.0", "s4.0"), name="only")
    return IntegerNetwork(Encoding("u4.0", channels=len(weights)), [stage])


def test_an_image_is_the_weights_and_then_the_biases():
    built, other = one_layer([[0, 0], [0, 0]], [0, 0]), one_layer([[1, -2], [3, 4]], [5, -1])
    # Two products of up to 120 and a bias as large take 10 bits.
    assert output_format(built) == Format(10)
    assert image(built, other, "vector:2") == bytes([0xE1, 0x43, 0x05, 0xFC, 0x0F])


def test_fields_are_packed_from_the_low_bit_up():
    fields = Span(-1, 1, bipolar=True), Span(-1, 1, bipolar=True), Span(-(2**64), 2**64 - 1)
    [word] = Contents("any", fields, np.array([[-1, 1, -2]], object)).packed()
    assert int.from_bytes(word.tobytes(), "little") == (2**65 - 2) << 2 | 0b10


def test_registers_hold_the_largest_weights_whatever_the_built_ones_were():
    built, largest = one_layer([[1]] * 9, [0]), one_layer([[-8]] * 9, [-9 * 120])
    assert golden.run(fitted(built, largest), [[15] * 9]).tolist() == [[-2 * 9 * 120]]


@pytest.mark.parametrize("name", CHAINS)
def test_widening_changes_no_output(name):
    net = network(name)
    rows = rows_for(net, 4)
    assert np.array_equal(golden.run(widened(net), rows), golden.run(net, rows))
    hardware = Memories.of(VectorSchedule(widened(net), "vector:3"), loadable=True)
    assert image(net, net, "vector:3") == hardware.image()


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh", "sigmoid", "none"])
def test_a_model_that_is_trained_and_converted_again_fits(activation):
    def converted(seed):
        rng = np.random.default_rng(seed)
        w1, w2 = (rng.normal(0, 3.0**seed / 9, shape) for shape in ((12, 9), (9, 4)))
        layers = [ms.Dense(w1, rng.normal(size=9), activation), ms.Dense(w2, rng.normal(size=4))]
        return ms.convert(ms.Model(layers), rng.random((60, 12)), bits=8, max_drop=100)

    built, *others = map(converted, (2, 0, 1, 3))
    images = [image(built, other, "vector:8") for other in (built, *others)]
    assert len(set(images)) == 4
    assert len(set(map(len, images))) == 1
    for other in others:
        rows = rows_for(other, 4)
        assert np.array_equal(golden.run(fitted(built, other), rows), golden.run(other, rows))


def start(inputs=5, format="u4.0", neurons=4, w="s4.0", **accumulator):
    return Chain(1, inputs, format).dense(neurons, w, **accumulator)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: start().requantize("u4.0").dense(2), "has 2 layer.*, and the hardware .* for 1"),
        (lambda: start(inputs=6).requantize("u4.0"), "'dense0' .* it is 6 x 4, not 5 x 4"),
        (lambda: start(format="s4.0").requantize("u4.0"), "it takes s4.0, not u4.0"),
        (lambda: start(w="s8.0").requantize("u4.0"), "weights are s8.0, and the room is for s4"),
        (lambda: start(acc="s8.0").requantize("u4.0"), "saturate at s8.0, but those are exact"),
        (lambda: start().thresholds("u4.0"), "go through Thresholds, not Requantize"),
        (lambda: start().requantize("u5.0"), "it gives u5.0, not u4.0"),
        (lambda: start().requantize("u4.0", "floor"), "it rounds floor, not half_even"),
        (lambda: start().requantize("u4.0", precision=12), r"multiplier \d+ is outside -128 to"),
        (lambda: start().requantize("u4.0", leaky=True), "a second slope"),
        (lambda: start().requantize("u4.0", zero_point=5000), "zero point 5000 is outside"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(other, reason):
    with pytest.raises(MacsimError, match=reason):
        image(start().requantize("u4.0").network(), other().network(), "vector:2")


def test_other_refusals():
    built = one_layer([[1]], [0])
    with pytest.raises(MacsimError, match=r"'only' .* sums reach from 999 to 1014"):
        image(built, one_layer([[1]], [999]), "vector:2")
    with pytest.raises(MacsimError, match="weights in its logic"):
        image(built, built, "unrolled")
    tables = (Chain(seed, 3, "u4.0").dense(2).table("s7.0", 1, 2).network() for seed in (1, 2))
    with pytest.raises(MacsimError, match="its table is another function"):
        image(*tables, "vector:2")


def test_each_layers_weights_take_their_own_width():
    chain = Chain(1, 64, "u4.0").dense(32, "bipolar").thresholds("u2.0").dense(64, "s3.0")
    net = chain.thresholds("u2.0").dense(3, "s8.0").network()
    weights = Memories.of(VectorSchedule(net, "vector:8")).weights
    assert [(one.depth, one.width) for one in weights.memories] == [(256, 8), (256, 24), (64, 64)]
