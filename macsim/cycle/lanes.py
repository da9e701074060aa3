"""One clock of a group of lanes as SIMD instructions.

Register files are flat arrays in which the lane varies fastest, padded to whole groups.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

GROUP = 16


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(
    typing: Any, out: Any, at: Any, base: Any, base_at: Any, terms: Any, terms_at: Any, factor: Any
) -> Any:
    """`out[at:] = base[base_at:] + terms[terms_at:] * factor`, for one group of lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def pointer(position: int) -> Any:
            kind = signature.args[position]
            array = context.make_array(kind)(context, builder, args[position])
            group = ir.VectorType(context.get_data_type(kind.dtype), GROUP)
            return builder.bitcast(
                builder.gep(array.data, [args[position + 1]]), group.as_pointer()
            )

        vector = ir.VectorType(context.get_data_type(out.dtype), GROUP)
        loaded = builder.load(
            pointer(4), align=1, typ=ir.VectorType(context.get_data_type(terms.dtype), GROUP)
        )
        widened = loaded if terms.dtype == out.dtype else builder.sext(loaded, vector)
        single = builder.insert_element(vector(None), args[6], ir.IntType(32)(0))
        spread = builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), GROUP)(None))
        start = builder.load(pointer(2), align=1, typ=vector)
        builder.store(builder.add(start, builder.mul(widened, spread)), pointer(0), align=1)

    index = types.intp
    return types.void(out, index, base, index, terms, index, out.dtype), generate
