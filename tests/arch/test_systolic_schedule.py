import pytest
from hypothesis import given
from hypothesis import strategies as st

from macsim import MacsimError
from macsim.arch import Systolic
from macsim.arch.gemm import Gemm
from macsim.arch.systolic import GemmSchedule

sizes, sides = st.integers(1, 3000), st.integers(1, 256)
arrays = st.builds(Systolic, sides, sides, st.sampled_from(["os", "ws", "is"]), st.integers(0, 8))


@pytest.mark.parametrize(
    ("arch", "fill", "folds", "period", "drain", "cycles"),
    [
        ("4x8:os", 0, 2, 10, 20, 40),
        ("4x16:os", 0, 2, 16, 36, 62),  # Ten beats, but sixteen results to shift out.
        ("4x8:ws", 4, 3, 6, 13, 34),  # Five beats, but the partial sums need six clocks.
        ("16x2:ws:p0", 16, 4, 16, 18, 87),
        ("4x8:is:p3", 4, 3, 7, 15, 40),
    ],
)
def test_worked_schedules(arch, fill, folds, period, drain, cycles):
    schedule = GemmSchedule(Gemm("small", m=5, n=7, k=10), f"systolic:{arch}")
    found = schedule.fill, schedule.folds, schedule.period, schedule.drain, schedule.cycles
    assert found == (fill, folds, period, drain, cycles)


@given(arrays, sizes, sizes, sizes, st.integers(1, 9))
def test_no_array_beats_its_multipliers(arch, m, n, k, groups):
    schedule = GemmSchedule(Gemm("any", m, n, k, groups), arch)
    assert 0 < schedule.utilization < schedule.tiling.mapping_efficiency <= 1
    assert GemmSchedule(schedule.gemm, arch, rescales=True).cycles == schedule.cycles + 1


@pytest.mark.parametrize("dataflow", ["os", "ws", "is"])
def test_folds_overlap(dataflow):
    assert (
        GemmSchedule(Gemm("big", 512, 512, 512), f"systolic:32x32:{dataflow}").utilization > 0.999
    )


def test_a_vector_unit_is_refused():
    with pytest.raises(MacsimError, match="vector:8 is not a systolic array"):
        GemmSchedule(Gemm("one", 1, 1, 1), "vector:8")
