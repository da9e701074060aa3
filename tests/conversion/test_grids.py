import numpy as np
import pytest

from macsim.conversion.grids import common_unit, grid_unit, subdivisions


def test_whole_numbers_at_the_edge_of_float64():
    assert subdivisions(np.array([2.0**52 + 1, -(2.0**52) - 1, 1e300]), 100) == 1


def test_a_unit_survives_float32():
    decimals = np.float32([0.3, -0.7, 1.1]).astype(float)
    assert common_unit(decimals, 127) == pytest.approx(0.1)
    assert common_unit(decimals, 7) is None


def test_a_grid_passes_through_zero():
    assert grid_unit(np.array([1.0, 3, 9])) == 1
    assert grid_unit(np.round(np.arange(256) / 255, 6)) == 1 / 255
    assert np.isnan(grid_unit(np.sqrt([2.0, 3, 5, 7, 11])))
