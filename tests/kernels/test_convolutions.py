import numpy as np
import pytest
from numpy.testing import assert_array_equal

from macsim.kernels import CompiledNetwork, apply
from macsim.network import golden
from tests.convolutions import CONVOLUTIONS
from tests.networks import rows_for


def check(net, rows=5):
    compiled, codes = CompiledNetwork(net), rows_for(net, rows)
    expected = golden.run(net, codes)
    assert_array_equal(compiled.run_codes(codes), expected, strict=True)
    values = net.input.decode(codes)
    assert_array_equal(compiled.run(values), net.output.decode(expected), strict=True)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_whole_networks(name):
    check(CONVOLUTIONS[name]().network())


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_stage_by_stage(name):
    net = CONVOLUTIONS[name]().network()
    codes = rows_for(net, 5).astype(np.int64)
    for stage in net.stages:
        expected = golden.apply(stage, codes)
        assert_array_equal(apply(stage, codes), expected)
        codes = expected
