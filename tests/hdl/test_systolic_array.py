# amaranth: UnusedElaboratable=no
import subprocess

import numpy as np
import pytest

from macsim import Format, Mac, MacsimError
from macsim.arch import Systolic
from macsim.arch.datapath import Datapath, Rule
from macsim.arch.systolic import ArrayTiming
from macsim.cycle.systolic import run_gemm
from macsim.cycle.systolic_state import FIRST, LAST, LOAD, SWAP, power_up
from macsim.cycle.systolic_step import Beat, clock, y_at, y_valid
from macsim.cycle.systolic_trace import cell_signals, observe, places
from macsim.cycle.unboxed import unchecked
from macsim.hdl import to_verilog
from macsim.hdl.systolic import SystolicArray
from macsim.kernels.jit import kernel
from macsim.network import golden
from tests.hdl.systolic_bench import differences, in_amaranth, in_icarus, stimulus
from tests.hdl.test_verilog import cells
from tests.systolic import DATAFLOWS, MACS, case


def traced(rng, number, dataflow):
    """An array, what to drive it with, and what the cycle model says that it will hold."""
    mac, arch, x, w, bias = case(rng, number, dataflow)
    stalls = [False, *(rng.random(12) < 0.3)] if number % 2 else None
    run = run_gemm(x, w, mac, arch, bias=bias, stalls=stalls, trace=range(10_000))
    assert np.array_equal(run.sums, golden.matmul(x, w, mac, bias))
    steps = run.schedule.tiling.steps * run.schedule.continues
    array = SystolicArray(arch, mac, len(w), steps=steps)
    return array, stimulus(rng, array, run.trace.columns), run.trace.columns


@pytest.mark.parametrize("dataflow", DATAFLOWS)
@pytest.mark.parametrize("number", range(len(MACS)))
def test_the_verilog_equals_the_cycle_model_in_every_register(
    rng, tmp_path, tool, number, dataflow
):
    array, words, expected = traced(rng, number, dataflow)
    assert differences(in_icarus(array, words, tmp_path, tool), expected) == []
    lint = [tool("verilator"), "--lint-only", "-Wall", "top.v"]
    done = subprocess.run(lint, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("dataflow", DATAFLOWS)
@pytest.mark.parametrize("number", [11, 12, 13, 16])
def test_so_does_amaranths_simulator(rng, number, dataflow):
    array, words, expected = traced(rng, number, dataflow)
    assert differences(in_amaranth(array, words), expected) == []


@pytest.mark.parametrize(
    ("dataflow", "register", "source"),
    [("os", "handoff", "result"), ("ws", "w_shadow", "above_w_pass"), ("is", "w", "left_w")],
)
def test_a_broken_register_is_caught(rng, tmp_path, tool, dataflow, register, source):
    def broken(verilog):
        before, cell = verilog.split("module macsim_top_cell1_2(")
        cell = cell.replace(f" {register} <= {source};", f" {register} <= {source} & ~4;", 1)
        return f"{before}module macsim_top_cell1_2({cell}"

    array, words, expected = traced(rng, 0, dataflow)
    found = differences(in_icarus(array, words, tmp_path, tool, broken), expected)
    assert found[0][1] == f"cell1_2_{register}"


@kernel
def one_clock(state, g, tick, beat, codes, where, registers, y):
    a = unchecked(state)
    observe(a, g, tick, where, registers)
    y[0] = y_valid(a, g, tick)
    for k in range(len(y) - 1):
        y[1 + k] = a.pool[y_at(g, tick) + k]
    clock(a, g, tick, beat, codes, codes, codes)


def irregular(rng, timing, steps, clocks):
    """Rows, columns, flags and rule for folds with bubbles, at or near their least distances."""
    arch, ports = timing.arch, np.zeros((clocks + 200, 4), np.int64)
    ports[:, 1], ports[:, 3] = rng.integers(arch.columns + 1, size=len(ports)), 2
    loaded = now = 0
    finished, before = -arch.columns, []
    while now < clocks - 80:
        if not before:
            beats, rule = rng.integers(1, steps + 1), rng.integers(3)
        last, times = timing.keeps_sums or rng.random() < 0.5, []
        now = max(now, loaded + timing.lead)
        for k in range(beats):
            now += rng.integers(3) * (rng.random() < 0.3)
            if timing.keeps_sums:
                now = max(now, (finished + timing.burst) * (k == beats - 1))
                flags = FIRST * (k == 0) + LAST * (k == beats - 1)
            else:
                now = max(now, before[k] + timing.round_trip if before else 0)
                flags = FIRST * (not before) + LAST * last + SWAP * (k == 0)
            ports[now, [0, 2, 3]] = rng.integers(1, arch.rows + 1), flags, rule
            times.append(now)
            now += 1
        ports[loaded, 2] |= LOAD * (not timing.keeps_sums)
        loaded, finished, before = times[0] + rng.integers(2), times[-1], [] if last else times
    return ports[:clocks]


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_several_rules_and_irregular_beats(rng, tmp_path, tool, dataflow):
    rules = Rule(), Rule(2, "half_even", Format(7), "saturate"), Rule(-1, limit=Format(9))
    datapath = Datapath(Format(5), Format(4), Format(18), rules=rules)
    arch, clocks = Systolic(3, 4, dataflow, 2), 300
    array = SystolicArray(arch, datapath, steps=5)
    state, grid = power_up(arch, datapath, 5)
    ports, codes = irregular(rng, array.timing, 5, clocks), rng.integers(-8, 8, (clocks, 11))
    names = cell_signals(array.plan)
    registers = np.zeros((clocks, len(names)), np.int64)
    y = np.zeros((clocks, 1 + array.timing.outputs), np.int64)
    for tick in range(clocks):
        beat = Beat(*ports[tick].tolist(), 0, 3, 7, 1)
        seen = places(array.plan), registers[tick], y[tick]
        one_clock(state, grid, tick, beat, codes[tick], *seen)

    vectors = {"left": 3, "top": 4, "bias": 4}
    lanes = [f"{name}{k}" for name, count in vectors.items() for k in range(count)]
    driven = dict(zip(["rows", "columns", "flags", "rule"], ports.T, strict=True))
    for name, bit in {"first": FIRST, "last": LAST, "load": LOAD, "swap": SWAP}.items():
        driven[name] = np.sign(driven["flags"] & bit)
    driven |= dict(zip(lanes, codes.T, strict=True)) | {"en": np.ones(clocks, np.int64)}
    expected = dict(zip(names, registers.T, strict=True))
    expected |= {"y_valid": y[:, 0]} | {f"y{k}": column for k, column in enumerate(y.T[1:])}
    assert y[:, 0].sum() > 20
    seen = in_icarus(array, stimulus(rng, array, driven), tmp_path, tool)
    assert differences(seen, expected) == []


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_a_reset_forgets_the_beats_in_flight(rng, dataflow):
    array, words, expected = traced(rng, 0, dataflow)
    cut = int(np.argmax(expected["y_valid"])) + 1
    words = {name: np.concatenate([codes[:cut], codes]) for name, codes in words.items()}
    words["rst"] = [int(clock == cut - 1) for clock in range(len(words["en"]))]
    seen = in_amaranth(array, words)
    after = {name: codes[cut:] for name, codes in seen.items()}
    # Rows 1 and 2 idle in the last folds of os, where stale codes may come out of them.
    wrong = {name for _, name in differences(after, expected)}
    assert not wrong & {"y_valid", "y0"}


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_the_latency_is_as_stated(rng, dataflow):
    array, words, expected = traced(rng, 2, dataflow)
    first_y = in_amaranth(array, words)["y_valid"].index(1)
    assert first_y - np.argmax(expected["last"]) == array.latency == 3 + 1 + 4
    assert array.timing == ArrayTiming(array.arch, rescales=True)


def test_multipliers_become_dsp_blocks_and_partial_sums_block_ram(tmp_path):
    array = SystolicArray("systolic:2x2:ws", Mac("s8.0", "s8.0"), 64, steps=256)
    counts = cells(tmp_path, array, "-dsp")
    assert (counts["SB_MAC16"], counts["SB_RAM40_4K"]) == (4, 4)


def test_refusals():
    mac = Mac("s8.0", "s8.0")
    with pytest.raises(MacsimError, match="SystolicArray needs `depth`"):
        SystolicArray("systolic:2x2:os", mac)
    with pytest.raises(MacsimError, match="not a systolic array"):
        SystolicArray("vector:2", mac, 4)
    with pytest.raises(MacsimError, match="steps must be a whole number"):
        SystolicArray("systolic:2x2:ws", mac, 4, steps=-1)


def test_the_same_array_gives_the_same_verilog():
    first, second = (to_verilog(SystolicArray("systolic:2x2:is", MACS[2], steps=3)) for _ in "ab")
    assert first == second
    assert "always @*" not in first
