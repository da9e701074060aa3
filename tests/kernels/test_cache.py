CALLEE = """
from macsim.kernels.jit import inline

@inline
def answer():
    return {}
"""
CALLER = """
from callee import answer
from macsim.kernels.jit import kernel

@kernel
def ask():
    return answer()
"""
ASK = "from caller import ask; print(ask(), 'cached' if ask.stats.cache_hits else 'compiled')"


def test_cached_code_follows_callees_processors_and_damage(python, tmp_path):
    cache = tmp_path / "cache"

    def ask(**more):
        # Python's own cache would miss an edit of the same length within a second.
        more |= {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
        return python(ASK, NUMBA_CACHE_DIR=str(cache), **more)

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert ask() == "1 compiled"
    assert ask(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=",") == "1 compiled"
    assert ask() == "1 cached"

    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert ask() == "2 compiled"
    (entry,) = cache.rglob("caller.*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert ask() == "2 compiled"


def test_another_process_and_similar_shapes_compile_nothing(python, tmp_path):
    script = """
        from macsim.kernels import CompiledNetwork, driver, step
        from tests.networks import Chain

        chain = Chain(0, {0}, "u8").dense({1}).requantize("u8").dense({0} + 9)
        CompiledNetwork(chain.network()).run([0.0] * {0})
        hits = [function.cache_hits for function in step._compiled.values()]
        print(set(hits), len(driver._run_blocks.stats.cache_hits))
    """
    assert python(script.format(21, 20), NUMBA_CACHE_DIR=str(tmp_path)) == "{0} 0"
    assert python(script.format(30, 45), NUMBA_CACHE_DIR=str(tmp_path)) == "{1} 1"
