import os
import subprocess
import sys
import textwrap

import pytest

from macsim.kernels import casting, processor
from macsim.kernels.processor import AVX2, AVX512

PROCESSORS = {
    "avx512_vnni": AVX512 | {"avx512vnni", "avx512vbmi"},
    "avx512": AVX512,
    "avx_vnni": AVX2 | {"avxvnni"},
    "avx2": AVX2,
    "portable": frozenset(),
}


@pytest.fixture(params=PROCESSORS)
def features(request, monkeypatch):
    """Choose kernels as each processor would whose instructions this one has."""
    wanted = PROCESSORS[request.param]
    if not wanted <= processor.features():
        pytest.skip(f"this processor lacks {request.param}")
    monkeypatch.setattr(processor, "features", lambda: wanted)
    yield wanted
    casting._program.cache_clear()


@pytest.fixture
def python(pytestconfig):
    """Run a script in a new process with more environment variables, and give what it prints."""

    def run(script, **variables):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            cwd=pytestconfig.rootpath,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
