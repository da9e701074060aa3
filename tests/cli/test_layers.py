import re
import shutil

import numpy as np
import pytest

import macsim as ms
from macsim.network import MacStage
from tests.conversion.models import mlp

CONVERT = "convert m.onnx --data x.npy -o n.macsim"


@pytest.fixture
def case(tmp_path, rng):
    model, x = mlp(rng, 4, 12, 3).for_task("classification"), rng.normal(size=(300, 4))
    ms.save_onnx(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    return model, x


def macs(network):
    return [stage for stage in network.stages if isinstance(stage, MacStage)]


def formats(network):
    return [f"{stage.mac.x}:{stage.mac.w}" for stage in macs(network)]


def test_a_layer_wins_over_all(case):
    network = ms.convert(*case, layers={"all": "8:4", 2: (None, "ternary")}, max_drop=100)
    assert formats(network) == ["u8.0:s4.0", "u8.0:ternary"]


def test_fixed_sides_survive_widening_and_minimizing(case):
    narrow = ms.convert(*case, layers={1: "11:", 2: ":12"}, minimize=True, max_drop=100)
    assert formats(narrow) == ["u11.0:s2.0", "u2.0:s12.0"]
    with pytest.warns(UserWarning, match=r"as in --layer \S+=:4"):
        assert formats(ms.convert(*case, layers={1: ":2"}, max_drop=0))[0].endswith(":s2.0")


@pytest.mark.parametrize("sides", ["s14.8:s12.8", "s14.8:12"])
def test_formats_have_scale_one(case, sides):
    model, x = case
    network = ms.convert(model, x, layers={"all": sides})
    hidden = np.maximum(model.layers[0].sums(x), 0)
    assert np.abs(network.run(x) - model.layers[1].sums(hidden)).max() < 0.05
    assert np.array_equal(network.run(x[:5]), network.run(x[:5], "golden"))
    assert all(one.startswith("s14.8:s12.") for one in formats(network))
    if "s12.8" in sides:
        assert np.array_equal(macs(network)[0].weights, np.rint(model.layers[0].weights * 256))


def test_the_advice_can_be_followed(macsim, case):
    advice = re.search(r"--layer \S+=8:4", macsim(f"{CONVERT} --layer all=8:2").err)[0]
    report = macsim(f"run m.onnx --data x.npy --layer all=8:2 {advice} --json").json
    assert {layer["weights"] for layer in report["network"]["layers"]} == {"s2.0", "s4.0"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--layer 3=8:4", "name from: 1 ("),
        ("--layer 8:4", "LAYER=INPUT:WEIGHTS"),
        ("--layer 1=8", "write INPUT:WEIGHTS"),
        ("--layer 1=1:4", "from 2 to"),
        ("--layer 1=8:s8.4", "a format too"),
        ("--layer 1=:bipolar", "a signed format"),
        ("--layer 1=4: --input s8.4", "already fixed"),
        ("--layer 1=4: --layer 1=:4", "twice"),
    ],
)
def test_refusals(macsim, case, options, message):
    assert message in macsim(f"{CONVERT} {options}").err


@pytest.mark.skipif(not shutil.which("iverilog"), reason="needs Icarus Verilog")
def test_a_build_is_verified(macsim, case):
    result = macsim(
        "build m.onnx --data x.npy --layer 1=6:ternary --layer 2=s8.4:s6.4 --max-drop 100 "
        "--simulator icarus --verify-rows 2 -o out"
    )
    assert (result.status, "Verified" in result.out) == (0, True)
