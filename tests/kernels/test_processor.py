import re

import pytest

from macsim.kernels import processor

SCRIPT = """
import numpy as np
from macsim.kernels import CompiledNetwork, quantize
from macsim.network import golden
from tests.networks import network, rows_for

for name in ("mixed", "wide", "saturating", "relu"):
    net = network(name)
    compiled, codes = CompiledNetwork(net), rows_for(net)
    expected = net.output.decode(golden.run(net, codes))
    assert (compiled.run(net.input.decode(codes)) == expected).all()
assert quantize([-2.5, 0.5, 1.5, 300], "s8", "half_up", "wrap").tolist() == [-2, 1, 2, 44]
print(compiled.strategies[0].name)
"""


@pytest.mark.parametrize(
    ("flags", "instruction"),
    [
        ("", "portable"),
        ("+avx2", "vpmaddwd"),
        ("+avx2,+avxvnni", "vpdpbusd"),
        ("+avx2,+avx512f,+avx512bw", "vpmaddwd"),
    ],
)
def test_numba_can_force_a_lesser_processor(flags, instruction, python):
    if not processor.features() >= set(re.findall(r"\w+", flags)):
        pytest.skip(f"this processor lacks {flags}")
    assert python(SCRIPT, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=flags) == instruction
