import numpy as np
import pytest

import macsim as ms
from macsim.conversion.saturation import out_of_range
from tests.conversion.models import mlp


def test_an_exact_network_has_no_loss():
    x = ms.gates.truth_table("xor")[0]
    for layer in ms.convert(ms.gates.gate("xor")).diagnose(x):
        assert (layer.snr_db, layer.drop, layer.clipped, layer.cause) == (None, 0, 0, None)


@pytest.mark.parametrize("hidden", ["relu", "tanh", "leaky_relu"])
def test_each_bit_gives_about_six_decibels(hidden, rng):
    model, x = mlp(rng, 12, 16, 3, hidden=hidden), rng.normal(size=(500, 12))
    coarse, fine = (ms.convert(model, x, bits=n, max_drop=100).diagnose(x) for n in (8, 12))
    for before, after in zip(coarse, fine, strict=True):
        assert after.snr_db - before.snr_db == pytest.approx(24, abs=5)
        assert after.score_error < before.score_error < 0.05


def test_headroom_is_what_the_rows_leave_of_the_accumulator():
    net = ms.convert(ms.Model([ms.Dense([1, 1], 0)]), input="u8.0")
    bits = net.output.format.bits
    scale = int(net.stages[0].weights[0, 0])
    assert net.diagnose([[255, 255]])[0].headroom_bits == bits - (510 * scale).bit_length()
    assert net.diagnose([[1, 2]])[0].headroom_bits == bits - (3 * scale).bit_length()


def test_a_feature_that_leaves_its_range_is_named(rng):
    model, x = mlp(rng, 5, 8, 3), rng.normal(size=(400, 5))
    net = ms.convert(model, x)
    x[:100, 3] += 50
    first, second = net.diagnose(x)
    assert (first.cause, first.feature) == ("clipping", 3)
    assert first.clipped == pytest.approx(0.05, abs=0.005)
    assert first.seen[1] > 50 > first.holds[1]
    assert second.name != first.name


def test_rows_out_of_range_are_counted_by_input():
    rows = np.array([[0, 0], [16, 3], [17, -2], [40, 15], [3, 3]])
    total, found = out_of_range(ms.Encoding("u4.0", channels=2), rows)
    assert (total, [(one.input, one.rows) for one in found]) == (2, [(0, 2), (1, 1)])
    assert (found[0].seen, found[0].holds) == ((0, 40), (0, 15))
    assert out_of_range(ms.Encoding("bipolar", channels=2), rows) == (0, [])


def test_a_saved_network_cannot_be_diagnosed(tmp_path):
    ms.convert(ms.gates.gate("and")).save(tmp_path / "and.macsim")
    with pytest.raises(ms.MacsimError, match="float model"):
        ms.load(tmp_path / "and.macsim").diagnose([[0, 1]])
