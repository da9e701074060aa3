import numpy as np
import pytest

from macsim.errors import MacsimError
from macsim.flow.network import Network
from macsim.network import IntegerNetwork, Model
from macsim.network.activations import softmax
from macsim.readers.tflite import read_tflite
from tests.readers.tflite.convolutions import FILES, RECORDED, Maps, written


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def case(name, dtype, path):
    """What is read, its rows, and LiteRT's outputs for them."""
    rows = written(name, dtype, path)
    with np.load(RECORDED) as recorded:
        return read_tflite(path), rows.reshape(len(rows), -1), recorded[f"{name}_{dtype}"]


@pytest.mark.parametrize("name", FILES)
def test_floats_give_litert_values(name, path):
    model, x, expected = case(name, "float32", path)
    np.testing.assert_allclose(model.run(x), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("name", FILES)
def test_integers_give_litert_codes(name, dtype, path):
    network, x, expected = case(name, dtype, path)
    assert np.array_equal(Network.of(network).run_codes(x, "golden"), expected)
    scale, zero = FILES[name](Maps(dtype)).levels
    values = (expected.astype(int) - zero) * float(np.float32(scale))
    assert np.array_equal(network.output.decode(expected), values)


@pytest.mark.parametrize(("name", "layers"), [("lenet", 3), ("mobile", 3), ("planes", 1)])
def test_padding_pools_and_transposes_add_no_layer(name, layers, path):
    for dtype in ("float32", "int8"):
        assert len(case(name, dtype, path)[0].layers) == layers


@pytest.mark.parametrize(
    "ending",
    [
        lambda m: m.conv(3, (3, 3)),
        lambda m: m.reduce("MEAN", 1, 2),
        lambda m: m.reduce("REDUCE_MAX", 1, 2),
        lambda m: m.pool("AVERAGE", (3, 3), (1, 1)),
        lambda m: m.reduce("MEAN", 1, 2).arithmetic("ADD", 3),
    ],
)
def test_any_layer_can_give_the_scores(ending, path):
    def start():
        return ending(Maps("int8").start(4, 4, 2).conv(3, (2, 2))).reshape(3)

    plain = Network.of(read_tflite(start().save(path)))
    start().add("SOFTMAX", [], [3], (1 / 256, -128), Beta=1.0).save(path)
    network, x = Network.of(read_tflite(path)), np.random.default_rng(0).normal(size=(9, 32))
    assert (network.left_out, network.classes) == ("softmax", (0, 1, 2))
    assert not network.output.zero_point.any()
    assert np.array_equal(scores := network.run(x, "golden"), plain.run(x, "golden"))
    shares = network.with_head(probabilities=True).run(x, "golden")
    assert np.abs(shares - softmax(scores)).max() <= 2 / 256


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (lambda m: m.pad((0, 0), (0, 0), (1, 0)), r"1 \(PAD.*pads the batch or the channels"),
        (lambda m: m.reduce("MEAN", 3), r"1 \(MEAN.*reduces the batch or the channels"),
        (lambda m: m.transpose(2, 1, 3), r"1 \(TRANSPOSE.*neither order"),
        (lambda m: m.transpose(3, 1, 2).conv(2, (1, 1)), r"2 \(CONV_2D.*changed the order"),
        (lambda m: m.reshape(6, 2, 2).conv(2, (1, 1)), r"2 \(CONV_2D.*is reshaped to"),
        (lambda m: m.conv(2, (1, 1), fused="TANH"), r"1 \(CONV_2D.*fused activation 4"),
        (lambda m: m.conv(3, (1, 1), groups=2), r"1 \(CONV_2D.*do not fit 2 channels"),
        (lambda m: m.dealt(2, (1, 1), (2, 2), (2, 2)), r"1 \(SPACE_TO_BATCH_ND.*no dilated"),
    ],
)
def test_refusals_name_the_operator(dtype, rest, message, path):
    rest(Maps(dtype).start(4, 5, 2).conv(2, (2, 2))).save(path)
    with pytest.raises(MacsimError, match=rf"model\.tflite: operator {message}"):
        read_tflite(path)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_damage_is_a_message_or_another_model(dtype, path):
    maps = Maps(dtype).start(2, 4, 4).transpose(2, 3, 1).pad((1, 0), (0, 1), (0, 0))
    maps.dealt(2, (2, 2), (2, 1)).pool("AVERAGE", (2, 2), (1, 1), True).reduce("MEAN", 1, 2)
    content, messages = maps.save(path).read_bytes(), []
    for place in range(0, len(content), 4):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        try:
            assert isinstance(read_tflite(path), Model | IntegerNetwork)
        except MacsimError as error:
            messages.append(str(error))
    assert len(messages) > 50
    assert all(message.startswith(str(path)) for message in messages)
