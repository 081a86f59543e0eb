"""Start the learner, which trains whenever the recordings change."""

from irl_planner.ros.launching import make_launch_description


def generate_launch_description():
    return make_launch_description(["learner"])
