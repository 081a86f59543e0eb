"""Builds the launch descriptions of the files in launch/."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from irl_planner.ros.launch_arguments import LAUNCH_ARGUMENTS
from launch import LaunchDescription

_PACKAGE_NAME = "irl_planner"


def get_config_path(name: str) -> str:
    """Return the installed path of the file config/`name`."""
    return str(Path(get_package_share_directory(_PACKAGE_NAME), "config", name))


def make_launch_description(
    executables: Sequence[str],
    *extra_actions: Any,
    parameters: Sequence[str | Mapping[str, Any]] = (),
    rviz: bool = False,
) -> Any:
    """Return a launch description that starts nodes of this package.

    Args:
        executables: The nodes to start. Only the launch arguments that they read are declared.
        extra_actions: Further launch actions.
        parameters: Parameter files or mappings for all nodes. The user's `params_file` overrides
            them, and launch arguments override both.
        rviz: The default of the launch argument `rviz`.
    """
    parameter_arguments = {
        name: argument
        for name, argument in LAUNCH_ARGUMENTS.items()
        if set(argument.executables) & set(executables)
    }
    declarations = {  # name: (default, description)
        "params_file": ("", "ROS parameter file, such as a copy of config/robot.yaml"),
        "namespace": ("", "Namespace of the nodes and their topics"),
        "namespaced_tf": ("true", "Remap /tf and /tf_static into the namespace, as Nav2 does"),
        "rviz": (str(rviz).lower(), "Start RViz"),
    }
    for name, argument in parameter_arguments.items():
        declarations[name] = "", f"{argument.description} (sets {argument.parameter})"

    def make_node_actions(context: Any) -> list[Any]:
        values = {name: LaunchConfiguration(name).perform(context) for name in declarations}
        parameter_sources: list[Any] = list(parameters)
        if values["params_file"]:
            # launch_ros only warns about a missing file, and the robot would get default limits.
            parameter_sources.append(Path(values["params_file"]).expanduser().resolve(strict=True))
        for name, argument in parameter_arguments.items():
            if values[name]:
                value = ParameterValue(LaunchConfiguration(name), value_type=argument.value_type)
                parameter_sources.append({argument.parameter: value})
        is_tf_namespaced = IfCondition(values["namespaced_tf"]).evaluate(context)
        common_options = {
            "namespace": values["namespace"] or None,
            "parameters": parameter_sources,
            "remappings": [("/tf", "tf"), ("/tf_static", "tf_static")] if is_tf_namespaced else [],
        }
        nodes = [
            Node(package=_PACKAGE_NAME, executable=executable, output="screen", **common_options)
            for executable in executables
        ]
        rviz_node = Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", get_config_path("irl_planner.rviz")],
            condition=IfCondition(values["rviz"]),
            **common_options,
        )
        return [*nodes, rviz_node]

    declare_actions = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in declarations.items()
    ]
    return LaunchDescription(
        [*declare_actions, *extra_actions, OpaqueFunction(function=make_node_actions)]
    )
