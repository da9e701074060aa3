"""Ways to let LLVM keep a model's control in the processor's registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _words(record: Any) -> Any:
    return ir.ArrayType(ir.IntType(64), record.size // 8)


def _copy(builder: Any, record: Any, target: Any, source: Any) -> None:
    # As words. Numba's own copy is by bytes, and LLVM then keeps every byte apart.
    pointer = _words(record).as_pointer()
    builder.store(builder.load(builder.bitcast(source, pointer)), builder.bitcast(target, pointer))


@intrinsic  # type: ignore[untyped-decorator]
def private(typing: Any, record: Any) -> Any:
    """A copy of a record of int64s that no array can alias. `restore` it when done."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        copy = cgutils.alloca_once(builder, _words(record))
        _copy(builder, record, copy, args[0])
        return builder.bitcast(copy, args[0].type)

    return record(record), generate


@intrinsic  # type: ignore[untyped-decorator]
def restore(typing: Any, record: Any, copy: Any) -> Any:
    """Write a private copy back."""
    return types.void(record, copy), lambda _, builder, __, args: _copy(builder, record, *args)


@intrinsic  # type: ignore[untyped-decorator]
def unchecked(typing: Any, arrays: Any) -> Any:
    """A named tuple with its flat arrays of numbers as pointers, whose indices never wrap."""
    flat = [
        isinstance(kind, types.Array) and kind.ndim == 1 and kind.dtype in types.number_domain
        for kind in arrays
    ]
    kinds = [types.CPointer(k.dtype) if yes else k for k, yes in zip(arrays, flat, strict=True)]
    result = types.NamedTuple(kinds, arrays.instance_class)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        members = zip(arrays, cgutils.unpack_tuple(builder, args[0]), flat, strict=True)
        values = [
            context.make_array(kind)(context, builder, value).data if yes else value
            for kind, value, yes in members
        ]
        return context.make_tuple(builder, result, values)

    return result(arrays), generate
