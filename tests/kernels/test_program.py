import sys

import pytest

from macsim.kernels import processor

# Input, output and scratch all end, or all start, at a page that may be neither read nor written.
FENCED = """
import ctypes, itertools, mmap
import numpy as np
from macsim.fixed import Encoding, Mac
from macsim.kernels import encode, matmul, prepare, program, quantize, strategies

def fenced(array, at_end):
    size = array.nbytes + -array.nbytes % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for page in (memory, memory[-mmap.PAGESIZE :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page.ctypes.data), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (size - array.nbytes) * at_end
    inside = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    inside[...] = array
    return inside

run = program.Program._run

def run_fenced(self, x, out):
    target = fenced(out, at_end)
    accepted = run(self, fenced(x, at_end), target)
    out[...] = target
    return accepted

program.Program._run = run_fenced
program._scratch = lambda half: fenced(np.full((2, half), 255, np.uint8), at_end)
macs = [Mac("s8", "s8"), Mac("s8", "u8"), Mac("u1", "u1"), Mac("s30", "s8"), Mac("s8", "s8", "s4")]
for at_end, rows, depth, neurons in itertools.product((0, 1), (1, 11), (1, 5, 64, 129), (1, 65)):
    x, w = np.ones((rows, depth), np.int8), np.ones((depth, neurons), np.int8)
    for mac in macs:
        for strategy in strategies(w, mac):
            sums = prepare(w, mac, strategy=strategy.name)(x)
            assert (sums == min(depth, mac.acc.max if mac.acc else depth)).all(), strategy
    assert (matmul(fenced(x, at_end), fenced(w, at_end), macs[0]) == depth).all()
    assert (encode(Encoding("u8", channels=depth), np.ones((rows, depth), "f4")) == 1).all()
    assert (quantize(np.ones(depth), "s8.4") == 16).all()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("flags", [None, "+avx2"])
def test_kernels_stay_within_their_arrays(python, flags):
    if flags and "avx2" not in processor.features():
        pytest.skip("this processor lacks AVX2")
    lesser = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": flags} if flags else {}
    assert python(FENCED + "print('inside')", **lesser) == "inside"
