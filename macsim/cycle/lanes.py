"""One clock of a group of lanes as SIMD instructions.

Register files are flat, with the lane varying fastest, and are padded to whole groups.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

GROUP = 16
_INDEX = ir.IntType(32)


def _group(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    """The group that a pointer among the arguments, and the index after it, lead to."""
    vector = ir.VectorType(context.get_data_type(signature.args[position].dtype), GROUP)
    return builder.bitcast(builder.gep(args[position], [args[position + 1]]), vector.as_pointer())


def _spread(builder: Any, number: Any) -> Any:
    single = builder.insert_element(ir.VectorType(number.type, GROUP)(None), number, _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, GROUP)(None))


def _products(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """From `out, at, x, x_at, w, w_at`: the group of `out`, and `x * w` in its type."""
    target, *sources = (_group(context, builder, signature, args, k) for k in (0, 2, 4))
    factors = (builder.sext(builder.load(one, align=1), target.type.pointee) for one in sources)
    return target, builder.mul(*factors)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(
    typing: Any, out: Any, at: Any, base: Any, base_at: Any, terms: Any, terms_at: Any, factor: Any
) -> Any:
    """`out[at:] = base[base_at:] + terms[terms_at:] * factor`, on pointers. `base` may be None."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        group = partial(_group, context, builder, signature, args)
        vector = ir.VectorType(context.get_data_type(out.dtype), GROUP)
        spread = _spread(builder, args[6])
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
        target, products = _products(context, builder, signature, args)
        builder.store(builder.add(builder.load(target, align=1), products), target, align=1)

    index = types.intp
    return types.void(out, index, x, index, w, index), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_by_rule(
    typing: Any, out: Any, at: Any, x: Any, x_at: Any, w: Any, w_at: Any, rule: Any
) -> Any:
    """Like `add_products`, with each product shifted and rounded, and each sum limited.

    `rule` is the int64s `(up, down, positive, negative, odd, wraps, low, high)`.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        numbers = [_spread(b, number) for number in cgutils.unpack_tuple(b, args[6])]
        up, down, positive, negative, odd, wraps, low, high = numbers
        (target, products), zero = _products(context, b, signature, args), up.type(None)
        term = b.shl(b.sext(products, up.type), up)
        offset = b.select(b.icmp_signed("<", term, zero), negative, positive)
        term = b.ashr(b.add(b.add(term, offset), b.and_(b.ashr(term, down), odd)), down)
        total = b.add(b.sext(b.load(target, align=1), up.type), term)
        wrapped = b.add(low, b.and_(b.sub(total, low), b.sub(high, low)))
        total = b.select(b.icmp_signed("<", total, low), low, total)
        total = b.select(b.icmp_signed(">", total, high), high, total)
        total = b.select(b.icmp_signed("!=", wraps, zero), wrapped, total)
        b.store(b.trunc(total, products.type), target, align=1)

    index = types.intp
    return types.void(out, index, x, index, w, index, rule), generate


@intrinsic  # type: ignore[untyped-decorator]
def clear(typing: Any, out: Any, at: Any) -> Any:
    """`out[at:] = 0`, on a pointer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _group(context, builder, signature, args, 0)
        builder.store(target.type.pointee(None), target, align=1)

    return types.void(out, types.intp), generate
