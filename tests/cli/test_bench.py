import inspect
import json
from pathlib import Path

import pytest

from macsim import kernels
from macsim.cli import bench as command
from macsim.timing import suite

QUICK = "bench --shape 4x20x6 --rounds 1"


@pytest.fixture(autouse=True)
def one_call_a_round(monkeypatch):
    monkeypatch.setattr(suite, "_ROUND_SECONDS", 0)


def test_help_repeats_the_librarys_defaults(macsim):
    defaults = inspect.signature(suite.bench).parameters
    assert defaults["shapes"].default == command.SHAPE
    assert defaults["rounds"].default == command.ROUNDS
    assert "--json" in macsim("bench --help").out


def test_the_table(macsim):
    result = macsim(f"{QUICK} --format s16 --kernel macsim --kernel peers")
    assert result.status == 0
    for text in ("s16.0 by s16.0, exact", "GMAC/s", "Of peak", "wrong", "Skipped onnxruntime"):
        assert text in result.out


def test_every_combination_in_json(macsim):
    formats = "--format u4.2:ap_fixed<4,2> --acc exact --acc s6.2 --rounding floor --rounding ceil"
    report = macsim(f"{QUICK} {formats} --kernel macsim --kernel golden --json").json
    assert report["verified"]
    assert [(race["x"], race["w"], race["acc"], race["rounding"]) for race in report["races"]] == [
        ("u4.2", "s4.2", *sums) for sums in ((None, None), ("s6.2", "floor"), ("s6.2", "ceil"))
    ]
    for race in report["races"]:
        assert {kernel["name"] for kernel in race["kernels"]} == {race["chosen"], "golden"}
        for kernel in race["kernels"]:
            assert kernel["share_of_peak"] == kernel["gmacs"] / race["peak_gmacs"]


@pytest.mark.parametrize("name", ["plot.png", "plot.svg", "plot.PDF"])
def test_a_plot_replaces_only_its_own_kind(macsim, name):
    from matplotlib.figure import Figure

    line = f"{QUICK} --format s16 --kernel macsim --kernel float32 --json --plot {name}"
    assert macsim(line).json
    assert macsim(line).json
    Figure().savefig(name)
    theirs = Path(name).read_bytes()
    result = macsim(line)
    assert (result.status, result.out, Path(name).read_bytes()) == (2, "", theirs)


def test_a_wrong_kernel_of_macsims_fails_the_command(macsim, monkeypatch):
    right = kernels.Prepared.__call__
    monkeypatch.setattr(kernels.Prepared, "__call__", lambda self, x: right(self, x) + 1)
    result = macsim(f"{QUICK} --format s8 --kernel macsim --json")
    assert (result.status, json.loads(result.out)["verified"]) == (1, False)
    assert "results differ" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--format eight", "cannot read the format"),
        ("--format s8:", "cannot read the format"),
        ("--format s8 --format s32", "limit is 64 bits"),
        ("--acc s16 --rounding up", "unknown rounding"),
        ("--overflow wrap", "--acc"),
        ("--shape 10x10", "ROWSxINPUTSxNEURONS"),
        ("--shape 0x10x10", "at least 1"),
        ("--shape 100000x100000x1", "33,554,432"),
        ("--kernel quick", "no kernel named"),
        ("--threads 0", "threads must be"),
        ("--threads 100000", "NUMBA_NUM_THREADS"),
        ("--rounds 0", "rounds must be"),
        ("--seed -1", "seed must be"),
        ("--plot plot.gif", ".png, .svg or .pdf"),
    ],
)
def test_bad_input(macsim, arguments, message):
    result = macsim(f"{QUICK} {arguments}")
    assert (result.status, result.out, result.err.count("Error")) == (2, "", 1)
    assert message in result.err
