import numpy as np
import pytest

from macsim import Mac, MacsimError
from macsim.arch import Systolic
from macsim.arch.defects import Defects, Fault
from macsim.cycle.systolic import run_gemm
from macsim.fixed import OVERFLOWS, ROUNDINGS
from macsim.fixed.cast import fit, rescale
from macsim.network import golden
from tests.systolic import DATAFLOWS, MACS, operands

BYTES = Mac("s8.0", "s8.0")


def some_array(rng, dataflow, most):
    return Systolic(*rng.integers(1, most + 1, 2).tolist(), dataflow, int(rng.integers(9)))


def cells_of(arch, m, n, k):
    """The row and column of the cell that multiplies x[m][k] by w[k][n]."""
    down, across = {"os": (m, n), "ws": (k, n), "is": (k, m)}[arch.dataflow]
    return down % arch.rows, across % arch.columns


@pytest.mark.parametrize("dataflow", DATAFLOWS)
@pytest.mark.parametrize("seed", range(40))
def test_sums_cycles_and_counts(seed, dataflow):
    rng = np.random.default_rng(seed)
    mac, arch = MACS[seed % len(MACS)], some_array(rng, dataflow, (2, 5, 36)[seed % 3])
    groups, sizes = rng.integers(1, 4), (rng.integers(1, 7, 3) ** 2).tolist()
    x, w, bias = operands(rng, mac, *sizes, groups=(groups,))
    run = run_gemm(x, w, mac, arch, bias=bias)
    for sums, *codes, start in zip(run.sums, x, w, bias, strict=True):
        assert np.array_equal(sums, golden.matmul(*codes, mac, start))
    assert run.cycles == run.schedule.cycles
    active = np.zeros((arch.rows, arch.columns), np.int64)
    np.add.at(active, cells_of(arch, *np.indices(sizes)), groups)
    assert np.array_equal(run.active, active)
    assert run.active.max() < run.cycles
    assert run.utilization == pytest.approx(run.schedule.utilization)
    assert run.nonzero == ((x != 0)[..., None] & (w != 0)[:, None]).sum()


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_every_rounding_and_overflow(rng, rounding, overflow):
    mac = Mac("s5.2", "s4.2", "s6.2", rounding, overflow)
    x, w, bias = operands(rng, mac, 6, 7, 11)
    for dataflow in DATAFLOWS:
        run = run_gemm(x, w, mac, Systolic(3, 2, dataflow), bias=bias)
        assert np.array_equal(run.sums, golden.matmul(x, w, mac, bias))


@pytest.mark.parametrize("dataflow", DATAFLOWS)
@pytest.mark.parametrize("shape", [(256, 256), (256, 1), (1, 256)])
def test_the_largest_arrays(rng, shape, dataflow):
    x, w, bias = operands(rng, BYTES, 260, 258, 259)
    run = run_gemm(x, w, BYTES, Systolic(*shape, dataflow), bias=bias)
    assert np.array_equal(run.sums, x.astype(np.int64) @ w + bias)
    assert run.cycles == run.schedule.cycles


@pytest.mark.parametrize(
    ("mac", "bias"),
    [(Mac("u32.0", "u32.0"), 0), (Mac("s32.0", "s32.0"), -5), (BYTES, 2**40), (BYTES, -(2**31))],
)
def test_wide_sums(mac, bias):
    x, w = [[mac.x.max], [mac.x.min]], [[mac.w.max, mac.w.min]]
    for dataflow in DATAFLOWS:
        run = run_gemm(x, w, mac, Systolic(2, 2, dataflow), bias=bias)
        assert run.sums.tolist() == golden.matmul(x, w, mac, bias).tolist()


@pytest.mark.parametrize("dataflow", DATAFLOWS)
def test_stalls_only_repeat_clocks(rng, dataflow):
    x, w, _ = operands(rng, BYTES, 5, 4, 7)
    arch, stalls = Systolic(2, 3, dataflow), [True, False, False, True, True]
    plain = run_gemm(x, w, BYTES, arch, trace=range(1000))
    slow = run_gemm(x, w, BYTES, arch, stalls=stalls, trace=range(1000))
    running = slow.trace["en"] == 1
    assert np.array_equal(running, ~np.resize(stalls, slow.cycles))
    assert running[-1]
    assert np.array_equal(slow.sums, plain.sums)
    for name in plain.trace.signals:
        assert np.array_equal(slow.trace[name][running], plain.trace[name])
    window = run_gemm(x, w, BYTES, arch, stalls=stalls, trace=range(13, 29))
    assert (window.cycles, window.trace.clocks) == (slow.cycles, range(13, 29))
    for name in plain.trace.signals:
        assert np.array_equal(window.trace[name], slow.trace[name][13:29])


def test_a_worked_trace():
    run = run_gemm([[2, 3]], [[4], [5]], BYTES, "systolic:2x1:ws", bias=100, trace=range(99))
    table = {
        "load": [1, 0, 0, 0, 0, 0, 0],
        "top0": [4, 5, 0, 0, 0, 0, 0],
        "swap": [0, 0, 1, 0, 0, 0, 0],
        "cell0_0_w_shadow": [0, 4, 4, 4, 4, 4, 4],
        "cell1_0_w_shadow": [0, 0, 0, 5, 5, 5, 5],
        "cell0_0_x": [0, 0, 0, 2, 0, 0, 0],
        "cell1_0_x": [0, 0, 0, 0, 3, 0, 0],
        "cell1_0_w": [0, 0, 0, 0, 5, 5, 5],
        "cell0_0_product1": [0, 0, 0, 0, 8, 0, 0],
        "cell0_0_acc": [0, 0, 0, 0, 0, 108, 0],
        "y0": [0, 0, 0, 0, 0, 0, 123],
    }
    assert {name: run.trace[name].tolist() for name in table} == table


def test_progress_comes_in_slices(rng):
    x, w, _ = operands(rng, BYTES, 300, 300, 300)
    shares = []
    run_gemm(x, w, BYTES, "systolic:2x2:os", progress=shares.append)
    assert len(shares) > 2
    assert shares == sorted(shares)
    assert shares[-1] == 1


def by_hand(x, w, bias, mac, arch, formats, multiply, faults):
    """Each sum through the cells that it visits, bit by bit."""

    def held(code, cell, register):
        format = formats[register]
        bits = [code >> bit & 1 for bit in range(format.bits)]
        for fault in faults:
            if ((fault.row, fault.column), fault.register) == (cell, register):
                bits[fault.bit] = fault.value
        return sum(bit << n for n, bit in enumerate(bits)) - (format.signed * bits[-1] << len(bits))

    def total(m, n):
        acc, depth = int(bias[n]), len(w)
        # In ws and is, a sum also passes through the last fold's idle rows.
        for k in range(depth + (arch.dataflow != "os") * (-depth % arch.rows)):
            cell = cells_of(arch, m, n, k)
            if k < depth:
                product = multiply(held(int(x[m, k]), cell, "x"), held(int(w[k, n]), cell, "w"))
                acc += rescale(held(product, cell, "product"), mac.shift, mac.rounding)
                acc = fit(acc, mac.acc, mac.overflow) if mac.acc else acc
            acc = held(acc, cell, "acc")
        return acc

    return [[total(m, n) for n in range(w.shape[1])] for m in range(len(x))]


def sloppy(x, w):
    """Not symmetric, and not even zero times anything is zero."""
    return (x * w & ~7) + (x & 3) + 1


@pytest.mark.parametrize("dataflow", DATAFLOWS)
@pytest.mark.parametrize("seed", range(20))
def test_defects_equal_a_plain_model(seed, dataflow):
    rng = np.random.default_rng(seed)
    mac, arch = MACS[(0, 1, 2, 3, 4, 6, 7)[seed % 7]], some_array(rng, dataflow, 4)
    x, w, bias = operands(rng, mac, *rng.integers(4, 10, 3))
    clean, multiply = run_gemm(x, w, mac, arch, bias=bias), sloppy if seed % 2 == 0 else None
    formats, faults = Defects.of(multiply).registers(clean.datapath), {}
    for name in rng.choice(list(formats), seed).tolist():
        where = *rng.integers((arch.rows, arch.columns)), name, rng.integers(formats[name].bits)
        faults[where] = Fault(*where, rng.integers(2))
    run = run_gemm(x, w, mac, arch, bias=bias, defects=Defects.of(multiply, faults.values()))
    expected = by_hand(x, w, bias, mac, arch, formats, multiply or int.__mul__, faults.values())
    assert run.sums.tolist() == expected
    assert run.cycles == clean.cycles


def test_a_stuck_bit_shows_in_the_trace_of_its_own_cell_alone():
    ones, defects = np.ones((2, 2), int), Defects.of(faults=["0,0:x:1=1", "1,1:acc:4=1"])
    run = run_gemm(ones, ones, BYTES, "systolic:2x2:os", defects=defects, trace=range(99))
    assert run.sums.tolist() == [[6, 2], [2, 18]]
    assert (run.trace["cell0_0_product1"].max(), run.trace["cell0_1_product1"].max()) == (3, 1)
    assert (run.trace["cell1_1_acc"] & 16).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"w": [[1, 2]]}, r"cannot multiply shapes \(1, 2\) and \(1, 2\)"),
        ({"x": np.zeros((0, 2), int)}, "no empty axis"),
        ({"x": [[[1, 2]]]}, "cannot multiply shapes"),
        ({"x": [[1, 200]]}, "is 200, outside the format s8.0"),
        ({"bias": [1, 2, 3]}, "bias"),
        ({"arch": "vector:4"}, "not a systolic array"),
        ({"stalls": [True]}, "let it run on one clock"),
        ({"stalls": []}, "let it run on one clock"),
        ({"trace": range(500, 600)}, "the run ends at clock 7"),
        ({"trace": range(999), "arch": "systolic:256x256:os"}, "too long for this architecture"),
        ({"defects": Defects.of(faults="2,0:x:0=1")}, "lies outside systolic:2x2:ws"),
        ({"mac": Mac("s32.0", "s32.0", "s40.0"), "w": [[2**30], [1]]}, "more than 63 bits"),
    ],
)
def test_refusals(changes, message):
    given = {"x": [[1, 2]], "w": [[3], [4]], "mac": BYTES, "arch": "systolic:2x2:ws"}
    with pytest.raises(MacsimError, match=message):
        run_gemm(**given | changes)
