import os
import shutil
from pathlib import Path

import hypothesis
import numpy as np
import pytest

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def missing(what):
    """In CI everything must be present. Elsewhere a test skips without it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(scope="session")
def corpus():
    """The folder of exported models and their data."""
    folder = os.environ.get("MACSIM_CORPUS")
    if not folder or not Path(folder, "models").is_dir():
        missing("the model corpus, at MACSIM_CORPUS")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tool():
    """`tool("iverilog")` gives the program's path."""
    return lambda name: shutil.which(name) or missing(f"{name} on PATH")
