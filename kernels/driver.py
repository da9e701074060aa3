"""The one compiled entry point, which takes blocks of rows through a table of steps.

    x --step--> scratch A --step--> scratch B --step--> scratch A ... --step--> out

    table   | function | its constants | bytes in a row of its output |     one line a step

Steps are called by address, so a new chain of them needs no compiling.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numpy.typing import NDArray

from macsim.kernels.jit import kernel


class _Rows(numba.types.Array):  # type: ignore[misc]
    """A matrix in C order with elements of any size, so that callers need not view it as bytes."""

    def __init__(self) -> None:
        super().__init__(numba.uint8, 2, "C", name="rows")


register_model(_Rows)(models.ArrayModel)


@unbox(_Rows)  # type: ignore[untyped-decorator]
def _unbox_rows(kind: Any, array: Any, call: Any) -> Any:
    rows = call.context.make_array(kind)(call.context, call.builder)
    pointer = call.builder.bitcast(rows._getpointer(), call.pyapi.voidptr)
    failed = cgutils.is_not_null(call.builder, call.pyapi.numba_array_adaptor(array, pointer))
    return NativeValue(rows._getvalue(), is_error=failed)


def _type_call(context: Any, address: Any, arguments: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(values[0], ir.FunctionType(word, [word] * 8).as_pointer())
        return builder.call(function, [builder.extract_value(values[1], i) for i in range(8)])

    return numba.int64(numba.int64, numba.types.UniTuple(numba.int64, 8)), lower


def _type_address(context: Any, array: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return numba.int64(array), lower


def _type_claim(context: Any, counter: Any, amount: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, values[1], "monotonic")

    return numba.int64(counter, numba.int64), lower


#: `call_step(function, arguments)` runs a step from compiled code, and `address_of` finds an array.
call_step, address_of, _claim = map(intrinsic, (_type_call, _type_address, _type_claim))


@kernel
def _run_blocks(
    table: NDArray[np.int64],
    x: NDArray[Any],
    out: NDArray[Any],
    scratch: NDArray[np.uint8],
    cursor: NDArray[np.int64],
    block: int,
    parts: int,
) -> bool:
    """Run blocks from number `cursor[0]` on, which threads share. False if a step refuses one.

    A thread on its own passes an empty `cursor`.
    With `parts` above 0, the last step's channels are shared out too, in `2**parts` parts.
    """
    rows, steps, job = x.shape[0], table.shape[0], -1
    while True:
        job = _claim(cursor, 1) if cursor.shape[0] else job + 1
        first, part = (job >> parts) * block, job & (1 << parts) - 1
        if first >= rows:
            return True
        count = block if first + block < rows else rows - first
        stride = x.shape[1] * x.itemsize
        source = address_of(x) + first * stride
        for step in range(steps):
            width = table[step, 2]
            target = address_of(scratch) + (step & 1) * scratch.shape[1]
            share = 0, 0
            if step == steps - 1:
                target, share = address_of(out) + first * width, (part, parts)
            if call_step(
                table[step, 0], (table[step, 1], source, stride, target, width, count, *share)
            ):
                return False
            source, stride = target, width


@functools.cache
def entry() -> Callable[..., bool]:
    """`_run_blocks` without Numba's dispatch on types. Every array must be in C order."""
    data = _Rows()
    types = numba.int64[:, ::1], data, data, data, numba.int64[::1], numba.int64, numba.int64
    compiled: Callable[..., bool] = _run_blocks.compile(types)  # type: ignore[attr-defined]
    return compiled
