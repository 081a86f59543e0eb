"""The names that the top-level package exports."""

import subprocess
import sys

import pytest

import irl_planner


@pytest.mark.parametrize("name", irl_planner.__all__)
def test_exported_name_resolves_to_its_definition(name):
    value = getattr(irl_planner, name)
    assert value.__name__ == name
    assert value.__module__.startswith("irl_planner.")
    assert value is getattr(sys.modules[value.__module__], name)


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'Planer'"):
        _ = irl_planner.Planer


def test_importing_the_package_loads_neither_torch_nor_numba():
    script = "import sys; from irl_planner import Rays, RobotState; print(*sys.modules)"
    command = [sys.executable, "-c", script]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "irl_planner" in modules
    assert not {"torch", "numba"} & set(modules)
