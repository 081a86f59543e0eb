"""Start the planner, which drives to goals with the learned cost."""

from irl_planner.ros.launching import make_launch_description


def generate_launch_description():
    return make_launch_description(["planner"])
