"""The processor that Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can set."""

import functools

from numba.core.registry import cpu_target

AVX2 = frozenset({"avx2"})
AVX512 = AVX2 | {"avx512f", "avx512bw"}


@functools.cache
def features() -> frozenset[str]:
    """LLVM's names for the extensions that compiled code may use."""
    _, _, flags = cpu_target.target_context.codegen().magic_tuple()
    switches = {flag[1:]: flag[0] == "+" for flag in flags.replace(",", " ").split()}
    if not switches.get("avx", True):  # LLVM then drops every extension that builds on it.
        return frozenset()
    return frozenset(name for name, on in switches.items() if on)


def vector_bits() -> int:
    """The width of the widest integer vector."""
    return 512 if features() >= AVX512 else 256 if features() >= AVX2 else 128
