import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from macsim import Mac
from macsim.arch.gemm import Gemm
from macsim.arch.occupancy import products_per_cell
from macsim.arch.spec import Systolic, Vector
from macsim.cycle.systolic import run_gemm

sizes, sides = st.integers(1, 20), st.integers(1, 7)
arrays = st.builds(Systolic, sides, sides, st.sampled_from(["os", "ws", "is"]))


@settings(max_examples=60)
@given(sizes, sizes, sizes, st.integers(1, 3), arrays)
def test_the_closed_form_equals_the_stepped_count(m, n, k, groups, arch):
    x, w = np.ones((groups, m, k), int), np.ones((groups, k, n), int)
    run, gemm = run_gemm(x, w, Mac("s8", "s8"), arch), Gemm("any", m, n, k, groups)
    assert np.array_equal(products_per_cell(gemm, arch), run.active)
    assert run.active.sum() == gemm.macs


def test_a_vector_units_columns_are_its_lanes():
    counts = products_per_cell(Gemm("ragged", m=10, n=4, k=5), Vector(3, 2))
    assert counts.tolist() == [[60, 30, 30], [40, 20, 20]]
