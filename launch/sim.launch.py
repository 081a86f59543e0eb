"""Start the recorder, the learner, the planner and the built-in simulator with its operator."""

from irl_planner.ros.launching import get_config_path, make_launch_description


def generate_launch_description():
    return make_launch_description(
        ["simulator", "recorder", "learner", "planner"],
        parameters=[get_config_path("sim.yaml")],
        rviz=True,
    )
