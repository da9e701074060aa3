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


def has_vnni() -> bool:
    return features() >= AVX2 | {"avx512vnni" if features() >= AVX512 else "avxvnni"}


def instruction_set() -> str:
    """The instructions that the kernels use here, such as `AVX-512 VNNI`."""
    return {512: "AVX-512", 256: "AVX2", 128: "portable"}[vector_bits()] + " VNNI" * has_vnni()


def vector_ports() -> int:
    """How many vector operations start in a cycle, for every two multiplies. Only AMD has SSE4a."""
    return 4 if "sse4a" in features() else 2 if vector_bits() == 512 else 3


def vector_bits() -> int:
    """The width of the widest integer vector."""
    return 512 if features() >= AVX512 else 256 if features() >= AVX2 else 128
