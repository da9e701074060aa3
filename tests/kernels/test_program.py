import sys

import pytest

# Input, output and scratch all end, or all start, at a page that may be neither read nor written.
FENCED = """
import ctypes, itertools, mmap
import numpy as np
from macsim.fixed import Mac
from macsim.kernels import prepare, program, quantize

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
for at_end, rows, depth, neurons in itertools.product((0, 1), (1, 7), (1, 5, 65, 129), (1, 15, 65)):
    x, w = np.ones((rows, depth), np.int8), np.ones((depth, neurons), np.int8)
    for mac in (Mac("s8", "s8"), Mac("s8", "s8", "s48"), Mac("s8", "s8", "s4")):
        assert (prepare(w, mac)(x) == min(depth, mac.acc.max if mac.acc else depth)).all()
    assert (quantize(np.ones(depth), "s8.4") == 16).all()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_kernels_stay_within_their_arrays(python):
    python(FENCED)
