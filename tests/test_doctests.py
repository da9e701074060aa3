import doctest
import importlib
import pkgutil

import macsim


def test_the_examples_in_docstrings():
    """Imported through `macsim`, since `hdl` and `kernels` must never load under another name."""
    names = [
        module.name
        for package in ("fixed", "network", "arch", "kernels", "hdl", "conversion", "flow")
        for module in pkgutil.iter_modules(
            importlib.import_module(f"macsim.{package}").__path__, f"{macsim.__name__}.{package}."
        )
    ]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0
