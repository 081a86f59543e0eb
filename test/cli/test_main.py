"""Command registration and the startup cost of `irl-planner --help`."""

import pkgutil
import subprocess
import sys

import pytest

from irl_planner.cli import commands
from irl_planner.cli.main import main


@pytest.mark.parametrize(
    "name", [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]
)
def test_every_command_module_is_registered_and_has_help(name, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main([name, "--help"])
    assert exit_info.value.code == 0
    assert f"irl-planner {name}" in capsys.readouterr().out


def test_help_imports_neither_torch_nor_numba():
    command = [sys.executable, "-X", "importtime", "-m", "irl_planner", "--help"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "irl_planner.cli.main" in modules
    assert not {"torch", "numba"} & modules
