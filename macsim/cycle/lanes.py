"""One clock of a group of lanes as SIMD instructions.

Register files are flat, with the lane varying fastest, and are padded to whole groups.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

GROUP = 16


def _group(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    """The group that a pointer among the arguments, and the index after it, lead to."""
    vector = ir.VectorType(context.get_data_type(signature.args[position].dtype), GROUP)
    return builder.bitcast(builder.gep(args[position], [args[position + 1]]), vector.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(
    typing: Any, out: Any, at: Any, base: Any, base_at: Any, terms: Any, terms_at: Any, factor: Any
) -> Any:
    """`out[at:] = base[base_at:] + terms[terms_at:] * factor`, on pointers. `base` may be None."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        group = partial(_group, context, builder, signature, args)
        vector = ir.VectorType(context.get_data_type(out.dtype), GROUP)
        single = builder.insert_element(vector(None), args[6], ir.IntType(32)(0))
        spread = builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), GROUP)(None))
        total = builder.mul(builder.sext(builder.load(group(4), align=1), vector), spread)
        if base != types.none:
            total = builder.add(builder.load(group(2), align=1), total)
        builder.store(total, group(0), align=1)

    index = types.intp
    return types.void(out, index, base, index, terms, index, out.dtype), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_products(typing: Any, out: Any, at: Any, x: Any, x_at: Any, w: Any, w_at: Any) -> Any:
    """`out[at:] += x[x_at:] * w[w_at:]`, on pointers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, *sources = (_group(context, builder, signature, args, k) for k in (0, 2, 4))
        total = builder.load(target, align=1)
        factors = (builder.sext(builder.load(source, align=1), total.type) for source in sources)
        builder.store(builder.add(total, builder.mul(*factors)), target, align=1)

    index = types.intp
    return types.void(out, index, x, index, w, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def clear(typing: Any, out: Any, at: Any) -> Any:
    """`out[at:] = 0`, on a pointer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _group(context, builder, signature, args, 0)
        builder.store(target.type.pointee(None), target, align=1)

    return types.void(out, types.intp), generate
