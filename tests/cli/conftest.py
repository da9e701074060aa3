import json
import shlex
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from macsim.cli import main
from macsim.flow import verify


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def macsim(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(verify, "BUDGET_SECONDS", 1.0)

    def run(line):
        with pytest.raises(SystemExit) as exit:
            main(shlex.split(line))
        return Result(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def files(tmp_path, rng):
    """`model.onnx`, `odd.onnx` with an operator that is not supported, and `rows.csv`."""
    weights = {
        "w1": rng.normal(size=(4, 6)),
        "b1": rng.normal(size=6),
        "w2": rng.normal(size=(6, 3)),
    }
    for name, activation in (("model", "Relu"), ("odd", "Sin")):
        graph = helper.make_graph(
            [
                helper.make_node("Gemm", ["x", "w1", "b1"], ["z"], "first"),
                helper.make_node(activation, ["z"], ["h"], "middle"),
                helper.make_node("MatMul", ["h", "w2"], ["s"], "second"),
                helper.make_node("Softmax", ["s"], ["y"]),
            ],
            name,
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 4])],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 3])],
            [numpy_helper.from_array(w.astype(np.float32), key) for key, w in weights.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, tmp_path / f"{name}.onnx")
    x = rng.normal(size=(200, 4)).round(3) * 3
    y = (np.maximum(x @ weights["w1"] + weights["b1"], 0) @ weights["w2"]).argmax(axis=1)
    table = np.column_stack([x, y])
    np.savetxt(tmp_path / "rows.csv", table, "%.4f", ",", header="a,b,c,d,label", comments="")
    return x, y
