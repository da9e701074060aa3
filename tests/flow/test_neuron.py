"""The textbook's forward passes, in real numbers, in fixed point and in hardware."""

import pytest

import macsim as ms
from macsim.network.gates import truth_table

CORNERS = truth_table("and")[0].tolist()
FORWARD_PASSES = [
    ((0.5, 0.5), 0, "u1.0", [[1, 0]], [0.5], [1]),
    ((0.5, 0.5), -0.7, "u1.0", [[0, 0]], [-0.7], [0]),
    ((1, 1), -1.5, "u1.0", CORNERS, [-1.5, -0.5, -0.5, 0.5], [0, 0, 0, 1]),
    ((1, 1), -0.5, "u1.0", CORNERS, [-0.5, 0.5, 0.5, 1.5], [0, 1, 1, 1]),
    ((2, -1), -1, "u2.1", [[1.5, 0.5]], [1.5], [1]),
    ((3, 2), -1.5, "u1.0", [[1, 0]], [1.5], [1]),
]
forward_passes = pytest.mark.parametrize(
    ("weights", "bias", "input", "x", "z", "y"), FORWARD_PASSES
)


@forward_passes
def test_a_converted_neuron(weights, bias, input, x, z, y):
    model = ms.Model([ms.Dense(weights, bias, "step")])
    assert model.layers[0].sums(x).ravel().tolist() == z
    assert model.predict(x).tolist() == y
    for net in (ms.convert(model, input=input), ms.convert(model, x)):
        for engine in ("golden", "kernel", "cycle", "rtl"):
            assert net.run(x, engine, arch="vector:1").ravel().tolist() == y, engine


@forward_passes
def test_a_typed_neuron(weights, bias, input, x, z, y, tmp_path):
    done = ms.neuron(weights, bias, input, tmp_path)
    assert done.verified
    for row, sum, output in zip(x, z, y, strict=True):
        assert {"x": row, "z": sum, "y": output} in done.report["table"]


def test_the_four_epoch_and_can_be_typed_in_full(tmp_path):
    weights, bias = ["0.20000000298023224", "0.10000000149011612"], "-0.20000001788139343"
    report = ms.neuron(weights, bias, "u1.0", tmp_path).report
    assert (report["integer_weights"], report["threshold"]) == ([1, 1], 2)
    assert [row["y"] for row in report["table"]] == [0, 0, 0, 1]
