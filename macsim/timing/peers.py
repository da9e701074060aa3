"""Other libraries as contenders, each at its best. Only NumPy has to be installed."""

import importlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from threadpoolctl import threadpool_info, threadpool_limits

from macsim.fixed import Format, Mac
from macsim.fixed.arrays import Codes
from macsim.fixed.formats import bits_needed
from macsim.timing.contenders import Bind, Call, Contender, Inapplicable
from macsim.timing.problem import Problem

LIBRARIES = ("onnxruntime", "apytypes", "fxpmath")

_APY_ROUNDINGS = {
    "floor": "TO_NEG",
    "ceil": "TO_POS",
    "toward_zero": "TO_ZERO",
    "half_up": "TIES_POS",
    "half_down": "TIES_NEG",
    "half_even": "TIES_EVEN",
    "half_away": "TIES_AWAY",
    "half_toward_zero": "TIES_ZERO",
}


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Inapplicable(f"not installed (pip install {name})") from None


def _require_plain_sums(problem: Problem) -> None:
    if not problem.lossless:
        raise Inapplicable("cannot round or limit each step")


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Size the thread pools that belong to the whole process, and restore them afterwards."""
    with ExitStack() as restore:
        restore.enter_context(threadpool_limits(threads))
        with suppress(Inapplicable, AttributeError):  # APyTypes had no threads before 0.5.
            apytypes = _library("apytypes")
            restore.callback(apytypes.reset_thread_pool, apytypes.n_threads())
            apytypes.reset_thread_pool(threads)
        yield


def blas() -> str:
    """NumPy's BLAS, the processor that it is tuned for, and any setting that overrides that."""
    found = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    found.sort(key=lambda pool: "numpy" not in pool["filepath"])
    keys = ("internal_api", "version", "architecture")
    name = " ".join(filter(None, map(found[0].get, keys))) if found else "unknown"
    forced = " (forced by OPENBLAS_CORETYPE; unset it for BLAS's full speed)"
    return name + forced * ("OPENBLAS_CORETYPE" in os.environ and "openblas" in name)


def _numpy(problem: Problem, threads: int, dtype: DTypeLike | None = None) -> Bind:
    _require_plain_sums(problem)
    if dtype is None:
        # Integer sums keep the operands' type. NumPy's own loop is fastest down whole columns.
        dtype = problem.accumulator.dtype
        weights = problem.weights.astype(dtype, order="F")
    else:
        weights = problem.weights.astype(dtype)
    return lambda x: partial(np.matmul, x.astype(dtype), weights)


def onnx_model(nodes: Sequence[Any], x: Any, y: Any, constants: dict[str, Any]) -> Any:
    """A graph from "x" to "y", which have any number of rows like those of these two arrays."""
    from onnx import helper, numpy_helper

    inputs, outputs = (
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(like.dtype), ["rows", like.shape[1]]
            )
        ]
        for name, like in (("x", x), ("y", y))
    )
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "bench", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def onnx_session(model: Any, threads: int) -> Any:
    runtime = _library("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    return runtime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def _zero_point(format: Format, dtype: str) -> int:
    """The least that moves the format into the type, since large bytes make some kernels clip."""
    limits = np.iinfo(dtype)
    return max(limits.min - format.min, 0) + min(limits.max - format.max, 0)


def _onnx_runtime(problem: Problem, threads: int, x_type: str, w_type: str) -> Bind:
    _library("onnxruntime")
    _require_plain_sums(problem)
    mac = problem.mac
    if max(mac.x.bits, mac.w.bits) > 8:
        raise Inapplicable("takes operands of at most 8 bits")
    from onnx import helper

    x_zero, w_zero = _zero_point(mac.x, x_type), _zero_point(mac.w, w_type)
    constants = {"w": (problem.weights.astype(np.int16) + w_zero).astype(w_type)}
    if x_zero or w_zero:
        constants |= {"x_zero": np.array(x_zero, x_type), "w_zero": np.array(w_zero, w_type)}
    node = helper.make_node("MatMulInteger", ["x", *constants], ["y"])
    _, inputs, neurons = problem.shape
    ends = np.empty((0, inputs), x_type), np.empty((0, neurons), np.int32)
    session = onnx_session(onnx_model([node], *ends, constants), threads)
    return lambda x: partial(
        session.run, ["y"], {"x": (x.astype(np.int16) + x_zero).astype(x_type)}
    )


def _apy_array(codes: Codes, format: Format) -> Any:
    # APyTypes is always signed, and its shifts move only the binary point.
    bits = bits_needed(format.min, format.max, signed=True)
    whole = _library("apytypes").APyFixedArray.from_array(codes, bits=bits, frac_bits=0)
    return whole >> format.frac


def apy_codes(array: Any) -> ArrayLike:
    """The codes of an `APyFixedArray`."""
    if (spare := 64 - array.bits) >= 0:
        codes: Codes = array.to_bits(numpy=True).astype(np.int64) << spare >> spare
        return codes
    sign = 1 << array.bits - 1
    return (np.array(array.to_bits(), dtype=object) ^ sign) - sign  # type: ignore[no-any-return]


def _apy_context(mac: Mac, accumulator: Format) -> Callable[[], Any]:
    apytypes = _library("apytypes")
    return partial(
        apytypes.APyFixedAccumulatorContext,
        bits=accumulator.bits + (not accumulator.signed),
        frac_bits=accumulator.frac,
        quantization=apytypes.QuantizationMode[_APY_ROUNDINGS[mac.rounding]],
        overflow=apytypes.OverflowMode["WRAP" if mac.overflow == "wrap" else "SAT"],
    )


def _apy_types(problem: Problem, threads: int) -> Bind:
    mac, accumulator = problem.mac, problem.accumulator
    right, context = _apy_array(problem.weights, mac.w), _apy_context(mac, accumulator)
    has_limits = accumulator.signed and mac.overflow != "saturate_symmetric"
    if not has_limits and mac.can_overflow(problem.weights):
        raise Inapplicable("has no unsigned or symmetric accumulator")

    def stepwise(left: Any) -> Any:
        with context():
            return left @ right

    def bind(x: Codes) -> Call:
        left = _apy_array(x, mac.x)
        return partial(left.__matmul__, right) if problem.lossless else partial(stepwise, left)

    return bind


def _fxpmath(problem: Problem, threads: int) -> Bind:
    fxpmath = _library("fxpmath")
    _require_plain_sums(problem)

    def array(codes: Codes, format: Format) -> Any:
        bits = bits_needed(format.min, format.max, format.signed)
        return fxpmath.Fxp(codes.astype(np.int64), format.signed, bits, 0, raw=True)

    right = array(problem.weights, problem.mac.w)
    return lambda x: partial(array(x, problem.mac.x).dot, right)


def peers(problem: Problem) -> list[Contender]:
    peer = partial(Contender, kind="peer")
    return [
        peer("numpy", prepare=_numpy, detail="integers", threaded=False, steady=True),
        *(
            peer(dtype, prepare=partial(_numpy, dtype=dtype), detail="BLAS")
            for dtype in ("float32", "float64")
        ),
        *(
            peer(
                "onnxruntime",
                prepare=partial(_onnx_runtime, x_type=x, w_type=w),
                detail=f"{x} x {w}".replace("uint", "u").replace("int", "s"),
                codes=lambda outputs: outputs[0],
            )
            for x, w in itertools.product(("uint8", "int8"), ("int8", "uint8"))
        ),
        peer(
            "apytypes",
            prepare=_apy_types,
            codes=apy_codes,
            row_macs=2**24 if problem.lossless else 2**21,
        ),
        peer("fxpmath", prepare=_fxpmath, codes=lambda y: y.val, row_macs=2**21),
    ]
