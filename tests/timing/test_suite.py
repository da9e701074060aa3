import json
import sys

import numpy as np
import pytest

import macsim as ms
from macsim.fixed import ROUNDINGS
from macsim.kernels import most_threads, strategies
from macsim.timing import suite
from macsim.timing.problem import Problem


@pytest.fixture(autouse=True)
def one_call_a_round(monkeypatch):
    monkeypatch.setattr(suite, "_ROUND_SECONDS", 0)


def race(mac="s8", kernels="macsim", shape="5x40x7", **more):
    [one] = ms.bench(mac, shape, kernels, rounds=1, **more).races
    return one


def exact(x, weights, mac):
    return x.astype(np.int64) @ weights


def test_every_kernel_is_checked_and_ranked():
    result = race("u4:s4", None)
    problem = Problem.random(result.mac, result.shape)
    names = [one.name for one in strategies(problem.weights, problem.mac)]
    assert result.chosen == result["macsim"].name == names[0]
    others = ["golden", "scalar", "autovector", "numpy", "float32", "onnxruntime", "apytypes"]
    assert {result[name].status for name in names + others} == {"right"}
    rates = [entry.gmacs for entry in result.entries]
    assert rates == sorted(rates, reverse=True)
    assert result.peak_strategy in names


@pytest.mark.parametrize("formats", ["u8:s8", "s8:u8", "bipolar:ternary", "u1", "s3.-2:u7.9"])
def test_peers_get_the_same_numbers(formats):
    result = race(formats, ["numpy", "float64", "onnxruntime", "apytypes"])
    assert [entry.status for entry in result.entries] == ["right"] * 4


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_apytypes_rounds_and_wraps_alike(rounding):
    result = race(ms.Mac("s8.4", "s8.4", "s14.6", rounding, "wrap"), "peers")
    assert result["apytypes"].status == "right"
    assert (result["numpy"].status, result["onnxruntime"].status) == ("skipped", "skipped")


def test_a_peer_that_is_wrong_is_not_timed():
    results = ms.bench("s26", "5x40x7", "peers", rounds=1)
    [result] = results.races
    assert (result["float64"].status, result["float64"].timing) == ("wrong", None)
    assert (result["numpy"].status, result["apytypes"].status) == ("right", "right")
    assert "at most 8 bits" in result["onnxruntime"].reason
    assert json.loads(json.dumps(results.report(), allow_nan=False))["verified"]


def test_a_peer_that_is_not_installed(monkeypatch):
    for name in ("apytypes", "onnxruntime"):
        monkeypatch.setitem(sys.modules, name, None)
    result = race(kernels=["apytypes", "onnxruntime"])
    assert [entry.reason[:13] for entry in result.entries] == ["not installed"] * 2


def test_every_combination_runs():
    threads = sorted({1, min(2, most_threads())})
    results = ms.bench(["s8", "s16"], [(2, 3, 4), "1x1x1"], "float64", threads, rounds=1)
    assert [(one.mac.x.bits, one.shape.rows, one.threads) for one in results.races] == [
        (bits, rows, count) for bits in (8, 16) for rows in (2, 1) for count in threads
    ]


def test_users_kernels():
    calls = []

    def tires(x, weights, mac):
        calls.append(1)
        return exact(x, weights, mac) // int(len(calls) < 3 or int("no"))

    def scribbles(x, weights, mac):
        sums = exact(x, weights, mac)
        x[:], weights[:] = 0, 0
        return sums

    own = {
        "scribbles": scribbles,
        "raises": lambda x, weights, mac: 1 / 0,
        "tires": tires,
        "flat": lambda *operands: exact(*operands).ravel(),
        "nothing": lambda *operands: None,
        "off": lambda *operands: exact(*operands) + 1,
        "function": exact,
        "prepared": ms,
    }
    results = ms.bench("s8", "1x40x7", "macsim", own=own, rounds=1)
    [result] = results.races
    statuses = "wrong failed failed failed failed wrong right right"
    assert [result[name].status for name in own] == statuses.split()
    assert result["raises"].reason == "ZeroDivisionError: division by zero"
    assert "shape (1, 7)" in result["flat"].reason
    assert result["macsim"].status == "right"
    assert not results.faults


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"macs": "s99"}, "format"),
        ({"macs": "s32"}, "limit is 64 bits"),
        ({"macs": []}, "nothing to run"),
        ({"shapes": (2, 3)}, "ROWSxINPUTSxNEURONS"),
        ({"shapes": (2, 3.5, 4)}, "ROWSxINPUTSxNEURONS"),
        ({"shapes": None}, "ROWSxINPUTSxNEURONS"),
        ({"kernels": []}, "nothing to run"),
        ({"kernels": "fast"}, "no kernel named 'fast'.*golden"),
        ({"threads": 1.0}, "threads must be"),
        ({"own": [exact]}, "map names"),
        ({"own": {"numpy": exact}}, "name of its own"),
        ({"own": {"mine": 3}}, "cannot be called"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ms.MacsimError, match=message):
        ms.bench(**{"macs": "s8", "shapes": "2x64x2"} | settings)
