"""Start the recorder, the learner and the planner in Gazebo, with a simulated operator."""

from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.conditions import IfCondition, UnlessCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from irl_planner.ros.launching import get_config_path, make_launch_description


def generate_launch_description():
    gazebo_command = ["gz", "sim", "-r", get_config_path("gazebo/corridor.sdf")]
    gui = LaunchConfiguration("gui")
    return make_launch_description(
        ["stage", "recorder", "learner", "planner"],
        DeclareLaunchArgument("gui", default_value="true", description="Show Gazebo's window"),
        ExecuteProcess(cmd=gazebo_command, condition=IfCondition(gui), output="screen"),
        ExecuteProcess(
            cmd=[*gazebo_command, "-s"], condition=UnlessCondition(gui), output="screen"
        ),
        Node(
            package="ros_gz_bridge",
            executable="parameter_bridge",
            parameters=[{"config_file": get_config_path("gazebo/bridge.yaml")}],
        ),
        parameters=[
            get_config_path("gazebo/params.yaml"),
            {"simulator.map": get_config_path("gazebo/map.yaml")},
        ],
        rviz=True,
    )
