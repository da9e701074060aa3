"""Exact 8-bit matrix products on one thread: macsim against ONNX Runtime and APyTypes.

    python -m bench.matmul [--shape 1000x512x512] [--rounds 15]

Data fills its formats, and all sides prepare their weights beforehand. macsim's time includes
checking its input. ONNX Runtime gets the same numbers in each of its four mixes of types, moved
by zero points where the signs differ, and is represented by the fastest that is right.
The exit status is 1 if macsim is wrong or misses a floor.
"""

import argparse
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import apytypes
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from rich.console import Console
from rich.table import Table

import macsim as ms
from macsim.timing import compare

Array = NDArray[Any]
Call = Callable[[], Any]

SIGNS = list(itertools.product(("uint8", "int8"), ("int8", "uint8")))
FLOORS = {"ONNX Runtime": 0.9, "APyTypes": 12.0}


def retyped(codes: Array, dtype: str) -> tuple[Array, Array]:
    """Codes of another sign, and the zero point with which they stand for the same numbers."""
    zero = np.iinfo(dtype).min - np.iinfo(codes.dtype).min
    return (codes.astype(np.int16) + zero).astype(dtype), np.array(zero, dtype)


def onnx_runtime(x: Array, w: Array, x_type: str, w_type: str) -> Call:
    (x, x_zero), (w, w_zero) = retyped(x, x_type), retyped(w, w_type)
    constants = {"w": w, "x_zero": x_zero, "w_zero": w_zero} if x_zero or w_zero else {"w": w}
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", *constants], ["y"])],
        "matmul",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.INT32, (len(x), w.shape[1]))],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return lambda: session.run(None, {"x": x})[0]


def apy_types(x: Array, w: Array) -> Call:
    # APyTypes is always signed, so unsigned bytes need a ninth bit.
    left, right = (
        apytypes.APyFixedArray.from_array(a, int_bits=8 + (a.dtype.kind == "u"), frac_bits=0)
        for a in (x, w)
    )
    return lambda: left @ right


def peers(x: Array, w: Array) -> Iterator[tuple[str, Call]]:
    for x_type, w_type in SIGNS:
        yield f"ONNX Runtime, {x_type} x {w_type}", onnx_runtime(x, w, x_type, w_type)
    yield "APyTypes", apy_types(x, w)


def race(x: Array, w: Array, rounds: int, console: Console) -> bool:
    """Print one table, and tell whether macsim was right and met its floors."""
    title, macs = f"{x.dtype} x {w.dtype}", x.size * w.shape[1]
    prepared = ms.prepare(w, ms.Mac(str(x.dtype), str(w.dtype)))
    calls = {"macsim": partial(prepared, x), **dict(peers(x, w))}
    expected = x.astype(np.float64) @ w.astype(np.float64)  # Exact: every sum is below 2**53.
    wrong = {name: np.mean(np.asarray(call()) != expected) for name, call in calls.items()}
    timings = compare({name: call for name, call in calls.items() if not wrong[name]}, rounds)

    table = Table(
        "", "best GMAC/s", "median", "spread", title=f"{title}, by {prepared.strategy.name}"
    )
    for name in calls:
        if one := timings.get(name):
            rates = (f"{macs / seconds / 1e9:.1f}" for seconds in (one.best, one.median))
            table.add_row(name, *rates, f"{one.spread:.1%}")
        else:
            table.add_row(name, f"{wrong[name]:.2%} wrong")
    console.print(table)
    if wrong["macsim"]:
        return False

    met = True
    for peer, floor in FLOORS.items():
        times = [one.best for name, one in timings.items() if name.startswith(peer)]
        if times:
            ratio = min(times) / timings["macsim"].best
            console.print(f"macsim is {ratio:.2f}x {peer} (floor {floor:g}x)", highlight=False)
            met &= ratio >= floor
    return met


def shape(text: str) -> tuple[int, int, int]:
    rows, inputs, neurons = map(int, text.lower().split("x"))
    if min(rows, inputs, neurons) < 1:
        raise ValueError(text)
    return rows, inputs, neurons


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shape", type=shape, default="1000x512x512", help="ROWSxINPUTSxNEURONS")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    rows, inputs, neurons = arguments.shape

    os.environ["NUMBA_NUM_THREADS"] = "1"  # Numba reads it on import, at the first `prepare`.
    apytypes.reset_thread_pool(1)
    rng, console = np.random.default_rng(0), Console()
    console.print(f"{rows}x{inputs} by {inputs}x{neurons}, one thread", highlight=False)
    met = True
    for x_type, w_type in SIGNS:
        x = rng.integers(0, 256, (rows, inputs), np.uint8).view(x_type)
        w = rng.integers(0, 256, (inputs, neurons), np.uint8).view(w_type)
        met &= race(x, w, arguments.rounds, console)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
