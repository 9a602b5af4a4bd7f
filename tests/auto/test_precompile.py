import importlib
import pkgutil

import twinsvm
from twinsvm.auto.precompile import precompile_functions
from twinsvm.runtime import jit


def test_precompile_reaches_every_compiled_function():
    for package in jit.COMPILED_PACKAGES:
        path = importlib.import_module(f"twinsvm.{package}").__path__
        for module in pkgutil.walk_packages(path, f"{twinsvm.__name__}.{package}."):
            if "cuda" not in module.name:
                importlib.import_module(module.name)
    precompile_functions()
    dispatchers = {name: each for name, each in jit._dispatchers.items() if "twinsvm." in name}
    assert len(dispatchers) > 20
    assert [name for name, each in dispatchers.items() if not each.signatures] == []
