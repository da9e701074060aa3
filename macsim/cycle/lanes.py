"""One clock of a group of lanes as SIMD instructions.

Register files are flat, with the lane varying fastest, and are padded to whole groups.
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
    """`out[at:] = base[base_at:] + terms[terms_at:] * factor`, on pointers. `base` may be None."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def group(position: int) -> Any:
            vector = ir.VectorType(context.get_data_type(signature.args[position].dtype), GROUP)
            start = builder.gep(args[position], [args[position + 1]])
            return builder.bitcast(start, vector.as_pointer())

        vector = ir.VectorType(context.get_data_type(out.dtype), GROUP)
        single = builder.insert_element(vector(None), args[6], ir.IntType(32)(0))
        spread = builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), GROUP)(None))
        total = builder.mul(builder.sext(builder.load(group(4), align=1), vector), spread)
        if base != types.none:
            total = builder.add(builder.load(group(2), align=1), total)
        builder.store(total, group(0), align=1)

    index = types.intp
    return types.void(out, index, base, index, terms, index, out.dtype), generate
