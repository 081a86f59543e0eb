"""The launch arguments that set a ROS parameter.

The parameter types are repeated here instead of being read from the settings, because
`ros2 launch` runs on the system's Python, which may lack the libraries that the settings import.
"""

from typing import NamedTuple

from irl_planner.ros.nodes.registry import NODE_FACTORIES


class LaunchArgument(NamedTuple):
    """A launch argument. If it is left empty, the parameter files determine its parameter."""

    parameter: str
    value_type: type
    executables: tuple[str, ...]
    """The nodes that read the parameter."""
    description: str


_ALL_NODES = tuple(NODE_FACTORIES)
_WORKSPACE_NODES = "recorder", "learner", "planner"
_SENSOR_NODES = "recorder", "planner"
_SIMULATION_NODES = "simulator", "stage"

LAUNCH_ARGUMENTS = {
    "use_sim_time": LaunchArgument("use_sim_time", bool, _ALL_NODES, "Use the time on /clock"),
    "directory": LaunchArgument(
        "directory", str, _WORKSPACE_NODES, "Directory of the recordings and models"
    ),
    "robot_radius": LaunchArgument(
        "robot.robot_radius", float, ("learner", "planner"), "Robot radius [m]"
    ),
    "base_frame": LaunchArgument(
        "frames.robot_base_frame", str, _SENSOR_NODES, "Base frame of the robot"
    ),
    "scan": LaunchArgument("topics.scan", str, _SENSOR_NODES, "LaserScan topic"),
    "odom": LaunchArgument("topics.odom", str, _SENSOR_NODES, "Odometry topic"),
    "cmd_vel": LaunchArgument("topics.cmd_vel", str, _SENSOR_NODES, "Velocity command topic"),
    "automatic": LaunchArgument(
        "recorder.automatic", bool, ("recorder",), "Record whenever the operator drives"
    ),
    "method": LaunchArgument(
        "training.method", str, ("learner",), "Learning method, such as learch"
    ),
    "model": LaunchArgument(
        "planner.model", str, ("planner",), "Model file to use instead of the learner's model"
    ),
    "cmd_vel_type": LaunchArgument(
        "planner.cmd_vel_type", str, ("planner",), "Command message type: auto, twist or stamped"
    ),
    "world": LaunchArgument(
        "simulator.world", str, ("simulator",), "World type: corridors, clutter, tree or terrain"
    ),
    "map": LaunchArgument(
        "simulator.map", str, ("simulator",), "Map YAML to use instead of a generated world"
    ),
    "demonstrations": LaunchArgument(
        "simulator.demonstrations",
        int,
        _SIMULATION_NODES,
        "Number of trips that the simulated operator drives",
    ),
    "side": LaunchArgument(
        "simulator.side",
        str,
        _SIMULATION_NODES,
        "Side of the corridor on which the simulated operator drives: right or left",
    ),
}
