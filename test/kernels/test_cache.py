"""The kernel cache, on a copy of the package that the tests edit."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import irl_planner
from irl_planner.kernels.runtime.cache import INLINED_PACKAGES

PACKAGE = Path(irl_planner.__file__).parent
INLINED = """
from collections import namedtuple
from irl_planner.kernels.runtime.jit import device_function

@device_function
def get_factor():
    return {factor}

Argument = Argument{factor} = namedtuple("Argument{factor}", "value")
"""
KERNEL = """
from irl_planner.kernels.runtime.jit import cpu_kernel
from irl_planner.robots.inlined import get_factor

@cpu_kernel
def scale_value(argument):
    return get_factor() * argument.value
"""
PROGRAM = """
from irl_planner.kernels.scaling import scale_value
from irl_planner.robots.inlined import Argument
print(scale_value(Argument(10)), len(scale_value.stats.cache_hits))
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "irl_planner"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "robots" / "inlined.py").write_text(INLINED.format(factor=2))
    (copy / "kernels" / "scaling.py").write_text(KERNEL)
    return copy


def run_kernel(package, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    command = [sys.executable, "-B", "-c", PROGRAM]
    options = {"cwd": package.parent, "env": environment | variables}
    return subprocess.run(command, **options, capture_output=True, text=True, check=True)


def test_cache_is_reused_until_an_inlined_function_changes(package):
    assert run_kernel(package).stdout.split() == ["20", "0"]
    assert run_kernel(package).stdout.split() == ["20", "1"]
    # This also renames the argument's class, which the stale cache index refers to.
    (package / "robots" / "inlined.py").write_text(INLINED.format(factor=3))
    assert run_kernel(package).stdout.split() == ["30", "0"]


def test_kernels_run_with_one_warning_if_no_cache_directory_is_writable(package):
    # Root ignores permissions, but cannot create a directory where a file is.
    blocker = package / "kernels" / "__pycache__"
    blocker.touch()
    result = run_kernel(package, HOME=str(blocker), XDG_CACHE_HOME=str(blocker))
    assert result.stdout.split() == ["20", "0"]
    assert result.stderr.count("NUMBA_CACHE_DIR") == 1


def test_cache_key_covers_every_package_that_compiles_code():
    sources = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}
    compiling = {
        path.parts[0]
        for path, source in sources.items()
        if re.search(r"from (numba|irl_planner\.kernels\.(\w+\.)?jit) import (?!config\n)", source)
    }
    assert "kernels" in compiling and compiling <= set(INLINED_PACKAGES)
