"""Builds the package with colcon, as a user does, and runs the installed nodes."""

import os
import shutil
import subprocess
import sys

import pytest
from ros.harness import ROOT, Probe, make_node_command
from ruamel.yaml import YAML

from irl_planner.ros.nodes.registry import NODE_FACTORIES

SOURCES = ("irl_planner", "launch", "config", "resource", "package.xml", "setup.py", "setup.cfg")


@pytest.fixture(scope="module")
def install_space(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("workspace")
    package = workspace / "src" / "irl_planner"
    package.mkdir(parents=True)
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, package / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, package)
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=workspace, check=True)
    return workspace / "install"


def make_sourced_command(install_space, *command):
    """Return a command line that sources the setup.bash of `install_space` and runs `command`."""
    return ["bash", "-c", 'source "$0" && exec "$@"', install_space / "setup.bash", *command]


def test_every_node_starts_from_the_install_space(install_space, tmp_path):
    script = "import irl_planner; print(irl_planner.__file__)"
    command = make_sourced_command(install_space, sys.executable, "-c", script)
    assert str(install_space) in subprocess.check_output(command, cwd=tmp_path, text=True)
    share_directory = install_space / "irl_planner" / "share" / "irl_planner"
    for directory in ("launch", "config"):
        for path in (ROOT / directory).rglob("*.*"):
            if "__pycache__" not in path.parts:
                assert (share_directory / path.relative_to(ROOT)).is_file()

    # The installed copy has no kernel cache, and start-up does not need compiled kernels.
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    executable_directory = install_space / "irl_planner" / "lib" / "irl_planner"
    ros_arguments = ("--params-file", share_directory / "config" / "robot.yaml")
    with Probe("/installed") as probe:
        for name in NODE_FACTORIES:
            parameters = {"directory": str(tmp_path), "topics.map": f"map_of_{name}"}
            program = make_sourced_command(install_space, executable_directory / name)
            probe.start_node(
                name, parameters, *ros_arguments, program=program, cwd=tmp_path, env=environment
            )
        probe.wait_until(
            lambda: all(probe.get_status(name) not in ("", "starting") for name in NODE_FACTORIES)
        )

        rviz_config = YAML().load(share_directory / "config" / "irl_planner.rviz")
        displays = rviz_config["Visualization Manager"]["Displays"]
        rviz_topics = {display["Topic"]["Value"] for display in displays if "Topic" in display}
        rviz_topics.discard("map")  # renamed by the parameters above
        probe.wait_until(lambda: all(map(probe.count_publishers, rviz_topics)), timeout=60)
        exit_statuses = [process.terminate_and_wait() for process in probe.processes]
        assert exit_statuses == [0] * len(NODE_FACTORIES)


@pytest.mark.parametrize(
    ("parameters", "expected_text"),
    [
        ({"robot.vx_maks": 1.0}, "did you mean 'robot.vx_max'"),
        ({"robot.vx_max": -1}, "'robot.vx_max' is -1"),
    ],
)
def test_invalid_parameter_exits_with_a_message_and_no_traceback(parameters, expected_text):
    process = subprocess.run(
        make_node_command("recorder", parameters),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert process.returncode == 1
    assert expected_text in process.stderr
    assert "Traceback" not in process.stderr
