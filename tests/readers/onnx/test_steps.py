import itertools

import numpy as np
import onnxruntime
import pytest

import macsim as ms
from tests.readers.onnx.graphs import FLOAT, Graph

# Small whole numbers, so that many sums tie with the threshold.
ROWS = np.array(list(itertools.product((-1, 0, 1), repeat=2)), np.float32)


def start():
    graph = Graph(("N", 2))
    graph("MatMul", ..., [[1.0, 2.0], [1.0, -1.0]])
    return graph


def read(graph, folder):
    path = graph.save(folder)
    [expected] = onnxruntime.InferenceSession(path).run(None, {"x": ROWS})
    model = ms.load(path)
    assert model.run(ROWS).tolist() == model.source.run(ROWS)[0].tolist() == expected.tolist()
    return [layer.activation for layer in model.layers]


@pytest.mark.parametrize("operator", ["Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
@pytest.mark.parametrize("operands", [(..., 1.0), ([1.0, 0.0], ...)])
@pytest.mark.parametrize("then", [None, "Not", "Cast"])
def test_a_comparison_is_a_step(operator, operands, then, tmp_path):
    graph = start()
    graph(operator, *operands)
    if then:
        graph(then, **({"to": FLOAT} if then == "Cast" else {}))
    closed = operator.endswith("Equal") != (then == "Not")
    assert read(graph, tmp_path) == ["step" if closed else "strict_step"]


@pytest.mark.parametrize(("on", "layers"), [(1.0, ["sign"]), (3.0, ["step", "none"])])
def test_where_picks_the_outputs(on, layers, tmp_path):
    graph = start()
    graph("Where", graph("GreaterOrEqual", ..., 0.0), on, -1.0)
    assert read(graph, tmp_path) == layers


def test_a_threshold_on_a_probability_is_one_on_its_score(tmp_path):
    graph = start()
    graph("Greater", graph("Sigmoid"), 0.8)
    assert read(graph, tmp_path) == ["strict_step"]


def test_sign_has_a_third_value(tmp_path):
    graph = start()
    graph("Sign")
    with pytest.raises(ms.MacsimError, match="GreaterOrEqual"):
        ms.load(graph.save(tmp_path))
