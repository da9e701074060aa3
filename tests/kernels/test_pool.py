import os

import pytest

SETUP = """
import atexit, multiprocessing, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from macsim.errors import MacsimError
from macsim.fixed import Mac
from macsim.kernels import prepare

rng = np.random.default_rng(0)
x, w = rng.integers(-128, 128, (1001, 512)), rng.integers(-128, 128, (512, 300))
prepared, expected = prepare(w, Mac("s8", "s8")), x.astype(float) @ w

def right(rows=1001):
    return bool((prepared(x[:rows]) == expected[:rows]).all())

def helpers():
    return sum(thread.name.startswith("macsim") for thread in threading.enumerate())
"""


def test_threads_start_only_where_allowed_and_worth_it(python):
    script = SETUP + "print(right(2), helpers(), right(), helpers())"
    assert python(script, NUMBA_NUM_THREADS="1") == "True 0 True 0"
    assert python(script, NUMBA_NUM_THREADS="2") == "True 0 True 1"


def test_concurrent_callers_errors_and_exit(python):
    script = """
with ThreadPoolExecutor(4) as callers:
    print(all(callers.map(right, range(1001, 0, -25))))
bad = x.copy()
bad[1000, 3] = 128
try:
    prepared(bad)
except MacsimError as error:
    print(str(error)[:17])
atexit.register(lambda: print(right()))
"""
    assert python(SETUP + script, NUMBA_NUM_THREADS="3") == "True\nx[1000, 3] is 128\nTrue"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_worker_processes(python):
    script = """
warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork beside threads.
def child():
    return right(), helpers()
right()
with multiprocessing.get_context("fork").Pool(1) as workers:
    print(workers.apply(child))
with multiprocessing.get_context("spawn").Pool(1) as workers:
    print((workers.apply(prepared, [x]) == expected).all())
"""
    assert python(SETUP + script, NUMBA_NUM_THREADS="2") == "(True, 1)\nTrue"


def test_a_few_rows_share_the_neurons_among_threads(python):
    script = """
w = rng.integers(-128, 128, (1500, 9001), np.int8)
x = rng.integers(-128, 128, (3, 1500), np.int8)
for threads in (1, 3):
    sums = prepare(w, Mac("s8", "s8"), threads=threads)(x)
    print((sums == x.astype(float) @ w).all(), helpers() > 0)
"""
    assert python(SETUP + script, NUMBA_NUM_THREADS="3") == "True False\nTrue True"
