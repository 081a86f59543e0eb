"""Start the recorder, which writes demonstrations to bags."""

from irl_planner.ros.launching import make_launch_description


def generate_launch_description():
    return make_launch_description(["recorder"])
