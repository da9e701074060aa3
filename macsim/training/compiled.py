"""The loops of `sweep`, compiled, with vector instructions and prefetching put in."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from macsim.kernels.jit import kernel
from macsim.training import sweep as plain

_LINE = 64
_INLINE = {"jit_options": {"forceinline": True, "_nrt": False}, "strict": False}
_I32 = ir.IntType(32)


def _sum_blocks(typing: Any, row: Any, w: Any, blocks: Any) -> Any:
    """LLVM splits a vector of `LANES` into the processor's own, and fuses or reorders nothing."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(row.dtype), plain.LANES)
        starts = [
            builder.bitcast(context.make_array(kind)(context, builder, a).data, vector.as_pointer())
            for kind, a in zip((row, w), arguments, strict=False)
        ]

        def product(block: Any) -> Any:
            places = (builder.gep(start, [block]) for start in starts)
            return builder.fmul(*(builder.load(place, align=1) for place in places))

        zero, one = (arguments[2].type(n) for n in (0, 1))
        total = cgutils.alloca_once_value(builder, product(zero))
        with cgutils.for_range(builder, arguments[2], start=one) as loop:
            builder.store(builder.fadd(builder.load(total), product(loop.index)), total)
        lanes = builder.load(total)
        while half := lanes.type.count // 2:
            masks = (ir.VectorType(_I32, half)(list(range(n, n + half))) for n in (0, half))
            lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, mask) for mask in masks))
        return builder.extract_element(lanes, _I32(0))

    return row.dtype(row, w, types.intp), emit


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        size = builder.extract_value(view.strides, 0)
        data = builder.bitcast(view.data, cgutils.voidptr_t)
        start = builder.gep(data, [builder.mul(arguments[1], size)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")

        def touch(offset: Any) -> None:
            builder.call(function, [builder.gep(start, [offset]), _I32(0), _I32(3), _I32(1)])

        if array.ndim > 1:
            with cgutils.for_range_slice(builder, size.type(0), size, size.type(_LINE)) as (at, _):
                touch(at)
        touch(builder.sub(size, size.type(1)))  # A row seldom starts where a line does.
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


_vector_sum, _touch = intrinsic(_sum_blocks), intrinsic(_prefetch)


def _is_real(rule: Any) -> bool:
    return rule.instance_class is plain.Real


overload(plain.sum_blocks, **_INLINE)(
    lambda row, w, blocks: lambda row, w, blocks: _vector_sum(row, w, blocks)
)
overload(plain.prefetch, **_INLINE)(lambda array, index: lambda array, index: _touch(array, index))
overload(plain.score, **_INLINE)(
    lambda row, w, rule: plain.real_score if _is_real(rule) else plain.fixed_score
)
overload(plain.update, **_INLINE)(
    lambda row, w, up, rule: plain.real_update if _is_real(rule) else plain.fixed_update
)

scores, sweep, shuffle = kernel(plain.scores), kernel(plain.sweep), kernel(plain.shuffle)
