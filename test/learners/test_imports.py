"""Modules that must load without the libraries that are slow to import."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "library"),
    [
        ("irl_planner.learners.methods", "lightgbm"),
        ("irl_planner.learners.causal", "torch"),
        ("irl_planner.learners.optimizers.adagrad", "torch"),
        ("irl_planner.pipeline.routes", "torch"),
    ],
)
def test_module_does_not_import_library(module, library):
    # A new interpreter is needed, because other tests have imported both libraries into this one.
    script = f"import sys, {module}; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=300)
    loaded_modules = output.split()
    assert module in loaded_modules
    assert library not in loaded_modules
