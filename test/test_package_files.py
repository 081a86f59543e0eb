"""The launch and configuration files agree with the code and with each other. Needs no ROS."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from build import ProjectBuilder

import irl_planner
from irl_planner.config.node_settings import NodeSettings
from irl_planner.config.yaml_files import read_yaml
from irl_planner.ros.__main__ import main
from irl_planner.ros.launch_arguments import LAUNCH_ARGUMENTS
from irl_planner.ros.nodes.registry import NODE_FACTORIES

ROOT = Path(__file__).parents[1]
CONFIG = ROOT / "config"
PARAMETER_DEFAULTS = {"use_sim_time": False} | {
    name: value for name, value, _ in NodeSettings().iter_settings()
}
LAUNCH_FILES = ("record", "learn", "navigate", "teach", "sim", "gazebo")


def parse_parameter_file(text, tmp_path):
    """Return the settings that a ROS parameter file with the content `text` gives."""
    path = tmp_path / "parameters.yaml"
    path.write_text(text)
    overrides = dict(read_yaml(path)["/**"]["ros__parameters"])
    overrides.pop("use_sim_time", None)
    return NodeSettings().with_overrides(overrides)


def read_sdf_vector(element, xpath):
    return np.array(element.findtext(xpath).split(), float)


def find_calls(tree, function_name):
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == function_name
    ]


@pytest.mark.parametrize("name", LAUNCH_FILES)
def test_launch_files_reference_existing_executables_parameters_and_files(name):
    tree = ast.parse((ROOT / "launch" / f"{name}.launch.py").read_text())
    (description_call,) = find_calls(tree, "make_launch_description")
    assert set(ast.literal_eval(description_call.args[0])) <= set(NODE_FACTORIES)
    for call in find_calls(tree, "get_config_path"):
        assert (CONFIG / call.args[0].value).is_file()
    for keyword in description_call.keywords:
        for node in ast.walk(keyword):
            if isinstance(node, ast.Dict):
                assert {key.value for key in node.keys} <= set(PARAMETER_DEFAULTS)


def test_launch_arguments_are_documented_and_match_their_parameter_types():
    manual = (ROOT / "docs" / "ros.md").read_text()
    for name, argument in LAUNCH_ARGUMENTS.items():
        assert type(PARAMETER_DEFAULTS[argument.parameter]) is argument.value_type
        assert set(argument.executables) <= set(NODE_FACTORIES)
        assert f"`{name}`" in manual


def test_launch_arguments_and_node_registry_import_only_the_standard_library():
    # -S leaves site-packages out of sys.path, like the Python that runs `ros2 launch`.
    command = [sys.executable, "-S", "-c", "import irl_planner.ros.launch_arguments"]
    subprocess.run(command, cwd=ROOT, check=True)


def test_unknown_node_name_returns_an_error_that_lists_the_nodes():
    assert "recorder" in main("unknown")


@pytest.mark.parametrize("name", ["robot.yaml", "sim.yaml", "gazebo/params.yaml"])
def test_parameter_files_are_valid_also_with_their_examples_uncommented(name, tmp_path):
    text = (CONFIG / name).read_text()
    assert parse_parameter_file(text, tmp_path) != NodeSettings()
    uncommented_text = re.sub(r"(?m)^( +)# (?= *[a-z_]+:)", r"\1", text)
    parse_parameter_file(uncommented_text, tmp_path)


def test_gazebo_map_and_laser_pose_match_the_sdf_world(tmp_path):
    world = ElementTree.parse(CONFIG / "gazebo" / "corridor.sdf")
    grid_map = irl_planner.load_map(CONFIG / "gazebo" / "map.yaml")
    expected_blocked = np.zeros(grid_map.grid.shape, bool)
    for wall in world.iterfind(".//model[@name='walls']/link"):
        offsets = grid_map.grid.compute_centres() - read_sdf_vector(wall, "pose")[:2]
        half_size = read_sdf_vector(wall, "collision//size")[:2] / 2
        expected_blocked |= (np.abs(offsets) < half_size).all(axis=-1)
    assert (expected_blocked == grid_map.blocked).all()

    settings = parse_parameter_file((CONFIG / "gazebo" / "params.yaml").read_text(), tmp_path)
    x, y, z = map(float, settings.simulator.laser.split(","))
    assert read_sdf_vector(world, ".//sensor[@name='laser']/pose").tolist() == [x, y, z, 0, 0, 0]


def test_behaviour_tree_calls_the_planner_actions():
    tree = ElementTree.parse(CONFIG / "nav2" / "navigate_with_irl.xml")
    server_names = {node.get("server_name") for node in tree.iterfind(".//*[@server_name]")}
    prefix = NodeSettings().planner.action_prefix
    assert server_names == {f"{prefix}compute_path_to_pose", f"{prefix}follow_path"}


def test_manifest_lists_every_required_ros_package():
    manifest = ElementTree.parse(ROOT / "package.xml")
    assert manifest.findtext("version") == irl_planner.__version__
    sources = "".join(path.read_text() for path in (ROOT / "irl_planner" / "ros").rglob("*.py"))
    imported = set(re.findall(r"(?m)^from (\w+_(?:msgs|srvs|interfaces|ros)|rclpy)\b", sources))
    declared = {element.text for element in manifest.iterfind("exec_depend")}
    assert imported - declared == {"nav2_msgs"}  # an optional dependency


def test_wheel_has_no_entry_points_for_the_nodes(tmp_path):
    for name in ("setup.py", "setup.cfg", "package.xml", "irl_planner/ros/nodes/registry.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    shutil.copytree(ROOT / "resource", tmp_path / "resource")
    wheel = zipfile.Path(ProjectBuilder(tmp_path).build("wheel", tmp_path / "dist"))
    entry_points = wheel / f"irl_planner-{irl_planner.__version__}.dist-info" / "entry_points.txt"
    assert re.findall(r"(\S+) = ", entry_points.read_text()) == ["irl-planner"]
